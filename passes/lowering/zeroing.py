"""Gives zeros to a program that may read what it has never written, so that all back ends agree on the value.

    m = alloc(4)           m = alloc(4)
    x = m[0]        =>     fill(0, m)
                           x = m[0]

Marking comes before a schedule and filling after it: the schedule meets no new op, and its own buffers get no fill.
"""

from __future__ import annotations

__lazy_modules__ = ["gemmc.dialects.gpu"]

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Aliasing, Trait
from gemmc.dialects.core.views import Transfer
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.flow import ZEROED
from gemmc.passes.analysis.reading import is_overwritten_first, reads
from gemmc.passes.build import Build
from gemmc.passes.rewriting import replace, wrap


def mark_unwritten(scope: Operation) -> None:
    for op in ir.walk(scope, "ub.poison", Trait.UNWRITTEN):
        value = op.results[0]
        if (ir.is_float(value) or ir.is_integer(value)) and not _is_in_kernel(op) and _may_be_read(op):
            op.attributes[ZEROED] = UnitAttr()


def _is_in_kernel(op: Operation) -> bool:
    """A fill there could race with the asynchronous units, whose writes no analysis sees."""
    around, value = list(ir.ancestors(op)), op.results[0]
    is_mapped = any(outer.name == "scf.forall" and ir.has(outer, "mapping") for outer in around)
    is_on_chip = is_mapped and (gpu.is_shared(value) or gpu.is_private(value))
    return is_on_chip or any(outer.name == "gpu.launch" for outer in around)


def fill_marked(scope: Operation) -> None:
    for op in ir.walk(scope):
        if op.attributes.pop(ZEROED, None) is not None:
            _fill(op)


def _fill(op: Operation) -> None:
    b, value = Build.after(op), op.results[0]
    zero = b.constant(0, ir.element(value))
    if ir.is_memref(value):
        b.linalg("linalg.fill", [zero], [value])
    elif op.name != "ub.poison":
        wrap(value, lambda empty: b.linalg("linalg.fill", [zero], [empty]).results[0])
    elif ir.is_tensor(value):
        replace(op, [b.value("tensor.splat", value.type, zero, ())])
    else:
        replace(op, [b.reshape("broadcast", zero, ir.shape(value)) if ir.is_vector(value) else zero])


def _may_be_read(op: Operation) -> bool:
    value = op.results[0]
    if ir.is_a(op, Aliasing.ALLOCATION):
        return not is_overwritten_first(value, op.next_op)
    if ir.is_a(op, Trait.UNWRITTEN):
        is_copy = any(map(ir.is_tensor, op.operands))
        return not is_copy and any(map(reads, value.uses))
    is_usable = not ir.is_memref(value) and ir.DYNAMIC not in ir.shape(value)
    return is_usable and not all(map(_ignores_padding, ir.users(value)))


def _ignores_padding(op: Operation) -> bool:
    return op.name == "vector.transfer_read" and all(Transfer.of(op).in_bounds) and not Transfer.of(op).mask
