"""Builds the vector ops of one structured op."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineMap

from gemmc.dialects.arith import neutral
from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import array_of
from gemmc.dialects.core.record import Bounds, Trait
from gemmc.dialects.core.structured import Structured, plain_dims, projected_dims, projection
from gemmc.dialects.vector.syntax import IteratorTypeAttr, kind_attribute
from gemmc.errors import Error
from gemmc.passes.analysis.bounds import at_most
from gemmc.passes.analysis.factors import Side, factors_of, is_product
from gemmc.passes.analysis.index import Index, map_results
from gemmc.passes.analysis.loops import extent
from gemmc.passes.build import Build
from gemmc.passes.rewriting import retype
from gemmc.passes.transforms.vectorize.windows import is_window, read_window

ALONG = "gemmc.vectors_along"
"""On a structured op, a list of the one loop that is to run along the last axis of its output's vectors."""


def body_refusal(view: Structured) -> Error | None:
    """Why the op cannot be vectorized at any size, if it cannot."""
    op = view.op
    for number, map in enumerate(view.maps):
        if projected_dims(map) is None and not (number < len(view.inputs) and is_window(map)):
            return ir.error(op, f"cannot vectorize the indexing map {map}, which does more than pick loops or add them")
    for value in (*view.body.args, *view.yielded):
        if not (ir.is_float(value) or ir.is_integer(value)) or ir.is_vector(value):
            return ir.error(op, f"cannot vectorize {op.name}, as a vector cannot hold {value.type}")
    for inner in list(view.body.ops)[:-1]:
        scalar = all(not ir.rank(value) and not ir.is_vector(value) for value in (*inner.operands, *inner.results))
        lanewise = ir.is_a(inner, Trait.ELEMENTWISE, "arith.constant", "linalg.index") or _is_offset(inner)
        gathers = inner.name == "tensor.extract" and not ir.defined_in(inner.operands[0], op)
        if not (scalar and lanewise) and not gathers:
            return ir.error(inner, f"cannot vectorize {inner.name}; a body may hold arith, math and tensor.extract ops")
    return None


def is_contraction(view: Structured) -> bool:
    """Whether it becomes a vector.contract."""
    if not (factors(view) and view.reductions and all(map(ir.rank, view.inputs))):
        return False
    left, right = (map.used_dims() for map in view.maps[:2])
    return left & right >= set(view.reductions) and left | right == set(view.loops)


def decoded_factors(view: Structured) -> tuple[Side, Side] | None:
    """Those of a product that computes a factor from its inputs, and that becomes a vector.contract all the same."""
    is_decoded = is_product(view) and not is_contraction(view) and not ir.walk(view.op, Bounds.ELEMENT)
    return factors_of(view) if is_decoded and None not in map(projected_dims, view.maps) else None


def factors(view: Structured) -> Sequence[SSAValue] | None:
    """The op's factors. Among integers one may be any function of its input: padded lanes meet the other's zeros."""
    if (len(view.inputs), len(view.outputs)) != (2, 1) or projected_dims(view.maps[2]) is None:
        return None
    if not all(is_window(map) and all(expr.used_dims() for expr in map.results) for map in view.maps[:2]):
        return None
    if view.multiplied:
        return view.multiplied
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


def is_single(view: Structured, loop: int, lanes: int) -> bool:
    return lanes == 1 and at_most(1, extent(view, loop))


def _is_offset(op: Operation) -> bool:
    """Whether it is how tiling shifts a linalg.index."""
    return op.name == "affine.apply" and _linear(op) is not None


def _linear(op: Operation) -> Index | None:
    (form,) = map_results(op, [Index.leaf(operand) for operand in op.operands])
    return form if form.terms.keys() <= set(op.operands) else None


class Vectorizer:
    def __init__(self, view: Structured, sizes: Sequence[int]) -> None:
        self.view, self.sizes, self.b = view, sizes, Build.before(view.op)
        self.ragged = {loop for loop in view.loops if not at_most(sizes[loop], extent(view, loop))}
        kept = sorted(used_loops(view.output_maps[0]), key=lambda loop: loop in ir.ints(view.op, ALONG))
        self.axes = list(dict.fromkeys((*kept, *view.loops)))
        """The loops in the order of the dimensions of a vector that spans them all."""
        self._shape = [sizes[loop] for loop in self.axes]
        self.values: dict[SSAValue, SSAValue] = {}

    def results(self, contracts: bool) -> list[SSAValue]:
        view = self.view
        if contracts and is_contraction(view):
            vectors = [self._contract()]
        elif contracts and (decoded := decoded_factors(view)):
            vectors = [self._contract_decoded(decoded)]
        elif all(is_single(view, loop, self.sizes[loop]) for loop in view.reductions):
            vectors = [self._narrow(self._vector(value), output) for output, value in enumerate(view.yielded)]
        else:
            widest = max(view.maps, key=lambda map: len(map.results))
            if set(used_loops(widest)[-1:]) <= set(view.parallels):  # The lanes stay as they lie in memory.
                self.axes.sort(key=lambda loop: loop in view.parallels)
                self._shape = [self.sizes[loop] for loop in self.axes]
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
        operand, map = self.view.operands[number], self.view.maps[number]
        if any(expr.used_dims() and not isinstance(expr, AffineDimExpr) for expr in map.results):
            used = [loop for loop in loops if loop in map.used_dims()]
            vector = read_window(self.b, operand, map, used, self.sizes, self.ragged)
            if padding:  # The lanes beyond the end of a loop hold the window's neighbours.
                vector = self.b.arith("arith.select", self._mask(used), vector, self.b.like(0, vector))
            return self.b.spread(vector, used, loops, self.sizes)
        indices, map, inside = self._layout(number, loops)
        shape, b = [self.sizes[loop] for loop in loops], self.b
        if padding and ir.is_float(padding) and self.ragged & set(loops) & set(self.view.parallels):
            # Only missing terms must be zero. Missing rows may be anything, and so are read without a test.
            vector = b.read(operand, indices, shape, map, inside)
            return b.arith("arith.select", self._mask(loops, self.view.reductions), vector, b.like(0, vector))
        return b.read(operand, indices, shape, map, inside, padding)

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
            read = self._read(number, used_loops(view.maps[number]), zero)
            self.values, self._shape = {view.body.args[number]: read}, list(ir.shape(read))
            vectors.append(self._vector(factor))
        return self._multiply(vectors, [used_loops(map) for map in view.maps[:2]])

    def _contract_decoded(self, factors: Sequence[Side]) -> SSAValue:
        """Each input is read once, in its own shape, so that it can be packed as it is stored."""
        view, b, axes = self.view, self.b, self.axes
        order = [*view.reductions, *self._kept(len(view.inputs))]
        own = [[loop for loop in order if loop in map.used_dims()] for map in view.maps[: len(view.inputs)]]
        reads = {
            number: self._read(number, loops) for number, loops in enumerate(own) if ir.is_array(view.inputs[number])
        }
        vectors, spans = [], [[loop for loop in order if loop in factor.loops] for factor in factors]
        for factor, self.axes in zip(factors, spans, strict=True):
            self._shape, numbers = [self.sizes[loop] for loop in self.axes], reads.keys() & factor.inputs
            self.values = {
                view.body.args[at]: b.spread(reads[at], own[at], self.axes, self.sizes) for at in sorted(numbers)
            }
            vector = self._vector(factor.value)
            vectors.append(self._where_inside(vector, 0) if self.ragged & set(view.reductions) else vector)
        self.axes = axes
        return self._multiply(vectors, spans)

    def _multiply(self, vectors: Sequence[SSAValue], spans: Sequence[Sequence[int]]) -> SSAValue:
        view, output = self.view, len(self.view.inputs)
        accumulator = self._accumulator(output)
        return self.b.value(
            "vector.contract",
            accumulator.type,
            *vectors,
            accumulator,
            indexing_maps=array_of(projection(len(view.loops), loops) for loops in (*spans, self._kept(output))),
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
        b, mask = self.b, self._mask(self.axes)
        return b.arith("arith.select", mask, vector, self._splat(b.constant(otherwise, ir.element(vector))))

    def _mask(self, loops: Sequence[int], only: Sequence[int] | None = None) -> SSAValue:
        """The lanes that stand for iterations, in a vector over these loops, of which `only` some may count."""
        lengths = (
            extent(self.view, loop) if only is None or loop in only else Index(self.sizes[loop]) for loop in loops
        )
        extents = [self.b.ssa(length) for length in lengths] or [self.b.constant(1)]
        return self.b.value("vector.create_mask", ir.vector_type([self.sizes[loop] for loop in loops], i1), extents)

    def _gather(self, op: Operation) -> SSAValue:
        b, (tensor, *indices) = self.b, op.operands
        if not indices:
            return self._splat(b.insert(op.clone()).results[0])
        flat = self._vector(indices[0])
        for dim, index in enumerate(map(self._vector, indices[1:]), 1):
            size = self._splat(b.ssa(Index.size(tensor, dim)))
            flat = b.arith("arith.addi", b.arith("arith.muli", flat, size), index)
            # An index beyond its row must stay an error, and not reach into the next row.
            flat = b.arith("arith.select", b.compare("ult", index, size), flat, b.like(-1, flat))
        zeros = self._splat(b.constant(0, ir.element(tensor)))
        corner = [b.constant(0)] * len(indices)
        return b.value("vector.gather", zeros.type, tensor, corner, flat, self._mask(self.axes), zeros)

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
        if op.name == "tensor.extract":
            return self._gather(op)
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


def used_loops(map: AffineMap) -> Sequence[int]:
    """In the order in which its indices name them."""
    return [loop for expr in map.results for loop in sorted(expr.used_dims())]
