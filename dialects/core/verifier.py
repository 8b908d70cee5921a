"""The strict verifier: the structure that all ops share, xDSL's checks, then the rules that xDSL lacks."""

from __future__ import annotations

import re
from collections.abc import Iterable

from xdsl.dialects.builtin import UnregisteredOp
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator

from gemmc.dialects.core import ir, rules
from gemmc.dialects.core.classes import check_counts
from gemmc.dialects.core.rules import Symbols
from gemmc.errors import Error

_MALFORMED = (AssertionError, AttributeError, LookupError, StopIteration, TypeError, ValueError)
_REWORDINGS = {
    r"attribute (.*) expected from variable '.*', but got": r"expected \1, but got",
    r"should be of base attribute (?:builtin\.)?(\w+)": r"is no \1",
    r"Unexpected attribute (.*)": r"\1 is not allowed here",
    r" at position \d+ does not verify": "",
    r" by the operation .*": "",
}


def verify(op: Operation, outer: Iterable[SSAValue] = ()) -> None:
    """Raise an Error that points at the first invalid op. Its regions may use the `outer` values."""
    _verify(op, {*op.operands, *outer}, {})


def reason(error: Exception) -> str:
    """One of xDSL's complaints, in plainer words."""
    if isinstance(error, _MALFORMED) and not isinstance(error, ValueError):
        return "its operands, types and attributes do not fit together"
    text = " ".join(str(error).split())
    for pattern, words in _REWORDINGS.items():
        text = re.sub(pattern, words, text)
    return text[:1].lower() + text[1:].rstrip(".")


def _verify(op: Operation, visible: set[SSAValue], symbols: Symbols) -> None:
    for number, operand in enumerate(op.operands):
        if operand not in visible:
            raise ir.error(op, f"operand {number} of {op.name} is not defined at this point")
    if op.regions:
        _verify_regions(op, set() if op.has_trait(IsolatedFromAbove, value_if_unregistered=False) else visible, symbols)
    try:
        _stock_check(op)
        record = ir.record(op)
        for rule in record.rules:
            rule(op)
        if record.symbol:
            rules.symbol_use(op, *record.symbol, symbols)
        rules.inherent_attributes(op)
    except Error as error:
        error.place = error.place or ir.place(op)
        raise
    except _MALFORMED as error:  # The generic form can spell an op with any operands and properties.
        raise ir.error(op, f"{op.name} is malformed: its operands and properties do not fit together") from error


def _stock_check(op: Operation) -> None:
    try:
        if op.name in ("func.call", "func.return"):  # xDSL looks a callee up in linear time.
            check_counts(op)
        else:
            op.verify_()
    except (Error, MemoryError):
        raise
    except Exception as error:  # Some of xDSL's checks raise a bare Exception.
        raise ir.error(op, f"{op.name} is invalid: {reason(error)}") from None


def _verify_regions(op: Operation, visible: set[SSAValue], symbols: Symbols) -> None:
    for region in op.regions:
        if len(region.blocks) > 1:
            raise ir.error(op, f"{op.name} has several blocks, which gemmc does not support; use scf ops to branch")
        if (block := region.first_block) is None:
            continue
        if op.name in ("builtin.module", "gpu.module") and len(op.regions) == 1:
            symbols = rules.symbol_table(op)
        defined: list[SSAValue] = list(block.args)
        visible.update(defined)
        for nested in block.ops:
            _verify(nested, visible, symbols)
            visible.update(nested.results)
            defined += nested.results
            if nested.next_op and nested.has_trait(IsTerminator, value_if_unregistered=False):
                raise ir.error(nested, f"{nested.name} must be the last op of its block")
        visible.difference_update(defined)
        ended = block.last_op is not None and block.last_op.has_trait(IsTerminator)
        if not (ended or op.has_trait(NoTerminator) or isinstance(op, UnregisteredOp)):
            raise ir.error(block.last_op or op, f"the body of {op.name} must end with its terminator")
