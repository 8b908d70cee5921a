"""The plans that the scheduler can write for a group, each a few moves away from the one that its model picks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any

from gemmc.compiler.tools.search import Move
from gemmc.passes.schedule.cpu.memory import packings, packs_b
from gemmc.passes.schedule.cpu.model import choose_plan, plan_around
from gemmc.passes.schedule.cpu.plan import CpuPlan, Packing, Prefetch
from gemmc.passes.schedule.cpu.problem import Problem
from gemmc.passes.schedule.cpu.registers import Tile, best_tile, ranked_tiles
from gemmc.passes.schedule.sizes import ceil_div

_TILES = 24
"""How many of the model's best are tried."""


@dataclass(frozen=True)
class Choice:
    """What is decided in the model's place. It fills in the rest, and each None."""

    transposed: bool
    packs_b: bool
    tile: Tile
    fitted: bool = False
    """Whether the model is told the sizes that dynamic loops have on the inputs."""
    packs_a: bool | None = None
    blocks: tuple[tuple[int, int], ...] = ()
    swapped: bool = False
    """Whether the two innermost loops over tiles change places."""
    threaded: bool | None = None
    unroll: int | None = None
    prefetch: str | None = None
    """One of "none", "n" and "k"."""


@dataclass(frozen=True)
class _Fitted(Problem):
    trips: tuple[int, ...] = ()

    @property
    def sizes(self) -> list[int]:
        return [bound or max(1, trip) for bound, trip in zip(self.bounds, self.trips, strict=True)]


class _AsStatic(_Fitted):
    """For ranking tiles by how well they suit these very sizes."""

    def is_static(self, loop: int | None) -> bool:
        return True


class Space:
    def __init__(self, problem: Problem, trips: Sequence[int]) -> None:
        self._problem, self._trips = problem, tuple(trips)
        p = replace(problem, transposed=choose_plan(problem).along is not None)
        self.default = Choice(p.transposed, packs_b(p), best_tile(p, packs_b(p)))

    def _posed(self, choice: Choice, kind: type[_Fitted] = _Fitted) -> Problem:
        return kind(self._problem.group, self._problem.target, choice.transposed, choice.packs_b, self._trips)

    def plan(self, choice: Choice) -> CpuPlan:
        p = (
            self._posed(choice)
            if choice.fitted
            else replace(self._problem, transposed=choice.transposed, packs=choice.packs_b)
        )
        if choice.threaded is False:
            p = replace(p, target=replace(p.target, threads=1))
        plan = plan_around(p, choice.tile, _packed(p, choice))
        blocks, order = list(plan.blocks), plan.order
        for loop, size in choice.blocks:
            whole = p.is_static(loop) and size >= p.size(loop)
            blocks[loop] = 0 if whole else ceil_div(size, plan.tile[loop]) * plan.tile[loop]
        if choice.threaded and not any(blocks[loop] for loop in p.view.parallels) and p.view.parallels:
            loop = max(p.view.parallels, key=lambda loop: p.size(loop) / plan.tile[loop])
            blocks[loop] = ceil_div(p.size(loop), p.target.threads * plan.tile[loop]) * plan.tile[loop]
        return replace(
            plan,
            blocks=tuple(blocks),
            order=(*order[:-2], *order[-2:][::-1]) if choice.swapped else order,
            threaded=choice.threaded or plan.threaded,
            unroll=choice.unroll or plan.unroll,
            prefetch=_prefetch(p, choice, plan),
        )

    def moves(self, choice: Choice) -> Iterator[Move[Choice]]:
        def move(doubt: float, **changes: Any) -> Move[Choice]:
            return Move(replace(choice, **changes), tuple(changes.items()), doubt)

        def tiles(**changes: Any) -> list[Tile]:
            posed = self._posed(changed := replace(choice, **changes), _AsStatic)
            return ranked_tiles(posed, changed.packs_b)[:_TILES]

        p, plan, ranked = self._posed(choice), self.plan(choice), tiles()
        yield move(0, fitted=True)
        for rank, tile in enumerate(ranked):
            slower = tile.cycles / ranked[0].cycles - 1 if ranked[0].cycles else 0
            yield move(0.004 * rank + 0.3 * slower, tile=tile)
        if p.target.threads > 1:
            yield move(0.01, threaded=not plan.threaded)
        yield move(0.01, swapped=not choice.swapped)
        for loop in (loop for loop in (p.k, p.n, p.m, *p.batch) if loop is not None):
            now = min(plan.blocks[loop] or p.size(loop), p.size(loop))
            for doubt, factor in ((0.015, 1 / 2), (0.015, 2), (0.03, 1 / 4), (0.03, inf)):
                size = int(min(now * factor, p.size(loop)))
                if size != now and size >= plan.tile[loop] * (8 if loop == p.k else 1):
                    blocks = tuple(sorted((dict(choice.blocks) | {loop: size}).items()))
                    yield Move(replace(choice, blocks=blocks), (loop, factor), doubt)
        if p.k is not None:
            yield from (move(0.01 + 0.004 * count, unroll=count) for count in (1, 2, 4, 8))
        if p.b is None:
            return
        yield move(0, packs_b=not choice.packs_b, tile=tiles(packs_b=not choice.packs_b)[0])
        yield move(0.03, packs_a=not any(packing.operand == p.a for packing in plan.packed))
        yield from (move(0.025, prefetch=way) for way in ("none", "n", "k"))
        other = replace(p, transposed=not p.transposed)
        if other.b == p.a and p.is_static(p.m) and p.is_static(p.n):
            packs = packs_b(replace(other, packs=None))
            tile = tiles(transposed=other.transposed, packs_b=packs)[0]
            doubt = 0.02 + 0.05 * (tile.cycles / ranked[0].cycles - 1)
            yield Move(Choice(other.transposed, packs, tile), other.transposed, doubt)


def _packed(p: Problem, choice: Choice) -> tuple[Packing, ...]:
    packed = packings(p, choice.tile)
    if choice.packs_a is None or p.a is None:
        return packed
    interleaved = p.dot_terms > 1 and not choice.tile.along_k
    others = tuple(packing for packing in packed if packing.operand != p.a)
    return others + (Packing(p.a, 2, p.k if interleaved else None, interleaved),) * choice.packs_a


def _prefetch(p: Problem, choice: Choice, plan: CpuPlan) -> Prefetch | None:
    if choice.prefetch is None or p.b is None or choice.packs_b or choice.tile.along_k:
        return plan.prefetch
    ahead = {"n": {p.n: 2 * choice.tile.columns}, "k": {p.k: 16}}.get(choice.prefetch)
    return Prefetch(p.b, tuple(ahead.get(loop, 0) for loop in p.loops_of(p.b))) if ahead else None
