"""Tunes for the current card, on arrays that stay there. It does not fork, as a child could not use CUDA."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from itertools import count
from math import prod
from time import monotonic

from gemmc.compiler.backends.cuda.build import card_architecture
from gemmc.compiler.module import Function, compile
from gemmc.compiler.tools.gpu_space import GpuSpace
from gemmc.compiler.tools.point import Point, Unknown
from gemmc.compiler.tools.search import Search
from gemmc.compiler.tools.subject import Subject
from gemmc.compiler.tools.tuning import Tuner, nothing_to_tune
from gemmc.dialects import to_text
from gemmc.dialects.core import ir
from gemmc.errors import Error, collecting
from gemmc.passes.analysis.sides import function_of
from gemmc.passes.schedule.gpu import print_gpu_schedule
from gemmc.passes.schedule.gpu.model import assumed_sizes, choose_plan
from gemmc.passes.schedule.gpu.plan import GpuPlan
from gemmc.passes.schedule.gpu.site import Site
from gemmc.runtime.arguments import laid_out
from gemmc.runtime.cuda.arrays import Strided
from gemmc.runtime.cuda.kernel import GpuKernel, upload

_QUEUED = 8
"""How many calls are timed together, so that each is launched while the one before it runs."""


class GpuTuner(Tuner[GpuPlan]):
    def __init__(self, subject: Subject, cleanup: ExitStack, seconds: float) -> None:
        kernel = subject.function.backend
        if not (isinstance(kernel, GpuKernel) and kernel.on_device):
            raise Error(
                f"@{subject.name} works on the host's memory, so copies would take most of the time that is tuned"
            )
        self.subject, self.arch = subject, card_architecture(None)
        subject.checked_call(subject.function)
        self.queue = cleanup.enter_context(kernel.device.queue())
        pairs = zip(subject.inputs, kernel.signature.arguments, strict=True)
        self.arguments = [upload(self.queue, laid_out(a, spec), cleanup) if spec.is_array else a for a, spec in pairs]
        self.default, sites = self._timed(subject.function, cleanup), list[Site]()

        def noted(site: Site, arch: str) -> GpuPlan:
            sites.append(site)
            return choose_plan(site, arch)

        self._scheduled(noted)
        own = {at: site for at, site in enumerate(sites) if self._runs(site)}
        if not own:
            raise nothing_to_tune(subject.name)
        sizes = {at: self._sizes(site) for at, site in own.items()}
        total = sum(map(prod, sizes.values()))
        spaces = {at: GpuSpace(site, self.arch, sizes[at]) for at, site in own.items()}
        search = Search(spaces, {at: prod(each) / total for at, each in sizes.items()})
        super().__init__(self._scheduled(None), search, self.default, seconds, len(own))

    def _runs(self, site: Site) -> bool:
        return ir.word(function_of(site.chain.anchor.op), "sym_name") == self.subject.name

    def _sizes(self, site: Site) -> list[int]:
        view = site.chain.anchor
        sizes = assumed_sizes(view)
        with suppress(Unknown):
            sizes = Point.entering(function_of(view.op), self.subject.inputs).extents(view.op)
        return [max(1, size) for size in sizes]

    def _scheduled(self, planner: Callable[[Site, str], GpuPlan] | None) -> str:
        with collecting():
            print_gpu_schedule(module := self.subject.module.clone(), self.arch, planner)
        return to_text(module)

    def scheduled(self, plans: Mapping[int, GpuPlan]) -> str:
        numbers = count()
        return self._scheduled(lambda site, arch: plans.get(next(numbers)) or choose_plan(site, arch))

    def race(self, plans: Mapping[int, GpuPlan], is_final: bool, seconds: float, least: int, end: float) -> list[float]:
        if monotonic() >= end:
            raise TimeoutError
        with collecting():
            function = compile(self.scheduled(plans), "cuda")[self.subject.name]
        self.subject.checked_call(function)
        with ExitStack() as cleanup:
            return self.ratios(self._timed(function, cleanup), self.default, seconds, least)

    def _timed(self, function: Function, cleanup: ExitStack) -> Callable[[], None]:
        """Some calls, and the wait for them. They write their results over those of a first one."""
        kernel, queue = function.backend, self.queue
        assert isinstance(kernel, GpuKernel)
        first = kernel.run(queue, self.arguments, [None] * len(kernel.signature.results), cleanup)
        offers = [result if isinstance(result, Strided) else None for result in first]
        frame = kernel.frame(kernel.with_held(queue, self.arguments), offers)

        def calls() -> None:
            for _ in range(_QUEUED):
                kernel.start(queue, (ctypes.c_char * len(frame)).from_buffer_copy(frame))
            queue.synchronize()

        return calls
