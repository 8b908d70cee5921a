"""Tunes for the CPU. Each candidate is built, checked and timed in a process of its own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count
from math import prod
from time import monotonic

from gemmc.compiler.module import compile
from gemmc.compiler.tools.isolation import isolated
from gemmc.compiler.tools.machine import work_of
from gemmc.compiler.tools.search import Search
from gemmc.compiler.tools.space import Choice, Space
from gemmc.compiler.tools.subject import Subject
from gemmc.compiler.tools.tuning import Tuner, nothing_to_tune
from gemmc.dialects import to_text
from gemmc.dialects.core import ir
from gemmc.errors import collecting
from gemmc.passes.schedule.cpu import print_schedule
from gemmc.passes.schedule.cpu.model import choose_plan
from gemmc.passes.schedule.cpu.plan import CpuPlan
from gemmc.passes.schedule.cpu.problem import Problem
from gemmc.target import Target


class CpuTuner(Tuner[CpuPlan]):
    def __init__(self, subject: Subject, target: Target, scratch: str, seconds: float) -> None:
        self.subject, self.target, self.scratch = subject, target, scratch
        self.default = subject.checked_call(subject.function)
        problems: list[Problem] = []

        def noted(problem: Problem) -> CpuPlan:
            problems.append(problem)
            return choose_plan(problem)

        text = self._scheduled({}, noted)
        super().__init__(text, self._search(problems), self.default, seconds, len(problems))

    def scheduled(self, plans: Mapping[int, CpuPlan]) -> str:
        return self._scheduled(plans, choose_plan)

    def _scheduled(self, plans: Mapping[int, CpuPlan], others: Callable[[Problem], CpuPlan]) -> str:
        """The module's text with a schedule that has these plans, for groups by number."""
        module, numbers = self.subject.module.clone(), count()
        with collecting():
            print_schedule(module, self.target, lambda problem: plans.get(next(numbers)) or others(problem))
        return to_text(module)

    def _search(self, problems: Sequence[Problem]) -> Search[Choice, CpuPlan]:
        """Over the groups that run on the inputs, which leaves out the versions for other classes of size."""
        subject, trips = self.subject, {}
        if problems:
            *_, prepared = ir.ancestors(problems[0].view.op)
            sizes = work_of(prepared, subject.name, subject.inputs).sizes
            trips = {at: sizes[p.view.op] for at, p in enumerate(problems) if all(sizes.get(p.view.op, [0]))}
        if not trips:
            raise nothing_to_tune(subject.name)
        total = sum(map(prod, trips.values()))
        spaces = {at: Space(problems[at], each) for at, each in trips.items()}
        return Search(spaces, {at: prod(each) / total for at, each in trips.items()})

    def race(self, plans: Mapping[int, CpuPlan], is_final: bool, seconds: float, least: int, end: float) -> list[float]:
        def job() -> list[float]:
            with collecting():
                function = compile(
                    self._scheduled(plans, choose_plan if is_final else _stand_in), threads=self.target.threads
                )[self.subject.name]
            self.subject.checked_call(function)
            # They share their arrays, as where those lie can change the time more than a plan does.
            call = partial(function, *self.default.args, **self.default.keywords)
            return self.ratios(call, self.default, seconds, least)

        return isolated(job, end - monotonic(), self.scratch)


def _stand_in(problem: Problem) -> CpuPlan:
    """What compiles soonest, for a group that does not run."""
    loops = len(problem.view.loops)
    return CpuPlan((0,) * loops, (1,) * loops, problem.group.output_loops)
