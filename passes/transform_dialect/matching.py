"""The steps that test ops and values, and those that run a sequence of such tests on each op."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from xdsl.dialects import builtin
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.transform.syntax import enum_word
from gemmc.errors import Error
from gemmc.passes.rewriting import is_erased
from gemmc.passes.transform_dialect.control import innermost_first, sequence_named
from gemmc.passes.transform_dialect.state import STEPS, Misuse, Results, State, columns, parameter


def positions(step: Operation, name: str, count: int) -> list[int]:
    """Those that the step lists, among so many. A negative one counts from the end."""
    if ir.has(step, "is_all"):
        return list(range(count))
    if not all(-count <= at < count for at in ir.ints(step, name)):
        raise Error(f"the positions {list(ir.ints(step, name))} are not all among the {count} that there are")
    listed = [at % count for at in ir.ints(step, name)]
    return [at for at in range(count) if at not in listed] if ir.has(step, "is_inverted") else listed


def _try_matcher(state: State, matcher: Operation, arguments: Results) -> Results | None:
    if len(ir.body(matcher).args) != len(arguments):
        raise Misuse(f"@{ir.word(matcher, 'sym_name')} must take {len(arguments)} argument(s)")
    try:
        return state.run(ir.body(matcher), arguments)
    except Misuse:
        raise
    except Error:
        return None


def _gathered(step: Operation, rows: Sequence[Results], count: int) -> Results:
    if any(len(row) != count for row in rows):
        raise Misuse(f"each sequence of {step.name} must yield {count} handle(s)")
    return columns(rows, count)


@STEPS.on("collect_matching")
def _collect_matching(state: State, step: Operation) -> Results:
    matcher = sequence_named(step, ir.word(step, "matcher"))
    tried = (_try_matcher(state, matcher, [[op]]) for root in state.targets(step) for op in innermost_first(root))
    return _gathered(step, [found for found in tried if found is not None], len(step.results))


@STEPS.on("foreach_match", consumes=True)
def _foreach_match(state: State, step: Operation) -> Results:
    matchers, actions = (
        [
            sequence_named(step, name.root_reference.data)
            for name in ir.array(step, key)
            if isinstance(name, SymbolRefAttr)
        ]
        for key in ("matchers", "actions")
    )
    roots, inputs, rows = state.targets(step), [state.items(handle) for handle in step.operands[1:]], []
    nested = [op for root in roots for op in innermost_first(root) if op is not root]
    for op in roots if ir.flag(step, "restrict_root") else nested:
        for matcher, action in zip(matchers, actions, strict=True):
            if not is_erased(op) and (found := _try_matcher(state, matcher, [[op], *inputs])) is not None:
                if len(found) != len(ir.body(action).args):
                    raise Misuse(f"@{ir.word(action, 'sym_name')} must take the {len(found)} handle(s) of its matcher")
                rows.append(state.run(ir.body(action), found))
                break
    return [roots, *_gathered(step, rows, len(step.results) - 1)]


@STEPS.on("select")
def _select(state: State, step: Operation) -> Results:
    return [[op for op in state.targets(step) if ir.written_name(op) == ir.word(step, "op_name")]]


@STEPS.on("replicate")
def _replicate(state: State, step: Operation) -> Results:
    return [state.items(handle) * len(state.targets(step)) for handle in step.operands[1:]]


@STEPS.on("num_associations")
def _num_associations(state: State, step: Operation) -> Results:
    return [[parameter(len(state.items(step.operands[0])))]]


@STEPS.on("get_operand", "get_result")
def _get_values(state: State, step: Operation) -> Results:
    lists = (op.operands if step.name == "transform.get_operand" else op.results for op in state.targets(step))
    return [[values[at] for values in lists for at in positions(step, "raw_position_list", len(values))]]


@STEPS.on("get_defining_op")
def _get_defining_op(state: State, step: Operation) -> Results:
    ops = [ir.definer(value) for value in state.values(step.operands[0])]
    if None in ops:
        raise Error("a block's argument has no defining op")
    return [[op for op in ops if op]]


@STEPS.on("get_type")
def _get_type(state: State, step: Operation) -> Results:
    values = state.values(step.operands[0])
    return [[ir.element(value) if ir.flag(step, "elemental") else value.type for value in values]]


@STEPS.on("match.operation_name")
def _operation_name(state: State, step: Operation) -> None:
    op = state.one(step.operands[0], "the op to match")
    if builtin.StringAttr(ir.written_name(op)) not in ir.array(step, "op_names"):
        raise ir.error(op, f"wrong operation name: {ir.written_name(op)}")


@STEPS.on("match.operation_empty")
def _operation_empty(state: State, step: Operation) -> None:
    if ops := state.targets(step):
        raise ir.error(ops[0], "the handle is not empty")


@STEPS.on("match.param.cmpi")
def _compare(state: State, step: Operation) -> None:
    predicate = enum_word(step, "predicate", "predicate", "eq")
    numbers, references = (ir.static_part(state.numbers(handle)) for handle in step.operands)
    if len(numbers) != len(references):
        raise Error(f"the parameters have {len(numbers)} and {len(references)} numbers")
    for number, reference in zip(numbers, references, strict=True):
        if not getattr(operator, predicate)(number, reference):
            raise Error(f"expected a parameter that is '{predicate}' {reference}, not {number}")
