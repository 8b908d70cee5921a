"""Rounds the length of each loop of a call to a class. A kernel is planned for classes, and serves all their lengths.

A class ends where the best plan changes. More classes would give closer plans, but more kernels to wait for.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

from gemmc.compiler.front.product import Length
from gemmc.limits import FEW_SUMS, LINE_BYTES, LONG_SUM, SUM_BLOCK

_SHORT, _MIDDLE, _LONG = _CLASSES = (Length(12, 1, 24), Length(96, 25, 256), Length(2048, 257))
_SMALL_WORK, _SMALL = 1 << 15, Length(32)
"""In a product of fewer terms, each loop without a class of its own is planned for this length."""
_LEAST_WORK = 1 << 9
"""The call takes longer than a product of fewer terms, so no loop of that needs a class."""
_SKINNY, _TINY, _NARROW = 4, 8, 16
"""In others, a skinny loop has a kernel for its exact length. So have narrow rows, and the tiny matrices of a batch."""
_MOST_LINES = 5
"""A loop that registers run along has a kernel for each number of cache lines that one tile can span."""

_ONE_TILE = (Length(6, 5, 6), Length(8, 7, 8))
"""For rows so few that one tile takes them all, and B is read once."""
_HEIGHTS = (Length(40, 25, 56), Length(96, 57, 256))
"""For the rows, which repay packing B from about there on."""
_CROWDING_PITCH = 2048
"""Rows of B that lie a multiple of so many bytes apart evict each other, so that fewer rows repay packing it."""

_DEPTHS = (Length(48, 25, 80), Length(160, 81, 256))
"""From about here on, a few rows are best taken as dot products, and an A that lies along the rows is best packed."""
_SHORT_SUMS = (Length(8, 1, 11), Length(18, 12, 24))
"""Storing a product takes longer than the first of these sums, and less long than the second."""
_FEW_TERMS = Length(7, 1, _NARROW)
"""For the sums of a small product with skinny rows, which are too short to be taken as dot products."""
_LONG_SUMS = (Length(512, 257, SUM_BLOCK), Length(2048, SUM_BLOCK + 1, LONG_SUM), Length(2048, LONG_SUM + 1))
"""The code that adds in blocks is needed from the second on, and for dot products only in the last."""
_SHARED_SUM = Length(1 << 17)
"""A product of few long sums with so many terms is planned for threads to share each sum."""


class Loop(NamedTuple):
    size: int
    strides: tuple[int, ...]
    """The bytes of a step in each array, and 0 in one that lacks the loop."""


@dataclass(frozen=True)
class Nest:
    outer: Sequence[Loop]
    """The loops of the result. The last counts its columns, and the one before its rows."""
    inner: Sequence[Loop]
    """Those of the sum."""
    element_bytes: int
    is_dense: bool
    """Whether the arrays have no gaps and need no conversion, without which short rows cannot share a register."""

    def lengths(self) -> list[Length]:
        return [
            *map(self._any, self.outer[:-2]),
            *map(self._rows, self.outer[-2:-1]),
            *map(self._columns, self.outer[-1:]),
            *map(self._sum, self.inner),
        ]

    def _any(self, loop: Loop, middle: Sequence[Length] = (_MIDDLE,), long: Sequence[Length] = (_LONG,)) -> Length:
        if loop.size <= self._most_exact:
            return _exactly(loop.size)
        return _SMALL if self._is_small else _class_of(loop.size, (_SHORT, *middle, *long))

    def _columns(self, loop: Loop) -> Length:
        if loop.size <= (self._most_exact if self._is_small else _NARROW):
            return _exactly(loop.size)
        return self._in_lines(loop) or self._any(loop)

    def _rows(self, loop: Loop) -> Length:
        if loop.size > self._most_exact and self._may_run_down_columns and (lines := self._in_lines(loop)):
            return lines
        if self._most_exact < loop.size <= _ONE_TILE[-1].size and self._b is not None and not self._is_small:
            return _class_of(loop.size, _ONE_TILE)
        return self._any(loop) if self._is_b_crowded else self._any(loop, _HEIGHTS)

    def _sum(self, loop: Loop) -> Length:
        is_long = len(self.inner) == 1 and loop.size >= LONG_SUM
        if is_long and _count(self.outer) <= FEW_SUMS and self._work >= _SHARED_SUM.size:
            return _SHARED_SUM
        if len(self.outer) < 2 or loop.size <= self._most_exact:
            return self._any(loop, long=_LONG_SUMS if self.outer else (_LONG,))
        return self._sum_of_small_matrix(loop) if self._is_small else self._sum_of_matrix(loop)

    def _sum_of_small_matrix(self, loop: Loop) -> Length:
        if self.outer[-1].size <= self._most_exact and loop.size <= _NARROW:
            return _FEW_TERMS
        return _DEPTHS[-1] if loop.size >= _DEPTHS[-1].least else _SMALL

    def _sum_of_matrix(self, loop: Loop) -> Length:
        has_few_rows = _SKINNY < self.outer[-2].size < _MIDDLE.least
        middle = _DEPTHS if has_few_rows or self._is_a_transposed else (_MIDDLE,)
        return _class_of(loop.size, (*_SHORT_SUMS, *middle, *_LONG_SUMS))

    def _in_lines(self, loop: Loop) -> Length | None:
        line = LINE_BYTES // max(4, self.element_bytes)
        most = -(-loop.size // line) * line
        return Length(most, most - line + 1, most) if most <= _MOST_LINES * line else None

    @property
    def _work(self) -> int:
        return _count(self.outer) * _count(self.inner)

    @cached_property
    def _is_small(self) -> bool:
        has_long_sums = len(self.outer) > 1 and _count(self.inner) >= _LONG.least
        return self._work < _SMALL_WORK and not has_long_sums

    @cached_property
    def _most_exact(self) -> int:
        first, *others = [loop.size for loop in (*self.outer, *self.inner)]
        is_batch_of_tiny = bool(others) and max(others) <= _TINY < first
        if is_batch_of_tiny and (len(others) > 1 or (self.is_dense and self._work >= _LEAST_WORK)):
            return _TINY
        return _SKINNY if self._work >= _LEAST_WORK else 0

    @property
    def _may_run_down_columns(self) -> bool:
        """Whether registers may: A lies along the rows, and B is narrow or lies along the sum."""
        if self._b is None or len(self.inner) != 1 or not self._is_a_transposed:
            return False
        is_narrow = self.outer[-1].size <= _NARROW and not self._is_small
        return is_narrow or self.inner[0].strides[self._b] == self.element_bytes

    @property
    def _is_a_transposed(self) -> bool:
        rows, b = self.outer[-2], self._b
        return b is not None and rows.strides[1 - b] == self.element_bytes and not rows.strides[b]

    @property
    def _is_b_crowded(self) -> bool:
        pitch = self.inner[-1].strides[self._b] if self.inner and self._b is not None else 0
        return pitch != 0 and pitch % _CROWDING_PITCH == 0

    @property
    def _b(self) -> int | None:
        """Which of two factors alone has the columns."""
        has_columns = [stride != 0 for stride in self.outer[-1].strides[:2]]
        return has_columns.index(True) if sorted(has_columns) == [False, True] else None


def expected_size(size: int) -> int:
    """What a kernel that takes any length is planned for."""
    return 1 if size <= 1 else _SKINNY if size <= _SKINNY else _class_of(size, _CLASSES).size


def _count(loops: Sequence[Loop]) -> int:
    return prod(loop.size for loop in loops)


def _exactly(size: int) -> Length:
    return Length(size, size, size)


def _class_of(size: int, classes: Sequence[Length]) -> Length:
    return next(each for each in classes if size <= (each.most or size))
