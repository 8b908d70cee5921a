"""A sum of products, seen as a batch of matmuls."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.contraction import MatmulLoops
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured, projected_dims
from gemmc.passes.analysis.bounds import at_most, equal, highest
from gemmc.passes.analysis.effects import is_pure
from gemmc.passes.analysis.factors import factors_of
from gemmc.passes.analysis.loops import coefficient, extent
from gemmc.passes.analysis.strides import unit_dim
from gemmc.passes.graph.groups import output_loops

LONGEST_SIDE = 1024
_TENSOR_CORE_TYPES = {("f16", "arith.extf", "f32"), ("bf16", "arith.extf", "f32"), ("i8", "arith.extsi", "i32")}
_TENSOR_CORE_TYPES.add(("f64", "", "f64"))
_FULL_SIDE = 16


class Factor(NamedTuple):
    number: int
    """Of its largest input."""
    own: int
    """The loop of the tile that only this factor has: m or n."""
    value: SSAValue
    stored: SSAValue
    """What a tile of it holds: its value in the op's body, before it is widened."""
    is_plain: bool
    """Whether that is the element of an input whose indices are single loops."""
    runs_along_own: bool
    """Whether the input's elements are adjacent along its own loop, as B's are in a row-major matmul."""


@dataclass(frozen=True)
class Matmul:
    """`n` is a loop of the output that only one factor has, `m` an earlier one that only the other has."""

    view: Structured
    factors: tuple[Factor, Factor]
    """The one with `m`, then the one with `n`."""
    k: int
    """The longest reduction."""

    @staticmethod
    def of(view: Structured) -> Matmul | None:
        sides = factors_of(view, [loop for loop in view.parallels if equal(extent(view, loop), 1)])
        if not sides or not all(map(is_pure, view.body.ops)):
            return None
        groups = MatmulLoops.of(sides[0].loops, sides[1].loops, loops := output_loops(view))
        if not (groups.m and groups.n):
            return None

        def length(loop: int) -> int:
            return 1 << 62 if (most := highest(extent(view, loop))) is None else most

        factors = []
        for side, own_loops in zip(sides, (groups.m, groups.n), strict=True):
            own = max(reversed(own_loops), key=lambda loop: min(length(loop), _FULL_SIDE))
            conversions = [Trait.CONVERSION] if view.multiplied else ["arith.extf", "arith.extsi", "arith.extui"]
            number, stored = side.inputs[0], ir.through(side.value, *conversions)
            array, map_ = view.inputs[number], view.maps[number]
            if not ir.is_array(array) or not map_.results or min(ir.bits(stored), ir.bits(side.value)) < 8:
                return None
            adjacent = map_.results[-1 if (dim := unit_dim(array)) is None else dim]
            is_plain = stored is view.body.args[number] and projected_dims(map_) is not None
            factors.append(Factor(number, own, side.value, stored, is_plain, coefficient(adjacent, own) != 0))
        left, right = sorted(factors, key=lambda factor: loops.index(factor.own))
        return Matmul(view, (left, right), max(reversed(view.reductions), key=length))

    @property
    def m(self) -> int:
        return self.factors[0].own

    @property
    def n(self) -> int:
        return self.factors[1].own

    @property
    def batch(self) -> list[int]:
        return [loop for loop in output_loops(self.view) if loop not in (self.m, self.n)]

    @property
    def element(self) -> str:
        return str(self.factors[0].stored.type)

    @property
    def element_bytes(self) -> list[int]:
        return [ir.element_bytes(factor.stored) for factor in self.factors]

    @property
    def fits_tensor_cores(self) -> bool:
        kinds = set[tuple[str, str, str]]()
        for factor in self.factors:
            cast = None if factor.value is factor.stored else ir.definer(factor.value)
            if cast and cast.operands[0] is not factor.stored:
                return False
            kinds.add((str(factor.stored.type), cast.name if cast else "", str(factor.value.type)))
        return len(kinds) == 1 and kinds <= _TENSOR_CORE_TYPES

    def longest(self, loop: int) -> int:
        """Of a loop that has a bound."""
        return max(1, highest(extent(self.view, loop)) or 0)


def require_tile(view: Structured) -> Matmul:
    """A product of one pair of matrices, whose rows and columns have bounds."""
    if (matmul := Matmul.of(view)) is None:
        raise ir.error(view.op, f"{view.op.name} is not a sum of products with rows and columns; use gemmc-distribute")
    for loop, name in enumerate(view.loop_names):
        if loop not in (matmul.m, matmul.n, matmul.k) and not equal(extent(view, loop), 1):
            raise ir.error(view.op, f"this step takes one pair of matrices; tile {name} by 1 first")
        if loop in (matmul.m, matmul.n) and not at_most(extent(view, loop), LONGEST_SIDE):
            raise ir.error(view.op, f"this step takes a tile, but {name} may exceed {LONGEST_SIDE}; tile it first")
    return matmul
