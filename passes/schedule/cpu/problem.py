"""Any group of structured ops, seen as a matmul."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import prod

from xdsl.ir import SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.contraction import MatmulLoops
from gemmc.dialects.core.structured import Structured, plain_dims
from gemmc.instructions import Instruction
from gemmc.limits import SMALL_STEP
from gemmc.passes.analysis.bounds import highest
from gemmc.passes.analysis.factors import Side
from gemmc.passes.analysis.loops import coefficient, extent
from gemmc.passes.analysis.strides import strides, unit_dim
from gemmc.passes.graph.bind import fixed_values
from gemmc.passes.graph.generics import counted_loops, window_loops
from gemmc.passes.graph.groups import Group
from gemmc.passes.schedule.sizes import planned_sizes, static_bounds
from gemmc.passes.transforms.cut import is_reorderable
from gemmc.passes.transforms.fit_dot import factor_kinds
from gemmc.passes.transforms.vectorize.structured import decoded_factors, is_contraction
from gemmc.target import CpuCosts, Target

ASSUMED_SIZE = 2048
"""What a loop without a static bound is taken to be."""
SHALLOW = 24
_LARGEST_STENCIL = 49
_TILE_ROWS = 4
"""A loop that is shorter fills no tile."""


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

    def longest(self, loop: int | None) -> int | None:
        """The most that it runs, whatever is expected of it."""
        return 1 if loop is None else highest(extent(self.view, loop))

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
        """With the first input as the left factor, and the last as the right, unless a factor has several."""
        ends = (self.view.maps[number].used_dims() for number in (0, max(0, len(self.view.inputs) - 1)))
        left, right = (side.loops for side in self.decoded) if self.decoded else ends
        return MatmulLoops.of(left, right, self._long_loops)

    @cached_property
    def decoded(self) -> tuple[Side, Side] | None:
        """The factors, if one is computed from the inputs, as a quantized weight is."""
        return decoded_factors(self.view)

    @cached_property
    def _factors(self) -> tuple[int, int] | None:
        """The largest input of each."""
        if self.decoded:
            return self.decoded[0].inputs[0], self.decoded[1].inputs[0]
        return (0, 1) if is_contraction(self.view) else None

    @property
    def b_inputs(self) -> list[int]:
        return next((side.inputs for side in self.decoded or () if self.b in side.inputs), [self.b or 0])

    @cached_property
    def m(self) -> int | None:
        rows = [loop for loop in self._long_loops[:-1] if self.b is None or loop not in self.loops_of(self.b)]
        if self.view.reductions:
            unshared = [loop for loop in rows if loop not in self._groups.batch]
            return max(reversed(unshared or rows), key=lambda loop: min(self.size(loop), _TILE_ROWS), default=None)
        across = self._along_rows
        is_short = self.is_static(self.n) and self.size(self.n) <= 2 * self.lanes
        return next((loop for loop in rows if loop in across), rows[-1] if rows and is_short else None)

    @property
    def transposes(self) -> bool:
        """Whether an input of an elementwise op lies along m."""
        return self.m is not None and self.m in self._along_rows

    @property
    def _along_rows(self) -> list[int | None]:
        """How the inputs lie that are read in vectors. One that lacks n gives single elements, wherever they are."""
        return [self.along(number) for number in range(len(self.view.inputs)) if self.n in self.loops_of(number)]

    @cached_property
    def k(self) -> int | None:
        contiguous = [self.along(number) for number in range(len(self.view.inputs))]
        long = [loop for loop in self.view.reductions if self.sizes[loop] >= self.lanes and loop in contiguous]
        # GCC would carry a window that slides along the tile's rows from step to step, in registers that it lacks.
        indices = (index.used_dims() for map in self.view.maps for index in map.results)
        sliding = set[int]().union(*(loops for loops in indices if self.m in loops))
        others = [loop for loop in self.view.reductions if loop not in sliding]
        return max(long or others or self.view.reductions, key=self.size, default=None)

    @cached_property
    def crossing(self) -> int | None:
        """A second loop of the reduction, if one factor of a dot product lies along it and the other along `k`."""
        if self._factors is None or self.b is not None or self.decoded or window_loops(self.view):
            return None
        loops = [self.loops_of(number) for number in self._factors]
        if not (self.reorderable and all(self.k in own for own in loops)):
            return None
        closest = set(map(self.closest, self._factors))
        if self.k not in closest or not closest <= set(self.view.reductions) or min(map(self.size, closest)) < 4:
            return None
        return next((loop for loop in closest if loop != self.k), None)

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
    def second_rows(self) -> int | None:
        """If registers run along the batch: a loop of the other factor than `m`'s, so that a tile shares both."""
        if self._factors is None or self.decoded or window_loops(self.view) or self.n not in self._groups.batch:
            return None
        others = self._groups.n if self.m in self._groups.m else self._groups.m if self.m in self._groups.n else ()
        return max(reversed(others), key=lambda loop: min(self.size(loop), _TILE_ROWS), default=None)

    @cached_property
    def b(self) -> int | None:
        if self._factors is None or self.n in self._groups.batch or self.n is None:
            return None
        return self._factors[self.n in self._groups.n]

    @property
    def a(self) -> int | None:
        return None if self.b is None else next(number for number in self._factors or () if number != self.b)

    @cached_property
    def outer_rows(self) -> list[int]:
        """The loops of the batch along which B stays the same, such as the rows of an image.

        They run inside the others. A large A would then come from memory for each of several narrow Bs, so it has none.
        """
        if self.a is None:
            return []
        rows = self._groups.m if self.n in self._groups.n else self._groups.n
        own = [loop for loop in self.batch if loop in rows]
        meets_several = any(loop not in self.loops_of(self.a) for loop in self.batch[len(own) :])
        is_tall = (
            self.size(self.m) > 2 * self.costs.few_rows and self.size(self.n) <= self.costs.tall_vectors * self.lanes
        )
        is_large = self.elements(self.a) * self.bytes > self.target.l2_bytes
        return [] if meets_several and is_tall and is_large else own

    @property
    def all_rows(self) -> int:
        """How many rows meet each matrix of B."""
        return prod(map(self.size, (self.m, *self.outer_rows)))

    @cached_property
    def deep(self) -> int | None:
        """The loop of the reduction that is cut into blocks."""
        return max(self.view.reductions, key=self.size) if self.decoded else self.k

    @cached_property
    def is_stencil(self) -> bool:
        """Whether each output combines a small window of its own channel."""
        windows, reductions = window_loops(self.view), self.view.reductions
        is_small = all(map(self.is_static, reductions)) and 1 < self.depth <= _LARGEST_STENCIL
        return self.b is None and is_small and self.reorderable and windows.issuperset(reductions)

    @cached_property
    def whole_loops(self) -> list[int]:
        """The loops of the reduction that one vector op takes whole.

        Those are a stencil's, whose loads then serve several terms, and short ones by whose index the body picks.
        """
        if self.is_stencil:
            return list(self.view.reductions)
        counted = counted_loops(self.view) & set(self.view.reductions) - {self.k}
        return [loop for loop in sorted(counted) if self.is_static(loop) and self.size(loop) <= 8]

    @cached_property
    def finishes_apart(self) -> bool:
        """Whether the epilogue of a packed B runs in loops of its own, which leaves the sums all of the registers.

        That pays if it calls functions, and costs next to nothing if the sums are long.
        """
        calls = any(ir.walk(view.op, "math") for view in self.group.epilogue)
        is_deep = self.reuses_fixed_b and self.depth >= self.costs.long_sum
        return bool(self.view.reductions and self.group.epilogue) and (calls or is_deep)

    def loops_of(self, number: int) -> tuple[int | None, ...]:
        return plain_dims(self.view.maps[number])

    def elements(self, number: int) -> int:
        """Of an operand, with its whole batch."""
        return prod(map(self.size, self.loops_of(number)))

    @property
    def output_bytes(self) -> int:
        return self.elements(len(self.view.inputs)) * self.bytes

    def along(self, number: int) -> int | None:
        """The loop that walks through an operand's memory in order."""
        dim = unit_dim(self.view.operands[number]) if ir.is_array(self.view.operands[number]) else None
        return None if dim is None else self.loops_of(number)[dim]

    def closest(self, number: int) -> int | None:
        """The same, or if its elements all have gaps between them, the loop of its last dimension."""
        along = self.along(number)
        return self.loops_of(number)[-1] if along is None and self.loops_of(number) else along

    def is_picked(self, number: int) -> bool:
        """Whether it has such small gaps that a vector of it takes only a few loads and shuffles."""
        operand = self.view.operands[number]
        if not self.loops_of(number) or ir.element_bytes(operand) < 4:
            return False
        return 1 < strides(operand)[-1] <= min(SMALL_STEP, self.lanes // 2)

    def pitch(self, number: int, loop: int | None) -> int | None:
        """The bytes between an operand's elements along a loop, if that is known."""
        operand, indices = self.view.operands[number], self.view.maps[number].results
        for index, stride in zip(indices, strides(operand) if indices else (), strict=True):
            if loop is not None and loop in index.used_dims():
                step = (coefficient(index, loop) or 1) * ir.element_bytes(operand)
                return None if stride == ir.DYNAMIC else stride * step
        return 0

    def is_bound(self, number: int) -> bool:
        numbers = self.b_inputs if number == self.b else [number]
        return self._fixed.issuperset(self.view.operands[at] for at in numbers if ir.is_array(self.view.operands[at]))

    @cached_property
    def _fixed(self) -> set[SSAValue]:
        parent = self.view.op.parent_op()
        return fixed_values(parent) if parent and parent.name == "func.func" else set()

    @property
    def reuses_fixed_b(self) -> bool:
        """Whether B is packed once, and many rows may read it."""
        is_reused = self.is_static(self.n) and self.all_rows > self.costs.few_rows
        return self.b is not None and self.is_bound(self.b) and not self.decoded and self.dot_terms == 1 and is_reused

    @property
    def is_store_bound(self) -> bool:
        """Whether its sums are so short, and its rows so long, that storing them takes most of the time."""
        if self.b is None or self.m is None or self.decoded or self.transposed or window_loops(self.view):
            return False
        is_plain = self.along(self.b) == self.n and not (self.is_bound(self.b) or self.is_converted(self.b))
        return is_plain and self.depth <= self.costs.stored_depth and self.size(self.n) >= 16 * self.lanes

    @property
    def transposes_b(self) -> bool:
        """Whether packing B is a plain copy that turns its rows into columns, in each call."""
        if self.a is None or self.b is None or self.decoded or window_loops(self.view) or self.is_bound(self.b):
            return False
        is_plain = self.dot_terms == 1 and not (self.is_converted(self.a) or self.is_converted(self.b))
        return is_plain and self.along(self.b) == self.k and min(self.size(self.k), self.size(self.n)) >= 4

    def is_converted(self, number: int) -> bool:
        return ir.element(self.view.operands[number]) != ir.element(self.view.outputs[0])

    @cached_property
    def instruction(self) -> Instruction | None:
        """The target's best for these factors. Only many rows repay laying out matrices or floats for one."""
        if self.decoded or window_loops(self.view) or self.b is None or self.size(self.k) < 4:
            return None
        kinds, has_rows = sorted(factor_kinds(self.view)), self.size(self.m) > self.costs.few_rows
        fitting = (each for each in self.target.dots if sorted((each.left, each.right)) == kinds)
        return next((each for each in fitting if has_rows or (each.side, each.total) == (1, "i32")), None)

    @property
    def dot_terms(self) -> int:
        """How many terms of a sum share a word for that instruction; 1 without one."""
        return self.instruction.word_terms if self.instruction else 1

    @property
    def side(self) -> int:
        """The rows and the columns of the matrix that it computes."""
        return self.instruction.side if self.instruction else 1
