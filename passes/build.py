"""A builder for what transforms emit: index arithmetic, slices, loops and transfers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial, reduce
from typing import Self

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap, AffineSymExpr
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.builder import Builder, Property, array_of, number_attribute
from gemmc.dialects.core.ir import Mixed
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.views import SLICE_LISTS
from gemmc.dialects.linalg.syntax import iterator_types, named_op
from gemmc.dialects.scf import BOUNDS
from gemmc.dialects.vector.syntax import minor_identity
from gemmc.passes.analysis.bounds import Range, at_most
from gemmc.passes.analysis.index import Atom, Index, Number, Size, Term

Bound = tuple[AffineMap, Sequence[SSAValue]]
"""Of an affine.for: a map and its operands."""


def needed(choices: Sequence[Index], least: bool = True) -> list[Index]:
    """The arguments of a min, or of a max, that can decide it."""
    kept = list(choices)
    for choice in sorted(choices, key=lambda choice: -len(choice.terms)):
        kept.remove(choice)
        if not any(at_most(other, choice) if least else at_most(choice, other) for other in kept):
            kept.append(choice)
    return [choice for choice in dict.fromkeys(choices) if choice in kept]


class Build(Builder):
    @classmethod
    def ahead_of(cls, op: Operation) -> Self:
        """In front of the op, or of its parent if that may hold nothing else."""
        parent = op.parent_op()
        return cls.before(parent if parent and ir.is_a(parent, Trait.HOLDS_NO_CODE) else op)

    def index(self, number: Number) -> Mixed:
        form = Index.leaf(number)
        if (static := Index.of(form).static) is not None:
            return self.constant(static) if static == ir.DYNAMIC else static
        if isinstance(atom := form.atom, Size):
            dialect = "tensor" if ir.is_tensor(atom.array) else "memref"
            size = self.value(f"{dialect}.dim", ir.INDEX, atom.array, self.constant(atom.dim))
            size.name_hint = "dim"
            return size
        return atom if isinstance(atom, SSAValue) else self._affine("affine.apply", [form])

    def ssa(self, number: Number) -> SSAValue:
        if isinstance(number, SSAValue):
            return number
        return self.constant(mixed) if isinstance(mixed := self.index(number), int) else mixed

    def size(self, array: SSAValue, dim: int) -> Mixed:
        return self.index(Index.size(array, dim))

    def sizes(self, array: SSAValue) -> list[Mixed]:
        return [self.size(array, dim) for dim in range(ir.rank(array))]

    def minimum(self, *numbers: Number) -> Mixed:
        kept = needed([Index.leaf(number) for number in numbers])
        return self.index(kept[0]) if len(kept) == 1 else self._affine("affine.min", kept)

    def maximum(self, *numbers: Number) -> Mixed:
        kept = needed([Index.leaf(number) for number in numbers], least=False)
        return self.index(kept[0]) if len(kept) == 1 else self._affine("affine.max", kept)

    def affine_map(self, forms: Sequence[Index]) -> tuple[AffineMap, list[SSAValue]]:
        """A map that gives these forms, and its operands. Loop variables are its dimensions, where that is affine."""
        leaves = list(dict.fromkeys(leaf for form in forms for leaf in form.leaves()))
        factors = {leaf for form in forms for leaf in _factors(form)}
        dims = [leaf for leaf in leaves if Range.of(leaf) and leaf not in factors]
        symbols = [leaf for leaf in leaves if leaf not in dims]
        names: dict[Atom, AffineExpr] = {leaf: AffineDimExpr(at) for at, leaf in enumerate(dims)}
        names |= {leaf: AffineSymExpr(at) for at, leaf in enumerate(symbols)}
        map = AffineMap(len(dims), len(symbols), tuple(_expression(form, names) for form in forms))
        return map, [self.ssa(Index.leaf(leaf)) for leaf in (*dims, *symbols)]

    def _affine(self, name: str, forms: Sequence[Index]) -> SSAValue:
        map, operands = self.affine_map(forms)
        return self.value(name, ir.INDEX, operands, map=map)

    def empty(self, sizes: Sequence[Number], like: ir.Typed) -> SSAValue:
        mixed = [self.ssa(n) if isinstance(n, int) and n < 0 else n for n in map(self.index, sizes)]
        return self.value("tensor.empty", ir.tensor_type(ir.static_part(mixed), like), ir.dynamic_part(mixed))

    def empty_like(self, array: SSAValue, like: ir.Typed | None = None) -> SSAValue:
        """An empty tensor whose type has the array's shape."""
        sizes = [self.ssa(Index.size(array, dim)) for dim, size in enumerate(ir.shape(array)) if size == ir.DYNAMIC]
        return self.value("tensor.empty", ir.tensor_type(ir.shape(array), like or array), sizes)

    def cast(self, array: SSAValue, type: Attribute) -> SSAValue:
        name = "tensor.cast" if ir.is_tensor(array) else "memref.cast"
        return array if array.type == type else self.value(name, type, array)

    def linalg(
        self, name: str, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue], **attributes: Property
    ) -> Operation:
        op = named_op(name, inputs, outputs, attributes)
        op.location = self.location
        return self.insert(op)

    def generic(
        self,
        inputs: Sequence[SSAValue],
        outputs: Sequence[SSAValue],
        maps: Sequence[AffineMap],
        body: Block,
        reductions: Collection[int] = (),
    ) -> Operation:
        kinds = iterator_types([loop in reductions for loop in range(maps[0].num_dims)])
        attributes: dict[str, Property] = {"indexing_maps": array_of(maps), "iterator_types": kinds}
        op = named_op("linalg.generic", inputs, outputs, attributes, body=Region(body))
        op.location = self.location
        return self.insert(op)

    def slice(
        self,
        whole: SSAValue,
        offsets: Sequence[Mixed],
        sizes: Sequence[Mixed],
        strides: Sequence[Mixed] | None = None,
        kept: Sequence[int] | None = None,
    ) -> SSAValue:
        offsets, strides = self._offsets(whole, offsets), strides or [1] * len(sizes)
        type = views.slice_type(whole, offsets, sizes, strides, range(len(sizes)) if kept is None else kept)
        name = "tensor.extract_slice" if ir.is_tensor(whole) else "memref.subview"
        return self._slice_op(name, [whole], [type], (offsets, sizes, strides)).results[0]

    def insert_slice(
        self,
        part: SSAValue,
        whole: SSAValue,
        offsets: Sequence[Mixed],
        sizes: Sequence[Mixed],
        strides: Sequence[Mixed] | None = None,
    ) -> SSAValue:
        box = (self._offsets(whole, offsets), sizes, strides or [1] * len(sizes))
        return self._slice_op("tensor.insert_slice", [part, whole], [whole.type], box).results[0]

    def parallel_insert(
        self, part: SSAValue, whole: SSAValue, offsets: Sequence[Mixed], sizes: Sequence[Mixed]
    ) -> None:
        in_parallel = self.block.parent_op()
        assert in_parallel is not None
        offsets = self.before(in_parallel)._offsets(whole, offsets)
        self._slice_op("tensor.parallel_insert_slice", [part, whole], [], (offsets, sizes, [1] * len(sizes)))

    def pad(self, tensor: SSAValue, low: Sequence[Mixed], high: Sequence[Mixed], value: SSAValue) -> SSAValue:
        widths = zip(ir.shape(tensor), ir.static_part(low), ir.static_part(high), strict=True)
        type = ir.tensor_type([ir.DYNAMIC if ir.DYNAMIC in parts else sum(parts) for parts in widths], tensor)
        self.inside(block := Block(arg_types=[ir.INDEX] * ir.rank(tensor))).op("tensor.yield", value)
        operands = tensor, ir.dynamic_part(low), ir.dynamic_part(high)
        lists = {"static_low": ir.static_part(low), "static_high": ir.static_part(high)}
        return self.op("tensor.pad", *operands, results=[type], blocks=[block], **lists).results[0]

    def _offsets(self, whole: SSAValue, offsets: Sequence[Mixed]) -> list[Mixed]:
        """Upstream refuses a static offset at the very end of a dimension, even for an empty slice."""
        return [self.ssa(at) if at == size else at for at, size in zip(offsets, ir.shape(whole), strict=True)]

    def _slice_op(
        self, name: str, arrays: Sequence[SSAValue], results: Sequence[Attribute], box: Sequence[Sequence[Mixed]]
    ) -> Operation:
        lists = dict(zip(SLICE_LISTS, map(ir.static_part, box), strict=True))
        return self.op(name, *arrays, *map(ir.dynamic_part, box), results=results, blocks=(), **lists)

    def loop(
        self, lower: Number, upper: Number, step: Number, inits: Sequence[SSAValue] = ()
    ) -> tuple[views.Loop, Self]:
        """A scf.for that yields what it is given, and a builder in front of that yield."""
        types = [init.type for init in inits]
        block = Block(arg_types=[ir.INDEX, *types])
        op = self.op("scf.for", *map(self.ssa, (lower, upper, step)), inits, results=types, blocks=[block])
        return views.Loop.of(op), self.before(self.inside(block).op("scf.yield", block.args[1:]))

    def affine_loop(
        self, lower: Bound, upper: Bound, step: int, inits: Sequence[SSAValue] = ()
    ) -> tuple[Operation, Self]:
        """As `loop`, for an affine.for."""
        types = [init.type for init in inits]
        block = Block(arg_types=[ir.INDEX, *types])
        maps = {"lowerBoundMap": lower[0], "upperBoundMap": upper[0]}
        stride = number_attribute(step, ir.INDEX)
        op = self.op("affine.for", lower[1], upper[1], inits, results=types, blocks=[block], step=stride, **maps)
        return op, self.before(self.inside(block).op("affine.yield", block.args[1:]))

    def parallel(
        self, lowers: Sequence[Number], uppers: Sequence[Number], steps: Sequence[Number]
    ) -> tuple[Operation, Self]:
        """A scf.parallel without results, and a builder in front of its terminator."""
        block, bounds = (
            Block(arg_types=[ir.INDEX] * len(steps)),
            [[*map(self.ssa, row)] for row in (lowers, uppers, steps)],
        )
        return self.op("scf.parallel", *bounds, (), blocks=[block]), self.before(self.inside(block).op("scf.reduce"))

    def forall(
        self, uppers: Sequence[Mixed], steps: Sequence[Mixed], inits: Sequence[SSAValue], mapping: Property = None
    ) -> tuple[views.Loop, Self]:
        """A scf.forall from zero, and a builder in front of its terminator."""
        types, bounds = [init.type for init in inits], ([0] * len(steps), uppers, steps)
        block = Block(arg_types=[*[ir.INDEX] * len(steps), *types])
        lists = dict(zip(BOUNDS, map(ir.static_part, bounds), strict=True))
        groups = map(ir.dynamic_part, bounds)
        op = self.op("scf.forall", *groups, inits, results=types, blocks=[block], mapping=mapping, **lists)
        return views.Loop.of(op), self.before(self.inside(block).op("scf.forall.in_parallel", blocks=[Block()]))

    def branch(self, condition: SSAValue, *arms: Callable[[Self], Sequence[SSAValue]]) -> Operation:
        """A scf.if. Each arm builds one branch and returns what it yields."""
        blocks = [Block() for _ in arms]
        ends = [
            self.inside(block).op("scf.yield", arm(self.inside(block))) for arm, block in zip(arms, blocks, strict=True)
        ]
        return self.op("scf.if", condition, results=ends[0].operand_types, blocks=[*blocks, None][:2])

    def read(
        self,
        array: SSAValue,
        indices: Sequence[Number],
        shape: Sequence[int],
        map: AffineMap | None = None,
        in_bounds: Sequence[bool] | None = None,
        padding: SSAValue | None = None,
    ) -> SSAValue:
        """A transfer_read, by default in bounds, of the array's last dimensions, and with no particular padding."""
        padding = padding or self.value("ub.poison", ir.element(array))
        operands = (array, [self.ssa(index) for index in indices], padding, ())
        layout = _transfer_layout(array, shape, map, in_bounds)
        return self.value("vector.transfer_read", ir.vector_type(shape, array), *operands, **layout)

    def write(
        self,
        vector: SSAValue,
        array: SSAValue,
        indices: Sequence[Number],
        map: AffineMap | None = None,
        in_bounds: Sequence[bool] | None = None,
    ) -> Sequence[SSAValue]:
        operands = (vector, array, [self.ssa(index) for index in indices], ())
        layout = _transfer_layout(array, ir.shape(vector), map, in_bounds)
        results = [array.type] if ir.is_tensor(array) else []
        return self.op("vector.transfer_write", *operands, results=results, blocks=(), **layout).results

    def reshape(self, name: str, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        """A vector.broadcast or shape_cast, unless the value has that shape."""
        type = ir.vector_type(shape, value)
        return value if value.type == type else self.value(f"vector.{name}", type, value)

    def insert_lanes(self, part: SSAValue, whole: SSAValue, offsets: Sequence[int]) -> SSAValue:
        lists = {"offsets": array_of(offsets), "strides": array_of([1] * ir.rank(part))}
        return self.value("vector.insert_strided_slice", whole.type, part, whole, **lists)

    def extract(self, vector: SSAValue, *position: int) -> SSAValue:
        rest = ir.shape(vector)[len(position) :]
        type = ir.vector_type(rest, vector) if rest else ir.element(vector)
        return self.value("vector.extract", type, vector, static_position=position)

    def insert_at(self, part: SSAValue, vector: SSAValue, *position: int) -> SSAValue:
        return self.value("vector.insert", vector.type, part, vector, static_position=position)

    def transpose(self, vector: SSAValue, order: Sequence[int]) -> SSAValue:
        if list(order) == sorted(order):
            return vector
        type = ir.vector_type([ir.shape(vector)[axis] for axis in order], vector)
        return self.value("vector.transpose", type, vector, permutation=order)

    def spread(self, vector: SSAValue, loops: Sequence[int], order: Sequence[int], sizes: Sequence[int]) -> SSAValue:
        """A vector whose axes are these loops, broadcast over all the loops in `order`, which have these sizes."""
        vector = self.transpose(vector, sorted(range(len(loops)), key=lambda axis: order.index(loops[axis])))
        vector = self.reshape("shape_cast", vector, [sizes[loop] if loop in loops else 1 for loop in order])
        return self.reshape("broadcast", vector, [sizes[loop] for loop in order])


def _transfer_layout(
    array: SSAValue, shape: Sequence[int], map: AffineMap | None, in_bounds: Sequence[bool] | None
) -> dict[str, Property]:
    return {
        "permutation_map": minor_identity(ir.rank(array), len(shape)) if map is None else map,
        "in_bounds": array_of([True] * len(shape) if in_bounds is None else in_bounds),
    }


def _factors(form: Index) -> list[SSAValue | Size]:
    """What must be a symbol: the right side of each product and quotient."""
    terms = [atom for atom in form.terms if isinstance(atom, Term)]
    return [leaf for term in terms for leaf in (*_factors(term.left), *term.right.leaves())]


def _expression(form: Index, names: dict[Atom, AffineExpr]) -> AffineExpr:
    def atom(atom: Atom) -> AffineExpr:
        if isinstance(atom, Term):
            return AffineBinaryOpExpr(atom.kind, _expression(atom.left, names), _expression(atom.right, names))
        return names[atom]

    terms = [
        atom(item) if factor == 1 else AffineBinaryOpExpr(Kind.Mul, atom(item), AffineConstantExpr(factor))
        for item, factor in form.terms.items()
    ]
    if form.constant or not terms:
        terms.append(AffineConstantExpr(form.constant))
    return reduce(partial(AffineBinaryOpExpr, Kind.Add), terms)
