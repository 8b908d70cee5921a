"""`gemmc.tune`: tries plans for a while, and writes the module with the fastest as its schedule."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from math import inf, prod
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from time import monotonic
from timeit import timeit
from typing import NamedTuple

from gemmc import target as targets
from gemmc.compiler.module import Compilable, as_source, compile
from gemmc.compiler.tools.isolation import Crashed, isolated
from gemmc.compiler.tools.machine import work_of
from gemmc.compiler.tools.search import Search
from gemmc.compiler.tools.space import Space
from gemmc.compiler.tools.subject import Subject, WrongResult
from gemmc.dialects import to_text
from gemmc.dialects.core import ir
from gemmc.errors import Diagnostic, Error, collecting, report
from gemmc.passes.schedule.cpu import print_schedule
from gemmc.passes.schedule.cpu.model import choose_plan
from gemmc.passes.schedule.cpu.plan import CpuPlan
from gemmc.passes.schedule.cpu.problem import Problem
from gemmc.target import Target

PATIENCE = 10.0
"""The seconds after which a candidate counts as hung, besides those that its calls should take."""
_RUN, _RACE = 0.001, 0.05
"""The seconds of one timing, and of all those of a candidate."""
_FINALISTS, _LEAST_ROUNDS, _MARGIN = 4, 5, 0.98


@dataclass
class Tuning:
    text: str
    """The module, with the winner as its schedule."""
    speedup: float = 1
    """Over the automatic schedule. It is 1 if that won."""
    plans: list[CpuPlan] = field(default_factory=list)
    """One for each group of ops that ran, unless the automatic schedule won."""
    outcomes: Counter[str] = field(default_factory=Counter)
    """How many candidates were timed, were refused, were wrong, crashed and hung."""
    interrupted: bool = False


class _Candidate(NamedTuple):
    ratio: float
    """Of its time to the default's."""
    plans: Mapping[int, CpuPlan]


def tune(
    source: Compilable,
    inputs: Sequence[object] = (),
    function: str | None = None,
    threads: int | None = None,
    seconds: float = 30,
    progress: Callable[[int, float], object] = lambda tried, speedup: None,
) -> Tuning:
    """Inputs are as for `bench`. `progress` hears of the number of candidates so far and of the best speedup."""
    if not 0 < seconds < inf:
        raise Error(f"the time to tune must be a positive number of seconds, not {seconds}")
    end, target, source = monotonic() + seconds, targets.select(threads=threads), as_source(source)
    with source.quoted_in_errors(), TemporaryDirectory(prefix="gemmc-", ignore_cleanup_errors=True) as scratch:
        tuner = _Tuner(Subject(source, function, inputs, target.threads), target, scratch, seconds)
        try:
            tuner.explore(end, progress)
            tuner.confirm(end)
        except KeyboardInterrupt:
            tuner.result.interrupted = True
            tuner.confirm(monotonic() + tuner.reserve)
        return tuner.result


class _Tuner:
    def __init__(self, subject: Subject, target: Target, scratch: str, seconds: float) -> None:
        self.subject, self.target, self.scratch = subject, target, scratch
        self.default = subject.checked_call(subject.function)
        self.call_seconds = min(timeit(self.default, number=1) for _ in range(3))
        self.turn = min(seconds / 100, 0.25)
        self.reserve = (_FINALISTS + 3) * (self.turn + 0.1) + 12 * _LEAST_ROUNDS * self.call_seconds
        """The seconds that `confirm` needs."""
        self.candidates: list[_Candidate] = []
        self.problems: list[Problem] = []
        self.result = Tuning(self._scheduled({}, self._noted))
        self.search = self._search(self.problems)

    def _noted(self, problem: Problem) -> CpuPlan:
        self.problems.append(problem)
        return choose_plan(problem)

    def _scheduled(self, plans: Mapping[int, CpuPlan], others: Callable[[Problem], CpuPlan]) -> str:
        """The module's text with a schedule that has these plans, for groups by number."""
        module, numbers = self.subject.module.clone(), count()
        with collecting():
            print_schedule(module, self.target, lambda problem: plans.get(next(numbers)) or others(problem))
        return to_text(module)

    def _search(self, problems: Sequence[Problem]) -> Search:
        """Over the groups that run on the inputs, which leaves out the versions for other classes of size."""
        subject, trips = self.subject, {}
        if problems:
            *_, prepared = ir.ancestors(problems[0].view.op)
            sizes = work_of(prepared, subject.name, subject.inputs).sizes
            trips = {at: sizes[p.view.op] for at, p in enumerate(problems) if all(sizes.get(p.view.op, [0]))}
        if not trips:
            raise Error(
                f"@{subject.name} runs no linalg op that the automatic schedule plans, so there is nothing to tune; "
                "if it has a schedule of its own, remove that first"
            )
        total = sum(map(prod, trips.values()))
        spaces = {at: Space(problems[at], each) for at, each in trips.items()}
        return Search(spaces, {at: prod(each) / total for at, each in trips.items()})

    def explore(self, end: float, progress: Callable[[int, float], object]) -> None:
        while (left := end - self.reserve - (start := monotonic())) > 0 and (plans := self.search.propose()):
            ratio, outcome, patience = None, "timed", PATIENCE + 50 * self.call_seconds
            try:
                ratio = median(self._race(plans, _stand_in, _RACE, 2, start + min(left, patience)))
                self.candidates.append(_Candidate(ratio, plans))
                if len(plans) < len(self.problems) and len(self.candidates) == 1:
                    self.reserve += (monotonic() - start) * min(4, len(self.problems))  # To build the winner in full.
            except TimeoutError:
                if left < patience:
                    return
                outcome = "hung"
            except Exception as error:
                outcome = _failure(error, plans)
            self.search.record(ratio)
            self.result.outcomes[outcome] += 1
            progress(self.result.outcomes.total(), 1 / min([1, *(each.ratio for each in self.candidates)]))

    def confirm(self, end: float) -> None:
        """The best of many noisy timings flatters. So the best few race again, and the best of those once more."""
        ranked = sorted(self.candidates, key=lambda each: each.ratio)
        finalists = [each.plans for each in ranked[:_FINALISTS] if each.ratio < 1]

        def race(
            plans: Mapping[int, CpuPlan], others: Callable[[Problem], CpuPlan], turns: int, least: int
        ) -> list[float]:
            with suppress(TimeoutError, Crashed, Error):
                return self._race(plans, others, turns * self.turn, least, end)
            return [inf] * least

        if finalists:
            winner = min(finalists, key=lambda plans: median(race(plans, _stand_in, 1, 1)))
            if is_faster(ratios := race(winner, choose_plan, 3, _LEAST_ROUNDS)):
                self.result.text, self.result.speedup = self._scheduled(winner, choose_plan), 1 / median(ratios)
                self.result.plans = list(winner.values())

    def _race(
        self, plans: Mapping[int, CpuPlan], others: Callable[[Problem], CpuPlan], seconds: float, least: int, end: float
    ) -> list[float]:
        """Build and check a candidate in a child process, then time it and the default in turns."""

        def job() -> list[float]:
            with collecting():
                function = compile(self._scheduled(plans, others), threads=self.target.threads)[self.subject.name]
            self.subject.checked_call(function)
            # They share their arrays, as where those lie can change the time more than a plan does.
            call = partial(function, *self.default.args, **self.default.keywords)
            return _ratios(call, self.default, max(1, int(_RUN / self.call_seconds)), seconds, least)

        return isolated(job, end - monotonic(), self.scratch)


def _stand_in(problem: Problem) -> CpuPlan:
    """What compiles soonest, for a group that does not run."""
    loops = len(problem.view.loops)
    return CpuPlan((0,) * loops, (1,) * loops, problem.group.output_loops)


def _ratios(
    call: Callable[[], object], default: Callable[[], object], number: int, seconds: float, least: int
) -> list[float]:
    """Of their times, in at least so many rounds. Each goes first once in a round."""
    ratios, end = list[float](), monotonic() + seconds
    while len(ratios) < least or monotonic() < end:
        first, second, third, fourth = (timeit(each, number=number) for each in (call, default, default, call))
        ratios.append(min(first, fourth) / min(second, third))
    return ratios


def is_faster(ratios: Sequence[float]) -> bool:
    """By a margin in half of the rounds, and at all in three quarters."""
    return median(ratios) < _MARGIN and quantiles(ratios)[-1] < 1


def _failure(error: Exception, plans: Mapping[int, CpuPlan]) -> str:
    """The scheduler may refuse a plan. Any other failure is a bug, which the user should hear of."""
    if isinstance(error, Error) and not isinstance(error, WrongResult):
        return "refused"
    cause = error.message if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    report(Diagnostic("warning", f"a candidate was dropped for a bug in gemmc ({cause}): {list(plans.values())}"))
    return "wrong" if isinstance(error, Error) else "crashed"
