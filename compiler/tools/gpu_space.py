"""The plans that can be written for a kernel, each a few moves away from the one that the model picks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from gemmc.compiler.tools.search import Move
from gemmc.passes.schedule.gpu.layout import plan_refusal
from gemmc.passes.schedule.gpu.model import choose_plan, ranked_plans, with_full_ring
from gemmc.passes.schedule.gpu.plan import GpuPlan
from gemmc.passes.schedule.gpu.site import Site
from gemmc.target import GPUS

_RANKED = 12
"""How many of the model's best are tried."""


class GpuSpace:
    def __init__(self, site: Site, arch: str, sizes: Sequence[int]) -> None:
        self._site, self._gpu, self.default = site, GPUS[arch], choose_plan(site, arch)
        self._ranked = list(islice(ranked_plans(site, self._gpu, sizes), _RANKED))

    def plan(self, choice: GpuPlan) -> GpuPlan:
        return choice

    def moves(self, choice: GpuPlan) -> Iterator[Move[GpuPlan]]:
        for rank, plan in enumerate(self._ranked):
            yield Move(plan, plan, 0.01 * rank)
        for doubt, changes in self._changes(choice):
            plan = replace(choice, **changes)
            if plan.kind == "wgmma" and "stages" not in changes:
                plan = with_full_ring(plan)
            if not plan_refusal(self._site.chain, plan, self._gpu):
                yield Move(plan, tuple(changes.items()), doubt)

    def _changes(self, plan: GpuPlan) -> Iterator[tuple[float, dict[str, Any]]]:
        if plan.kind == "threads" or plan.spread:
            yield from ((0.02, {"lanes": lanes}) for lanes in (plan.lanes // 2, plan.lanes * 2))
        if plan.spread:
            yield from ((0.02, {"spread": spread}) for spread in (plan.spread // 2, plan.spread * 2))
        if plan.kind == "threads":
            return
        yield from ((0.03, {"band": band}) for band in (plan.band // 2, plan.band * 2))
        if self._gpu.has_async_copies:
            yield from ((0.02, {"stages": stages}) for stages in (plan.stages - 1, plan.stages + 1))
        if plan.kind == "wgmma":
            yield from ((0.01, {"cluster": cluster}) for cluster in ((1, 1), (2, 1), (1, 2)))
            yield from ((0.02, {"tile": (plan.tile[0] + rows, plan.tile[1])}) for rows in (-32, -16, 16, 32))
            yield 0.02, {"teams": 3 - plan.teams}
