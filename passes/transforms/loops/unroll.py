"""Loop unrolling.

for k in range(5): f(k)    =>    for k in range(0, 4, 2): f(k); f(k + 1)
                                 for k in range(4, 5): f(k)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, product

from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import number_attribute, set_operands
from gemmc.limits import MAX_RANK
from gemmc.passes.analysis.bounds import Range, divides
from gemmc.passes.analysis.dependence import is_parallel
from gemmc.passes.analysis.effects import is_pure
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import Mapping, copy_body, erase, move_body, replace, split_loop
from gemmc.passes.transform_dialect.arguments import innermost_targets
from gemmc.passes.transform_dialect.state import STEPS, State
from gemmc.passes.transforms.loops.affine import bounds, joined, set_bounds, shifted, static_trips
from gemmc.passes.transforms.loops.licm import require_loop

MAX_OPS = 100_000


def unroll(loop: Operation, factor: int, jam: bool = False) -> list[Operation]:
    """Returns the unrolled loop, and the loop over the remaining iterations if there is one.

    With `jam`, the copies of each inner loop whose bounds do not vary become one loop.
    """
    factor, loops = _check(loop, factor, jam), [loop]
    if factor == 1:
        return loops
    step = _step(loop)
    loops += _cut_remainder(loop, factor)
    template, body = loop.clone(), ir.body(loop)
    if jam:
        for op in reversed(list(body.ops)[:-1]):
            erase(op)
    b, variable = Build.before(ir.terminator(loop)), body.args[0]

    def counter(copy: int) -> SSAValue:
        if loop.name == "scf.for" or copy == 0:
            return b.ssa(step * copy + variable)
        return b.value("affine.apply", ir.INDEX, variable, map=shifted(variable, copy * (step.static or 0))[0])

    yielded: Sequence[SSAValue] = list(ir.terminator(loop).operands)
    if jam:
        _jam(b, template, template, [{ir.body(template).args[0]: counter(copy)} for copy in range(factor)])
    else:
        for copy in range(1, factor):
            yielded = copy_body(b, ir.body(template), [counter(copy), *yielded])
    ir.terminator(loop).set_operands(yielded)
    template.erase()
    return loops


def _step(loop: Operation) -> Index:
    return Index.leaf(loop.operands[2]) if loop.name == "scf.for" else Index(ir.integer(loop, "step"))


def _trips(loop: Operation) -> int | None:
    return Range.all(loop)[0].trips.static if loop.name == "scf.for" else static_trips(loop)


def _check(loop: Operation, factor: int, jam: bool) -> int:
    """The factor, which is at most the number of iterations."""
    require_loop(loop, "scf.for", "affine.for")
    if factor < 1:
        raise ir.error(loop, f"the unroll factor must be positive, not {factor}")
    if (type := ir.body(loop).args[0].type) != ir.INDEX:
        raise ir.error(loop, f"cannot unroll a loop that counts in {type}; count in index")
    if not _has_plain_bounds(loop):
        raise ir.error(loop, "cannot unroll an affine.for whose bound is a min or a max; lower it first")
    if (trips := _trips(loop)) is not None:
        factor = min(factor, max(1, trips))
    if (size := factor * len(ir.walk(loop))) > MAX_OPS:
        raise ir.error(loop, f"unrolling by {factor} would make {size} ops, over the limit of {MAX_OPS}; use less")
    if jam and (loop.results or not _may_jam(loop)):
        raise ir.error(loop, "cannot jam this loop, as its iterations may depend on each other; bufferize, or unroll")
    return factor


def _has_plain_bounds(loop: Operation) -> bool:
    return loop.name == "scf.for" or all(len(map.results) == 1 for map, _ in bounds(loop))


def _may_jam(loop: Operation) -> bool:
    """Each element must be updated in the same order: by one iteration of this loop, or of the only loop in it."""
    inner = [op for op in ir.children(loop) if op.regions or not is_pure(op)]
    if not any(_is_jammed(op, loop) for op in inner) or is_parallel(ir.body(loop).args[0], _step(loop), loop):
        return True
    return len(inner) == 1 and not inner[0].results and is_parallel(ir.body(inner[0]).args[0], _step(inner[0]), loop)


def _is_jammed(op: Operation, outermost: Operation) -> bool:
    limits = op.operands[: len(op.operands) - len(op.results)]
    return op.name in ("scf.for", "affine.for") and not any(ir.defined_in(limit, outermost) for limit in limits)


def _jam(b: Build, loop: Operation, outermost: Operation, copies: Sequence[Mapping]) -> None:
    """Build the loop's body once for each copy, which maps old values to its own."""
    for is_jammed, run in groupby(ir.children(loop)[:-1], lambda op: _is_jammed(op, outermost)):
        ops = list(run)
        for op in ops if is_jammed else ():
            _jam_loop(b, op, outermost, copies)
        for values, op in () if is_jammed else product(copies, ops):
            b.insert(op.clone(values))


def _jam_loop(b: Build, loop: Operation, outermost: Operation, copies: Sequence[Mapping]) -> None:
    def of_all(old: Sequence[SSAValue]) -> list[SSAValue]:
        return [values.get(value, value) for values in copies for value in old]

    def rename(old: Sequence[SSAValue], new: Sequence[SSAValue]) -> None:
        for (values, value), successor in zip(product(copies, old), new, strict=True):
            values[value] = successor

    inits = of_all(loop.operands[len(loop.operands) - len(loop.results) :])
    if loop.name == "scf.for":
        body = Block(arg_types=[value.type for value in (loop.operands[0], *inits)])
        new = b.op("scf.for", loop.operands[:3], inits, results=body.arg_types[1:], blocks=[body])
        inner = b.before(b.inside(body).op("scf.yield"))
    else:
        new, inner = b.affine_loop(*bounds(loop), ir.integer(loop, "step"), inits)
    variable, *carried = ir.body(new).args
    rename(ir.body(loop).args[:1], [variable] * len(copies))
    rename(ir.body(loop).args[1:], carried)
    _jam(inner, loop, outermost, copies)
    ir.terminator(new).set_operands(of_all(ir.terminator(loop).operands))
    rename(loop.results, new.results)


def _cut_remainder(loop: Operation, factor: int) -> list[Operation]:
    """Leave the loop the whole rounds of `factor` iterations, a round at a step. Returns a loop over any others."""
    b, step, rest = Build.before(loop), _step(loop), []
    if loop.name == "scf.for":
        (counter,), lower = Range.all(loop), Index.leaf(loop.operands[0])
        if not divides(factor, counter.trips):
            rounds = Index.leaf(b.maximum(0, (Index.leaf(counter.upper) - lower).ceildiv(step))) // factor
            rest.append(split_loop(loop, b.ssa(lower + rounds * factor * step)))
        loop.operands[2] = b.ssa(step * factor)
        return rest
    (first, last), trips, stride = bounds(loop), _trips(loop), ir.integer(loop, "step")
    if trips is None or trips % factor:
        both, operands = joined(first, last)
        start, end = both.results
        middle = start + (end - start).ceil_div(stride) // factor * (factor * stride)
        rest.append(b.after(loop).insert(loop.clone()))
        for early, late in zip(loop.results, rest[0].results, strict=True):
            early.replace_all_uses_with(late)
        set_operands(rest[0], first[1], last[1], loop.results)
        starts = (start, middle) if trips is None else (middle,)  # Reversed bounds must leave both loops empty.
        set_bounds(rest[0], (AffineMap(both.num_dims, both.num_symbols, starts), operands), last)
        set_bounds(loop, first, (AffineMap(both.num_dims, both.num_symbols, (middle,)), operands))
    loop.properties["step"] = number_attribute(factor * stride, ir.INDEX)
    return rest


def _dissolve(loop: Operation) -> None:
    """Replace an affine.for that runs once by its body."""
    b, (lower, operands) = Build.before(loop), bounds(loop)[0]
    start = b.value("affine.apply", ir.INDEX, operands, map=lower)
    replace(loop, move_body(b, ir.body(loop), [start, *ir.segments(loop)[2]]))


@dataclass(frozen=True)
class AffineLoopUnrollPass(Pass):
    """Unroll each innermost affine loop. A factor of -1 unrolls all of a static one."""

    name = "gemmc-affine-loop-unroll"
    unroll_factor: int = 4
    unroll_up_to_factor: bool = False
    unroll_num_reps: int = 1

    def run(self, root: Operation) -> None:
        for _ in range(min(self.unroll_num_reps, MAX_RANK)):
            for loop in ir.walk(root, "affine.for"):
                if len(ir.walk(loop, "affine.for")) == 1 and _has_plain_bounds(loop):
                    self._unroll(loop, _trips(loop))

    def _unroll(self, loop: Operation, trips: int | None) -> None:
        factor = trips if self.unroll_factor == -1 else self.unroll_factor
        if factor and (trips is None or trips >= factor or self.unroll_up_to_factor):
            for each in unroll(loop, factor):
                if static_trips(each) == 1:
                    _dissolve(each)


@STEPS.on("loop.unroll", "loop.unroll_and_jam", consumes=True)
def _unroll_step(state: State, step: Operation) -> None:
    for loop in innermost_targets(state, step):
        unroll(loop, ir.integer(step, "factor"), jam=step.name.endswith("jam"))
