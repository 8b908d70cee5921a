"""How plans are tried against the default and a winner is confirmed, on any target."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from statistics import median, quantiles
from time import monotonic
from timeit import timeit
from typing import Any, NamedTuple

from gemmc.compiler.tools.isolation import Crashed
from gemmc.compiler.tools.search import Search
from gemmc.compiler.tools.subject import WrongResult
from gemmc.errors import Diagnostic, Error, report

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
    plans: list[Any] = field(default_factory=list)
    """One for each group of ops that ran, unless the automatic schedule won."""
    outcomes: Counter[str] = field(default_factory=Counter)
    """How many candidates were timed, were refused, were wrong, crashed and hung."""
    interrupted: bool = False


class _Candidate[Plan](NamedTuple):
    ratio: float
    """Of its time to the default's."""
    plans: Mapping[int, Plan]


class Tuner[Plan](ABC):
    """Groups of ops go by number."""

    def __init__(
        self, text: str, search: Search[Any, Plan], default: Callable[[], object], seconds: float, groups: int
    ) -> None:
        """`text` and `default` are the module with the automatic schedule, and a call of it."""
        self.result, self.search, self.groups = Tuning(text), search, groups
        self.call_seconds = min(timeit(default, number=1) for _ in range(3))
        self.turn = min(seconds / 100, 0.25)
        self.reserve = (_FINALISTS + 3) * (self.turn + 0.1) + 12 * _LEAST_ROUNDS * self.call_seconds
        """The seconds that `confirm` needs."""
        self.candidates: list[_Candidate[Plan]] = []

    @abstractmethod
    def scheduled(self, plans: Mapping[int, Plan]) -> str:
        """The module's text with a schedule that has these plans."""

    @abstractmethod
    def race(self, plans: Mapping[int, Plan], is_final: bool, seconds: float, least: int, end: float) -> list[float]:
        """Build and check a candidate, and give its `ratios`. Only a final one needs all its versions."""

    def ratios(
        self, call: Callable[[], object], default: Callable[[], object], seconds: float, least: int
    ) -> list[float]:
        """Of their times, in at least so many rounds. Each goes first once in a round."""
        ratios, end, number = list[float](), monotonic() + seconds, max(1, int(_RUN / self.call_seconds))
        while len(ratios) < least or monotonic() < end:
            first, second, third, fourth = (timeit(each, number=number) for each in (call, default, default, call))
            ratios.append(min(first, fourth) / min(second, third))
        return ratios

    def run(self, end: float, progress: Callable[[int, float], object]) -> Tuning:
        try:
            self.explore(end, progress)
            self.confirm(end)
        except KeyboardInterrupt:
            self.result.interrupted = True
            self.confirm(monotonic() + self.reserve)
        return self.result

    def explore(self, end: float, progress: Callable[[int, float], object]) -> None:
        while (left := end - self.reserve - (start := monotonic())) > 0 and (plans := self.search.propose()):
            ratio, outcome, patience = None, "timed", PATIENCE + 50 * self.call_seconds
            try:
                ratio = median(self.race(plans, False, _RACE, 2, start + min(left, patience)))
                self.candidates.append(_Candidate(ratio, plans))
                if len(plans) < self.groups and len(self.candidates) == 1:
                    self.reserve += (monotonic() - start) * min(4, self.groups)  # To build the winner in full.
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

        def race(plans: Mapping[int, Plan], is_final: bool, turns: int, least: int) -> list[float]:
            with suppress(TimeoutError, Crashed, Error):
                return self.race(plans, is_final, turns * self.turn, least, end)
            return [inf] * least

        if finalists:
            winner = min(finalists, key=lambda plans: median(race(plans, False, 1, 1)))
            if is_faster(ratios := race(winner, True, 3, _LEAST_ROUNDS)):
                self.result.text, self.result.speedup = self.scheduled(winner), 1 / median(ratios)
                self.result.plans = list(winner.values())


def nothing_to_tune(name: str) -> Error:
    return Error(
        f"@{name} runs no linalg op that the automatic schedule plans, so there is nothing to tune; "
        "if it has a schedule of its own, remove that first"
    )


def is_faster(ratios: Sequence[float]) -> bool:
    """By a margin in half of the rounds, and at all in three quarters."""
    return median(ratios) < _MARGIN and quantiles(ratios)[-1] < 1


def _failure(error: Exception, plans: Mapping[int, object]) -> str:
    """The scheduler may refuse a plan. Any other failure is a bug, which the user should hear of."""
    if isinstance(error, Error) and not isinstance(error, WrongResult):
        return "refused"
    cause = error.message if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    report(Diagnostic("warning", f"a candidate was dropped for a bug in gemmc ({cause}): {list(plans.values())}"))
    return "wrong" if isinstance(error, Error) else "crashed"
