"""A chain around a contraction, seen as a batch of matmuls."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.contraction import MatmulLoops
from gemmc.dialects.core.structured import projected_dims
from gemmc.passes.analysis.strides import unit_dim
from gemmc.passes.lowering.gpu.chain import Chain

_TENSOR_CORE_TYPES = {("f16", "arith.extf", "f32"), ("bf16", "arith.extf", "f32"), ("i8", "arith.extsi", "i32")}
_TENSOR_CORE_TYPES.add(("f64", "", "f64"))


class Factor(NamedTuple):
    number: int
    array: SSAValue
    loops: tuple[int, ...]
    own: int
    """The loop of the tile that only this factor has: m or n."""

    @property
    def runs_along_own(self) -> bool:
        """Whether its elements are adjacent along its own loop, as B's are in a row-major matmul."""
        dim = unit_dim(self.array)
        return self.loops[-1 if dim is None else dim] == self.own


@dataclass(frozen=True)
class Matmul:
    """`n` is the output's last loop that only one factor has, `m` its last that only the other has."""

    chain: Chain
    factors: tuple[Factor, Factor]
    """The one with `m`, then the one with `n`."""
    k: int

    @staticmethod
    def of(chain: Chain) -> Matmul | None:
        view = chain.anchor
        if not view.factors or len(view.reductions) != 1 or any(ir.bits(value) < 8 for value in view.operands):
            return None
        loops = [projected_dims(map) or () for map in view.maps[:2]]
        groups = MatmulLoops.of(loops[0], loops[1], chain.loops)
        if not (groups.m and groups.n and groups.k):
            return None
        factors = [Factor(at, view.inputs[at], loops[at], own[-1]) for at, own in enumerate((groups.m, groups.n))]
        left, right = sorted(factors, key=lambda factor: chain.loops.index(factor.own))
        return Matmul(chain, (left, right), groups.k[0])

    @property
    def m(self) -> int:
        return self.factors[0].own

    @property
    def n(self) -> int:
        return self.factors[1].own

    @property
    def batch(self) -> list[int]:
        return [loop for loop in self.chain.loops if loop not in (self.m, self.n)]

    @property
    def fits_tensor_cores(self) -> bool:
        view, kinds = self.chain.anchor, set[tuple[str, str, str]]()
        for argument, factor in zip(view.body.args, view.factors or (), strict=False):
            if (cast := ir.definer(factor)) and cast.operands[0] is not argument:
                return False
            kinds.add((str(argument.type), cast.name if cast else "", str(factor.type)))
        return len(kinds) == 1 and kinds <= _TENSOR_CORE_TYPES
