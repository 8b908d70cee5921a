"""Any group of structured ops, seen as a matmul."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import prod

from gemmc.dialects.core import ir
from gemmc.dialects.core.contraction import MatmulLoops
from gemmc.dialects.core.structured import Structured, plain_dims
from gemmc.passes.analysis.strides import strides, unit_dim
from gemmc.passes.graph.bind import fixed_values
from gemmc.passes.graph.groups import Group
from gemmc.passes.schedule.sizes import planned_sizes, static_bounds
from gemmc.passes.transforms.cut import is_reorderable
from gemmc.passes.transforms.fit_dot import factor_kinds
from gemmc.passes.transforms.vectorize.structured import is_contraction
from gemmc.target import CpuCosts, Target

ASSUMED_SIZE = 2048
"""What a loop without a static bound is taken to be."""


@dataclass(frozen=True)
class Problem:
    """`n` is the loop along the output's rows, `m` one across them, and `k` the reduction; each may be absent.

    In a contraction, `b` is the input that has `n`, and `a` the other.
    """

    group: Group
    target: Target
    transposed: bool = False
    """Whether `m` and `n` change places, so that registers run down the output's columns."""
    packs: bool | None = None
    """Whether B is packed, if that is not left to the model."""

    @property
    def costs(self) -> CpuCosts:
        return self.target.costs

    @property
    def view(self) -> Structured:
        return self.group.anchor

    @cached_property
    def bounds(self) -> list[int | None]:
        return static_bounds(self.view)

    @cached_property
    def sizes(self) -> list[int]:
        return planned_sizes(self.view, ASSUMED_SIZE)

    def size(self, loop: int | None) -> int:
        return 1 if loop is None else self.sizes[loop]

    def is_static(self, loop: int | None) -> bool:
        return loop is None or self.bounds[loop] is not None

    @cached_property
    def bytes(self) -> int:
        """Of one lane in a register."""
        members = (*self.group.prologue, self.view, *self.group.epilogue)
        return max(4, *(ir.element_bytes(value) for view in members for value in view.operands))

    @property
    def lanes(self) -> int:
        return self.target.lanes(self.bytes)

    @cached_property
    def _long_loops(self) -> list[int]:
        loops = [loop for loop in self.group.output_loops if self.bounds[loop] != 1]
        return loops[:-2] + loops[-2:][::-1] if self.transposed else loops

    @cached_property
    def n(self) -> int | None:
        return self._long_loops[-1] if self._long_loops else None

    @cached_property
    def _groups(self) -> MatmulLoops:
        """With the first input as the left factor, and the last as the right."""
        last = max(0, len(self.view.inputs) - 1)
        return MatmulLoops.of(self.loops_of(0), self.loops_of(last), self._long_loops)

    @cached_property
    def m(self) -> int | None:
        rows = [loop for loop in self._long_loops[:-1] if self.b is None or loop not in self.loops_of(self.b)]
        if self.view.reductions:
            unshared = [loop for loop in rows if loop not in self._groups.batch]
            return next(reversed(unshared or rows), None)
        across = [self.along(number) for number in range(len(self.view.inputs))]
        is_short = self.is_static(self.n) and self.size(self.n) <= 2 * self.lanes
        return next((loop for loop in rows if loop in across), rows[-1] if rows and is_short else None)

    @property
    def transposes(self) -> bool:
        """Whether an input of an elementwise op lies along m."""
        return self.m is not None and self.m in map(self.along, range(len(self.view.inputs)))

    @cached_property
    def k(self) -> int | None:
        contiguous = [self.along(number) for number in range(len(self.view.inputs))]
        long = [loop for loop in self.view.reductions if self.sizes[loop] >= self.lanes and loop in contiguous]
        return max(long or self.view.reductions, key=self.size, default=None)

    @property
    def reorderable(self) -> bool:
        return is_reorderable(self.view)

    @property
    def depth(self) -> int:
        """How many terms each sum has."""
        return prod(self.sizes[loop] for loop in self.view.reductions)

    @cached_property
    def batch(self) -> list[int]:
        return [loop for loop in self._long_loops if loop not in (self.m, self.n)]

    @cached_property
    def b(self) -> int | None:
        if not is_contraction(self.view):
            return None
        return 1 if self.n in self._groups.n else 0 if self.n in self._groups.m else None

    @property
    def a(self) -> int | None:
        return None if self.b is None else 1 - self.b

    @cached_property
    def has_long_epilogue(self) -> bool:
        """Whether it calls functions, whose registers a tile of sums would have to be stored to make room for."""
        return bool(self.view.reductions) and any(ir.walk(view.op, "math") for view in self.group.epilogue)

    def loops_of(self, number: int) -> tuple[int | None, ...]:
        return plain_dims(self.view.maps[number])

    def along(self, number: int) -> int | None:
        """The loop that walks through an operand's memory in order."""
        dim = unit_dim(self.view.operands[number]) if ir.is_array(self.view.operands[number]) else None
        return None if dim is None else self.loops_of(number)[dim]

    def pitch(self, number: int, loop: int | None) -> int | None:
        """The bytes between an operand's elements along a loop, if that is known."""
        operand, loops = self.view.operands[number], self.loops_of(number)
        stride = strides(operand)[loops.index(loop)] if loop is not None and loop in loops else 0
        return None if stride == ir.DYNAMIC else stride * ir.element_bytes(operand)

    def is_bound(self, number: int) -> bool:
        parent = self.view.op.parent_op()
        return parent is not None and parent.name == "func.func" and self.view.operands[number] in fixed_values(parent)

    def is_converted(self, number: int) -> bool:
        return ir.element(self.view.operands[number]) != ir.element(self.view.outputs[0])

    @cached_property
    def dot_terms(self) -> int:
        """How many terms of a sum one lane of the target's dot-product instruction takes; 1 without one."""
        kinds = factor_kinds(self.view)
        fits = self.b is not None and {"".join(kinds), "".join(kinds[::-1])} & set(self.target.dots)
        return 32 // int(kinds[0][1:]) if fits and self.size(self.k) >= 4 else 1
