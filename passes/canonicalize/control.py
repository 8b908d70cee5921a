"""Folds of loops and branches."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import set_operands, to_attribute
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.views import Loop, Slice
from gemmc.dialects.scf import BOUNDS
from gemmc.passes.analysis.bounds import Range, at_most
from gemmc.passes.analysis.effects import only_reads
from gemmc.passes.build import Build
from gemmc.passes.canonicalize.folds import Folds
from gemmc.passes.rewriting import drop_carried, drop_operand, drop_result, erase, inline, mend_step, replace

FOLDS = Folds()
FOLDS.on(Trait.HAS_STEPS)(mend_step)


@FOLDS.on(Trait.COUNTED_LOOP)
def _trivial_loop(op: Operation) -> bool:
    loop, ranges = Loop.of(op), Range.all(op)
    if any(at_most(range.span, 0) for range in ranges) or (not op.results and only_reads(op)):
        replace(op, loop.inits)
        return True
    if ir.has(op, "mapping") or not all(range.always_runs and at_most(range.span, range.step) for range in ranges):
        return False
    b = Build.before(op)
    last = inline(op, ir.body(op), [*map(b.ssa, loop.lowers), *loop.inits] if op.name == "scf.for" else _start(b, loop))
    replace(op, list(last.operands) if op.name == "scf.for" else _inserted(b, loop, last))
    return True


def _start(b: Build, loop: Loop) -> list[SSAValue]:
    """The arguments of a forall's one iteration. Its inserts keep their destinations."""
    for shared, init in zip(loop.carried, loop.inits, strict=True):
        shared.replace_uses_with_if(
            init, lambda use: use.operation.name != "tensor.parallel_insert_slice" or use.index == 0
        )
    return [*map(b.ssa, loop.lowers), *loop.carried]


def _inserted(b: Build, loop: Loop, in_parallel: Operation) -> list[SSAValue]:
    results = dict(zip(loop.carried, loop.inits, strict=True))
    for view in map(Slice.of, ir.body(in_parallel).ops):
        results[view.whole] = b.insert_slice(view.part, results[view.whole], view.offsets, view.sizes, view.strides)
    return list(results.values())


@FOLDS.on("scf.forall")
def _static_bounds(op: Operation) -> bool:
    loop = Loop.of(op)
    given = [list(loop.lowers), list(loop.uppers), list(loop.steps)]
    bounds = [[n if (n := ir.constant_int(item)) is not None and n > 0 else item for item in items] for items in given]
    if bounds == given:
        return False
    set_operands(op, *map(ir.dynamic_part, bounds), loop.inits)
    op.properties.update(
        {name: to_attribute(ir.static_part(items)) for name, items in zip(BOUNDS, bounds, strict=True)}
    )
    return True


@FOLDS.on("scf.for")
def _idle_carried(op: Operation) -> bool:
    loop, last = Loop.of(op), ir.terminator(op)
    for number, (init, carried, yielded) in enumerate(zip(loop.inits, loop.carried, last.operands, strict=True)):
        if yielded in (carried, init) or not (carried.uses or op.results[number].uses):
            drop_carried(op, number, init, init)
            return True
    return False


@FOLDS.on("scf.if")
def _branch(op: Operation) -> bool:
    if (known := ir.constant(op.operands[0])) is not None:
        block = op.regions[0 if known else 1].first_block
        replace(op, list(inline(op, block).operands) if block else [])
        return True
    if not op.results and only_reads(op):
        erase(op)
        return True
    for result in op.results:
        ends = [ir.terminator(op, region) for region in range(2)]
        first, second = (end.operands[result.index] for end in ends)
        if first is second:
            result.replace_all_uses_with(first)
        if not result.uses:
            for end in ends:
                drop_operand(end, result.index)
            drop_result(op, result.index)
            return True
    return False
