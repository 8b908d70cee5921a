"""Which plans to try next: a move from one that did well, which the model and the timings so far least doubt."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

_KEPT = 32
"""Steps are taken only from so many of the best."""
_REPEAT, _FAILURE = 0.03, 0.5
"""The doubt that a change earns by each try, and the share of the time that a failure counts as adding."""


class Move[Choice](NamedTuple):
    choice: Choice
    change: object
    """The same for the same change to another choice."""
    doubt: float
    """The share of the time that it is feared to add."""


class Space[Choice, Plan](Protocol):
    """The plans for one group."""

    default: Choice

    def plan(self, choice: Choice) -> Plan: ...
    def moves(self, choice: Choice) -> Iterator[Move[Choice]]: ...


@dataclass
class _Point[Choice]:
    choices: dict[int, Choice]
    ratio: float
    untried: list[tuple[int, Move[Choice]]]


class Search[Choice, Plan]:
    """Groups go by number. Call `propose`, then `record` unless the trial was cut short."""

    def __init__(self, spaces: Mapping[int, Space[Choice, Plan]], shares: Mapping[int, float]) -> None:
        """`shares` says how much of the work each group does, and so how soon its turn comes."""
        self._spaces, self._shares = spaces, shares
        self._points: list[_Point[Choice]] = []
        self._effects = defaultdict[tuple[int, object], list[float]](list)
        default = {group: space.default for group, space in spaces.items()}
        self._seen = {tuple(self._plans(default).values())}
        self._add(default, 1)

    def propose(self) -> dict[int, Plan] | None:
        """Plans that have not been tried; None if no move leads to any."""
        while open := [(point, *untried) for point in self._points for untried in point.untried]:
            self._last = point, group, move = min(open, key=lambda each: self._expected(*each))
            point.untried.remove((group, move))
            plans = self._plans(point.choices | {group: move.choice})
            if (key := tuple(plans.values())) not in self._seen:
                self._seen.add(key)
                return plans
        return None

    def record(self, ratio: float | None) -> None:
        """The time of the last proposal over that of the default; None if it failed."""
        point, group, move = self._last
        self._effects[group, move.change].append(_FAILURE if ratio is None else ratio / point.ratio - 1)
        if ratio is not None:
            self._add(point.choices | {group: move.choice}, ratio)

    def _expected(self, point: _Point[Choice], group: int, move: Move[Choice]) -> float:
        effects = self._effects[group, move.change]
        doubt = (move.doubt + _REPEAT * (1 + len(effects))) / max(0.1, self._shares[group])
        return point.ratio * (1 + doubt + (effects[-1] if effects else 0))

    def _plans(self, choices: Mapping[int, Choice]) -> dict[int, Plan]:
        return {group: self._spaces[group].plan(choice) for group, choice in choices.items()}

    def _add(self, choices: dict[int, Choice], ratio: float) -> None:
        steps = [(group, move) for group, choice in choices.items() for move in self._spaces[group].moves(choice)]
        points = (point for point in (*self._points, _Point(choices, ratio, steps)) if point.untried)
        self._points = sorted(points, key=lambda point: point.ratio)[:_KEPT]
