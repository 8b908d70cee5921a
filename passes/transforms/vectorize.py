"""Vectorization: a structured op becomes reads, vector arithmetic and writes.

    matmul(A, B, C)    =>    C[0:6, 0:64] = contract(A[0:6, 0:1], B[0:1, 0:64], C[0:6, 0:64])

Where the vector is larger than the op, the transfers are marked as possibly out of bounds, which masks them. The spare
lanes of a parallel loop hold poison that is never written; those of a reduction hold its neutral value.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineMap

from gemmc import target
from gemmc.dialects.arith import neutral
from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import array_of
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured, plain_dims, projected_dims, projection, structured_ops
from gemmc.dialects.vector.syntax import IteratorTypeAttr, kind_attribute
from gemmc.errors import Error
from gemmc.limits import MAX_LANES
from gemmc.passes.analysis.bounds import at_most, highest
from gemmc.passes.analysis.index import Index, map_results
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.canonicalize import canonicalize
from gemmc.passes.rewriting import replace, retype
from gemmc.passes.transform_dialect.arguments import require_fixed, static_sizes
from gemmc.passes.transform_dialect.state import STEPS, Results, State
from gemmc.passes.transforms.cut import cut_refusal, describe_loops, extent, is_reorderable, overlap_refusal
from gemmc.passes.transforms.tile import tile_using_for

ALONG = "gemmc.vectors_along"
"""On a structured op, a list of the one loop that is to run along the last axis of its output's vectors."""
_UNTILED_LANES = 1 << 12


def vectorize(op: Operation, sizes: Sequence[int] = ()) -> None:
    """Use vectors of these sizes, one for each loop, or else of the largest size that each loop can have."""
    view = Structured.of(op)
    if refusal := vectorize_refusal(view, sizes):
        raise refusal
    extents = [extent(view, loop) for loop in view.loops]
    sizes = sizes or [highest(size) or 0 for size in extents]
    if any(at_most(size, 0) for size in extents):
        replace(op, view.outputs if view.on_tensors else ())
        return
    steps = [0 if at_most(size, lanes) else lanes for size, lanes in zip(extents, sizes, strict=True)]
    view = Structured.of(tile_using_for(op, steps).op)
    replace(view.op, _Vectorizer(view, sizes).results())


def vectorize_all(root: Operation, vector_bytes: int | None = None) -> None:
    """Vectorize each structured op that can be. Given a vector width, tile those first that are too large for that."""
    for op in structured_ops(root):
        view = Structured.of(op)
        sizes = [highest(extent(view, loop)) for loop in view.loops]
        if vector_bytes and (None in sizes or prod(filter(None, sizes)) > _UNTILED_LANES) and 0 not in sizes:
            tile = dict(
                zip(
                    _loops(view.output_maps[0])[::-1],
                    (2 * vector_bytes // ir.element_bytes(view.outputs[0]), 4),
                    strict=False,
                )
            )
            steps = [min(size or MAX_LANES, tile.get(loop, 1)) for loop, size in enumerate(sizes)]
            if not (body_refusal(view) or cut_refusal(view, view.loops)):
                order = (*view.parallels, *view.reductions)
                vectorize(tile_using_for(op, steps, order).op, steps)
        elif not vectorize_refusal(view):
            vectorize(op)


def vectorize_refusal(view: Structured, sizes: Sequence[int] = ()) -> Error | None:
    op = view.op
    if sizes and len(sizes) != len(view.loops):
        return ir.error(op, f"{len(sizes)} vector sizes given, but {describe_loops(view)}; give one for each")
    lanes = []
    for loop, name in enumerate(view.loop_names):
        size = extent(view, loop)
        if (most := sizes[loop] if sizes else highest(size)) is None:
            return ir.error(op, f"cannot vectorize {op.name}, as {name} has no static bound; give vector sizes")
        if sizes and most < max(1, size.static or 0):
            return ir.error(op, f"vector size {most} cannot hold loop {name}; tile it first, or give a larger size")
        lanes.append(most)
    if prod(lanes) > MAX_LANES:
        return ir.error(op, f"vectors of {prod(lanes)} lanes are over the limit of {MAX_LANES}; tile {op.name} first")
    if not is_reorderable(view) and not all(_is_single(view, loop, lanes[loop]) for loop in view.reductions):
        return ir.error(op, f"cannot vectorize a reduction of {op.name} that is not a sum, product, min or max")
    return overlap_refusal(view) or body_refusal(view)


def body_refusal(view: Structured) -> Error | None:
    """Why the op cannot be vectorized at any size, if it cannot."""
    op = view.op
    for number, map in enumerate(view.maps):
        moving = AffineMap(map.num_dims, 0, tuple(e for e in map.results if not isinstance(e, AffineConstantExpr)))
        if projected_dims(map if number >= len(view.inputs) else moving) is None:
            return ir.error(op, f"cannot vectorize the indexing map {map}, which does more than pick loops")
    for value in (*view.body.args, *view.yielded):
        if not (ir.is_float(value) or ir.is_integer(value)) or ir.is_vector(value):
            return ir.error(op, f"cannot vectorize {op.name}, as a vector cannot hold {value.type}")
    for inner in list(view.body.ops)[:-1]:
        scalar = all(not ir.rank(value) and not ir.is_vector(value) for value in (*inner.operands, *inner.results))
        lanewise = ir.is_a(inner, Trait.ELEMENTWISE, "arith.constant", "linalg.index") or _is_offset(inner)
        if not (scalar and lanewise):
            return ir.error(inner, f"cannot vectorize {inner.name}; a body may hold arith and math ops")
    return None


def is_contraction(view: Structured) -> bool:
    """Whether it becomes a vector.contract."""
    if not (factors(view) and view.reductions and all(map(ir.rank, view.inputs))):
        return False
    left, right = (map.used_dims() for map in view.maps[:2])
    return left & right >= set(view.reductions) and left | right == set(view.loops)


def factors(view: Structured) -> Sequence[SSAValue] | None:
    """The op's factors. Among integers one may be any function of its input: padded lanes meet the other's zeros."""
    if view.factors or (len(view.inputs), len(view.outputs)) != (2, 1) or None in map(projected_dims, view.maps):
        return view.factors
    combiner = view.combiner()
    product = combiner and combiner.kind == "add" and ir.definer(combiner.value, "arith.muli")
    if not product:
        return None
    by_input = {_sole_input(factor, view): factor for factor in product.operands}
    plain = any(
        (cast := ir.definer(factor, Trait.CONVERSION)) and cast.operands[0] in by_input for factor in product.operands
    )
    found = [by_input.get(argument) for argument in view.body.args[:2]]
    return list(filter(None, found)) if plain and all(found) else None


def _sole_input(value: SSAValue, view: Structured) -> SSAValue | None:
    while (op := ir.definer(value)) and ir.defined_in(value, view.op):
        varying = [operand for operand in op.operands if ir.constant(operand) is None]
        if len(varying) != 1 or ir.is_a(op, Trait.DIVISION):
            return None
        value = varying[0]
    return value


def _is_single(view: Structured, loop: int, lanes: int) -> bool:
    return lanes == 1 and at_most(1, extent(view, loop))


def _is_offset(op: Operation) -> bool:
    """Whether it is how tiling shifts a linalg.index."""
    return op.name == "affine.apply" and _linear(op) is not None


def _linear(op: Operation) -> Index | None:
    (form,) = map_results(op, [Index.leaf(operand) for operand in op.operands])
    return form if form.terms.keys() <= set(op.operands) else None


class _Vectorizer:
    def __init__(self, view: Structured, sizes: Sequence[int]) -> None:
        self.view, self.sizes, self.b = view, sizes, Build.before(view.op)
        self.ragged = {loop for loop in view.loops if not at_most(sizes[loop], extent(view, loop))}
        kept = sorted(_loops(view.output_maps[0]), key=lambda loop: loop in ir.ints(view.op, ALONG))
        self.axes = list(dict.fromkeys((*kept, *view.loops)))
        """The loops in the order of the dimensions of a vector that spans them all."""
        self._shape = [sizes[loop] for loop in self.axes]
        self.values: dict[SSAValue, SSAValue] = {}

    def results(self) -> list[SSAValue]:
        view = self.view
        if is_contraction(view):
            vectors = [self._contract()]
        elif all(_is_single(view, loop, self.sizes[loop]) for loop in view.reductions):
            vectors = [self._narrow(self._vector(value), output) for output, value in enumerate(view.yielded)]
        else:
            vectors = [self._reduce(output) for output in range(len(view.outputs))]
        results: list[SSAValue] = []
        for number, vector in enumerate(vectors, len(view.inputs)):
            vector = self.b.reshape("broadcast", vector, ir.shape(vector))
            results += self.b.write(vector, view.operands[number], *self._layout(number, self._kept(number)))
        return results

    def _kept(self, number: int) -> list[int]:
        return [loop for loop in self.axes if loop in self.view.maps[number].used_dims()]

    def _layout(self, number: int, loops: Sequence[int]) -> tuple[list[int], AffineMap, list[bool]]:
        """The indices, map and in_bounds flags that move an operand to or from a vector over these loops."""
        map = self.view.maps[number]
        dims = plain_dims(map)
        indices = [expr.value if isinstance(expr, AffineConstantExpr) else 0 for expr in map.results]
        results = (AffineDimExpr(dims.index(loop)) if loop in dims else AffineConstantExpr(0) for loop in loops)
        inside = [loop not in dims or loop not in self.ragged for loop in loops]
        if number >= len(self.view.inputs):  # A promise that the output itself bears out lets it leave a loop.
            sizes = dict(zip(dims, Index.sizes(self.view.operands[number]), strict=True))
            inside = [at_most(self.sizes[loop], sizes[loop]) for loop in loops]
        return indices, AffineMap(len(dims), 0, tuple(results)), inside

    def _read(self, number: int, loops: Sequence[int], padding: SSAValue | None = None) -> SSAValue:
        operand = self.view.operands[number]
        indices, map, inside = self._layout(number, loops)
        return self.b.read(operand, indices, [self.sizes[loop] for loop in loops], map, inside, padding)

    def _accumulator(self, number: int) -> SSAValue:
        vector = self._read(number, self._kept(number))
        return (
            vector
            if ir.rank(vector)
            else self.b.value("vector.extract", ir.element(vector), vector, static_position=())
        )

    def _contract(self) -> SSAValue:
        view, vectors = self.view, []
        for number, factor in enumerate(factors(view) or ()):
            zero = self.b.constant(0, ir.element(view.inputs[number])) if self.ragged & set(view.reductions) else None
            read = self._read(number, _loops(view.maps[number]), zero)
            self.values, self._shape = {view.body.args[number]: read}, list(ir.shape(read))
            vectors.append(self._vector(factor))
        accumulator = self._accumulator(2)
        return self.b.value(
            "vector.contract",
            accumulator.type,
            *vectors,
            accumulator,
            indexing_maps=array_of([*view.maps[:2], projection(len(view.loops), self._kept(2))]),
            iterator_types=array_of(
                IteratorTypeAttr("reduction" if n in view.reductions else "parallel") for n in view.loops
            ),
            kind=kind_attribute("add"),
        )

    def _reduce(self, output: int) -> SSAValue:
        view, b = self.view, self.b
        combiner, number = view.combiner(output), len(view.inputs) + output
        assert combiner is not None
        terms, kept = self._vector(combiner.value), self._kept(number)
        if self.ragged - set(kept):
            terms = self._where_inside(terms, neutral(combiner.kind, terms))
        accumulator, kind = self._accumulator(number), kind_attribute(combiner.kind)
        dims = [axis for axis, loop in enumerate(self.axes) if loop not in kept]
        return b.value("vector.multi_reduction", accumulator.type, terms, accumulator, kind=kind, reduction_dims=dims)

    def _narrow(self, vector: SSAValue, output: int) -> SSAValue:
        kept = self._kept(len(self.view.inputs) + output)
        return self.b.reshape("shape_cast", vector, [self.sizes[loop] for loop in kept])

    def _splat(self, scalar: SSAValue) -> SSAValue:
        return self.b.reshape("broadcast", scalar, self._shape)

    def _where_inside(self, vector: SSAValue, otherwise: float) -> SSAValue:
        b = self.b
        extents = [b.ssa(extent(self.view, loop)) for loop in self.axes]
        mask = b.value("vector.create_mask", ir.vector_type(self._shape, i1), extents)
        return b.arith("arith.select", mask, vector, self._splat(b.constant(otherwise, ir.element(vector))))

    def _vector(self, value: SSAValue) -> SSAValue:
        """What a scalar of the body is in all iterations at once."""
        if value not in self.values:
            self.values[value] = self._compute(value)
        return self.values[value]

    def _compute(self, value: SSAValue) -> SSAValue:
        view, b = self.view, self.b
        if value in view.body.args:
            number = view.body.args.index(value)
            if not ir.is_array(view.operands[number]):
                return self._splat(view.operands[number])
            if number < len(view.inputs):
                return self._read(number, self.axes)
            return b.reshape("shape_cast", self._read(number, self._kept(number)), self._shape)
        op = ir.definer(value)
        if op is None or not ir.defined_in(value, view.op):
            return self._splat(value)
        if op.name == "arith.constant":
            return self._splat(b.insert(op.clone()).results[0])
        if op.name == "linalg.index":
            loop = ir.integer(op, "dim")
            steps = b.value("vector.step", ir.vector_type([self.sizes[loop]], ir.INDEX))
            shape = [self.sizes[loop] if axis == loop else 1 for axis in self.axes]
            return b.reshape("broadcast", b.reshape("shape_cast", steps, shape), self._shape)
        if op.name == "affine.apply" and (form := _linear(op)):
            total = self._splat(b.constant(form.constant))
            for operand in (operand for operand in dict.fromkeys(op.operands) if operand in form.terms):
                term = b.arith("arith.muli", self._vector(operand), self._splat(b.constant(form.terms[operand])))
                total = b.arith("arith.addi", total, term)
            return total
        operands = [self._vector(operand) for operand in op.operands]
        if ir.is_a(op, Trait.DIVISION) and self.ragged:
            operands[1] = self._where_inside(operands[1], 1)
        vector = b.insert(op.clone())
        vector.set_operands(operands)
        vector.location = view.op.location
        for old, new in zip(op.results, vector.results, strict=True):
            self.values[old] = retype(new, ir.vector_type(ir.shape(operands[0]), old))
        return self.values[value]


def _loops(map: AffineMap) -> Sequence[int]:
    return projected_dims(map) or ()


@dataclass(frozen=True)
class VectorizePass(Pass):
    """Turn each structured op into vector ops; one too large for registers is tiled first."""

    name = "gemmc-vectorize"

    def run(self, root: Operation) -> None:
        vectorize_all(root, target.select().vector_bytes)


@STEPS.on("structured.vectorize", consumes=True)
def _vectorize_step(state: State, step: Operation) -> None:
    require_fixed(step)
    for op, (sizes,) in state.sized_targets(step, ("sizes", "static_vector_sizes")):
        vectorize(op, static_sizes(sizes, "vector sizes"))


@STEPS.on("structured.vectorize_children_and_apply_patterns", consumes=True)
def _vectorize_children_step(state: State, step: Operation) -> Results:
    for op in state.targets(step):
        if op.name not in ("builtin.module", "func.func"):
            raise ir.error(op, f"this step applies to a function or a module, not to {op.name}; use get_parent_op")
        vectorize_all(op)
        canonicalize(op)
    return [state.targets(step)]
