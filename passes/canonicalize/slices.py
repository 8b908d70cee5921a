"""Folds of slices and casts, which carry static sizes into types."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Attribute, Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.builder import set_operands, to_attribute
from gemmc.dialects.core.ir import DYNAMIC, Mixed
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.views import SLICE_LISTS, Loop, Slice
from gemmc.passes.analysis.boxes import is_whole, same_box
from gemmc.passes.analysis.flow import destinations, updates_in_turn
from gemmc.passes.build import Build
from gemmc.passes.canonicalize.folds import Folds, become
from gemmc.passes.rewriting import erase, is_valid, retype, wrap

FOLDS = Folds()


@FOLDS.on(Trait.EXTRACTS_SLICE, Trait.INSERTS_SLICE)
def _static_box(op: Operation) -> bool:
    view = Slice.of(op)
    given = [list(view.offsets), list(view.sizes), list(view.strides)]
    box = [[_folded(item) for item in items] for items in given]
    whole = _uncast(view.whole)
    if (box == given and whole is view.whole) or not _fits(whole, *box):
        return False
    type = views.slice_type(whole, box[0], box[1], box[2], view.kept)
    if ir.is_a(op, Trait.EXTRACTS_SLICE):
        arrays = [whole]
        _narrow(view.part, type)
    else:
        anchor = op.parent_op() if op.name == "tensor.parallel_insert_slice" else op
        assert anchor is not None
        arrays = [Build.before(anchor).cast(view.part, type), whole]
        for result in op.results:
            _narrow(result, whole.type)
    set_operands(op, *arrays, *map(ir.dynamic_part, box))
    op.properties.update(
        {name: to_attribute(ir.static_part(items)) for name, items in zip(SLICE_LISTS, box, strict=True)}
    )
    return True


def _folded(item: Mixed) -> Mixed:
    return item if (number := ir.constant_int(item)) is None or number < 0 else number


def _fits(whole: SSAValue, *box: Sequence[Mixed]) -> bool:
    """Code that never runs may hold a slice that would not verify if it were static."""
    for offset, size, stride, extent in zip(*map(ir.static_part, box), ir.shape(whole), strict=True):
        if stride == 0:
            return False
        if DYNAMIC not in (offset, extent) and offset >= extent:
            return False
        if DYNAMIC not in (offset, size, stride, extent) and offset + (size - 1) * stride >= extent:
            return False
    return True


@FOLDS.on(Trait.EXTRACTS_SLICE, "tensor.insert_slice")
def _trivial_slice(op: Operation) -> bool:
    view = Slice.of(op)
    if DYNAMIC not in ir.shape(view.part) and is_whole(view):
        return become(op, view.whole if ir.is_a(op, Trait.EXTRACTS_SLICE) else view.part)
    if op.name == "tensor.extract_slice":
        source = ir.definer(view.whole, "tensor.insert_slice")
        return source is not None and same_box(view, Slice.of(source)) and become(op, source.operands[0])
    if op.name == "tensor.insert_slice":
        source = ir.definer(view.part, "tensor.extract_slice")
        unchanged = source is not None and source.operands[0] is view.whole and same_box(view, Slice.of(source))
        return (unchanged or 0 in view.sizes) and become(op, view.whole)
    return False


@FOLDS.on(Trait.ARRAY_CAST)
def _cast(op: Operation) -> bool:
    (source,), (result,) = op.operands, op.results
    if (earlier := _uncast(source)) is not source and is_valid(op, [earlier]):
        op.set_operands([earlier])
        return True
    return source.type == result.type and become(op, source)


@FOLDS.on("tensor.empty")
def _static_empty(op: Operation) -> bool:
    sizes = [_folded(size) for size in ir.merge(ir.shape(op.results[0]), op.operands)]
    if len(ir.dynamic_part(sizes)) == len(op.operands):
        return False
    op.set_operands(ir.dynamic_part(sizes))
    _narrow(op.results[0], ir.tensor_type(ir.static_part(sizes), op.results[0]))
    return True


@FOLDS.on(Trait.STRUCTURED, Trait.TRANSFER, "tensor.extract", "memref.load", "memref.store", "memref.copy")
def _absorb_casts(op: Operation) -> bool:
    operands = [_uncast(operand) for operand in op.operands]
    if op.name == "memref.store":
        operands[0] = op.operands[0]
    outputs = [operands[position].type for position in destinations(op)]
    if operands == list(op.operands) or not is_valid(op, operands, outputs or None):
        return False
    op.set_operands(operands)
    for result, type in zip(op.results, outputs, strict=False):
        _narrow(result, type)
    return True


@FOLDS.on("scf.if")
def _cast_after_branch(op: Operation) -> bool:
    for result in op.results:
        ends = [ir.terminator(op, region) for region in range(2)]
        first, second = (_uncast(end.operands[result.index]) for end in ends)
        if first.type == second.type != result.type:
            ends[0].operands[result.index], ends[1].operands[result.index] = first, second
            _narrow(result, first.type)
            return True
    return False


@FOLDS.on("scf.for")
def _cast_after_loop(op: Operation) -> bool:
    loop, last = Loop.of(op), ir.terminator(op)
    for number, init in enumerate(map(_uncast, loop.inits)):
        if ir.is_tensor(init) and init is not loop.inits[number] and updates_in_turn(loop, number):
            op.operands[loop.init_position(number)] = init
            last.operands[number] = Build.before(last).cast(last.operands[number], init.type)
            _narrow(loop.carried[number], init.type)
            _narrow(op.results[number], init.type)
            return True
    return False


@FOLDS.on("memref.copy", "linalg.copy")
def _copy_onto_itself(op: Operation) -> bool:
    if same := not op.results and op.operands[0] is op.operands[1]:
        erase(op)
    return same


def _uncast(value: SSAValue) -> SSAValue:
    """What a cast that only forgets static facts was applied to."""
    op = ir.definer(value, Trait.ARRAY_CAST)
    if op is None or not (ir.is_array(source := op.operands[0]) and ir.is_array(value)):
        return value
    before, after = ([*ir.shape(array), *_layout(array)] for array in (source, value))
    return source if all(new in (old, DYNAMIC) for old, new in zip(before, after, strict=True)) else value


def _layout(array: SSAValue) -> list[int]:
    strides, offset = views.layout(array) if ir.is_memref(array) else ([], 0)
    return [*strides, offset]


def _narrow(result: SSAValue, type: Attribute) -> None:
    """Give a result a more static type, and its users a cast to the old one."""
    owner, old = result.owner, result.type
    b = Build.after(owner) if isinstance(owner, Operation) else Build(owner, owner.first_op)
    if old != type:
        wrap(retype(result, type), lambda value: b.cast(value, old))
