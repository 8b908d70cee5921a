"""One view of every structured op: its operands, indexing maps, loop kinds and body."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from xdsl.ir import Block, Data, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from gemmc.dialects.core import ir
from gemmc.dialects.core.named_ops import NAMED_OPS, named_maps
from gemmc.dialects.core.record import Trait


def projection(loops: int, dims: Sequence[int]) -> AffineMap:
    return AffineMap(loops, 0, tuple(map(AffineDimExpr, dims)))


def plain_dims(map: AffineMap) -> tuple[int | None, ...]:
    """For each result, the loop that it names, or None where it is a longer expression."""
    return tuple(result.position if isinstance(result, AffineDimExpr) else None for result in map.results)


def projected_dims(map: AffineMap) -> tuple[int, ...] | None:
    """The loops that a map picks, if it only picks distinct loops."""
    dims = tuple(dim for dim in plain_dims(map) if dim is not None)
    return dims if len(set(dims)) == len(map.results) else None


def reduction_flags(op: Operation) -> tuple[bool, ...]:
    return tuple(isinstance(kind, Data) and kind.data == "reduction" for kind in ir.array(op, "iterator_types"))


def default_maps(op: Operation, inputs: int) -> tuple[AffineMap, ...]:
    """The indexing maps of a named op that states none."""
    if op.name in NAMED_OPS:
        return named_maps(op.name, ir.ints(op, "strides"), ir.ints(op, "dilations"))
    loops = ir.rank(op.operands[0 if op.name == "linalg.reduce" else -1])
    every = projection(loops, range(loops))
    kept = projection(loops, [loop for loop in range(loops) if loop not in ir.ints(op, "dimensions")])
    match op.name:
        case "linalg.fill":
            return projection(loops, ()), every
        case "linalg.transpose":
            order = ir.ints(op, "permutation")
            return projection(loops, sorted(range(len(order)), key=order.__getitem__)), every
        case "linalg.broadcast":
            return kept, every
        case "linalg.reduce":
            return (every,) * inputs + (kept,) * inputs
    return (every,) * len(op.operands)


@dataclass(frozen=True)
class Combiner:
    """`output = output <kind> value`, where nothing else reads the output."""

    kind: str
    op: Operation
    value: SSAValue


@dataclass(frozen=True)
class Structured:
    op: Operation
    inputs: Sequence[SSAValue]
    outputs: Sequence[SSAValue]
    maps: tuple[AffineMap, ...]
    declared_reductions: tuple[bool, ...]

    @staticmethod
    def of(op: Operation) -> Structured:
        if not ir.is_a(op, Trait.STRUCTURED):
            raise ir.error(op, f"{op.name} is not a structured op; apply this step to a linalg op such as a matmul")
        if ir.has(op, ir.SEGMENTS):
            count = ir.ints(op, ir.SEGMENTS)[0]
        else:
            count = len(op.operands) // 2 if op.name == "linalg.reduce" else len(op.operands) - 1
        maps = ir.affine_maps(op) or default_maps(op, count)
        if op.name == "linalg.generic":
            reductions = reduction_flags(op)
        else:
            kept = maps[-1].used_dims()
            reductions = tuple(loop not in kept for loop in range(maps[-1].num_dims))
        return Structured(op, op.operands[:count], op.operands[count:], maps, reductions)

    @property
    def operands(self) -> Sequence[SSAValue]:
        return (*self.inputs, *self.outputs)

    @property
    def output_maps(self) -> Sequence[AffineMap]:
        return self.maps[len(self.inputs) :]

    @property
    def loops(self) -> range:
        return range(len(self.declared_reductions))

    @cached_property
    def reductions(self) -> tuple[int, ...]:
        """The loops whose iterations may meet in one output element, whatever the op declares them to be."""
        return tuple(
            loop
            for loop in self.loops
            if self.declared_reductions[loop] or any(loop not in plain_dims(map) for map in self.output_maps)
        )

    @property
    def parallels(self) -> tuple[int, ...]:
        return tuple(loop for loop in self.loops if loop not in self.reductions)

    @property
    def body(self) -> Block:
        return ir.body(self.op)

    @property
    def yielded(self) -> Sequence[SSAValue]:
        return ir.terminator(self.op).operands

    @property
    def on_tensors(self) -> bool:
        return bool(self.op.results)

    @property
    def loop_names(self) -> Sequence[str]:
        if self.op.name in NAMED_OPS:
            return NAMED_OPS[self.op.name].loops
        return [f"d{loop}" for loop in self.loops]

    def sources(self, loop: int) -> list[tuple[int, int]]:
        """Each (operand number, dimension) whose size is the loop's trip count."""
        return [
            (number, dim)
            for number, map in enumerate(self.maps)
            for dim, named in enumerate(plain_dims(map))
            if named == loop
        ]

    def reads(self, number: int) -> bool:
        """Whether the op depends on what an operand holds. An output that it overwrites whole is not read."""
        if number < len(self.body.args) and self.body.args[number].first_use is not None:
            return True
        return number >= len(self.inputs) and len(projected_dims(self.maps[number]) or ()) != len(self.loops)

    def combiner(self, output: int = 0) -> Combiner | None:
        accumulator = self.body.args[len(self.inputs) + output]
        op = ir.definer(self.yielded[output])
        if op is None or ir.users(accumulator) != [op] or not op.results[0].has_one_use():
            return None
        if (algebra := ir.record(op).algebra) is None:
            return None
        left, right = op.operands
        return Combiner(algebra.kind, op, right if left is accumulator else left)

    def is_float_sum(self, output: int) -> bool:
        """Whether an output is a sum whose rounding error grows with its length."""
        combiner = self.combiner(output) if self.reductions else None
        return combiner is not None and combiner.op.name == "arith.addf"

    @property
    def sums_floats(self) -> bool:
        return any(map(self.is_float_sum, range(len(self.outputs))))

    @cached_property
    def factors(self) -> tuple[SSAValue, SSAValue] | None:
        """For a contraction, `out += cast(lhs) * cast(rhs)`, the two factors in the order of the inputs."""
        return None if any(projected_dims(map) is None for map in self.maps) else self.multiplied

    @cached_property
    def multiplied(self) -> tuple[SSAValue, SSAValue] | None:
        """As `factors`, whatever the indexing maps are, and so for a convolution too."""
        if (len(self.inputs), len(self.outputs)) != (2, 1):
            return None
        combiner = self.combiner()
        product = combiner and combiner.kind == "add" and ir.definer(combiner.value, "arith.mulf", "arith.muli")
        if not product or any(not ir.is_a(op, Trait.CONVERSION) for op in list(self.body.ops)[:-3]):
            return None
        by_input = {ir.through(factor, Trait.CONVERSION): factor for factor in product.operands}
        left, right = self.body.args[:2]
        return (by_input[left], by_input[right]) if by_input.keys() == {left, right} else None


def structured_ops(root: Operation) -> list[Operation]:
    return ir.walk(root, Trait.STRUCTURED)
