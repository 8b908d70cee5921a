"""Proves facts about indices from the ranges of loops and the arguments of min and max.

It reasons about whole numbers: a fact holds where its values are defined. passes/lowering/wrapping.py hides from it the
arithmetic that may overflow.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from math import gcd, inf

from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.views import Loop
from gemmc.limits import MAX_SIZE
from gemmc.passes.analysis.index import Atom, Index, Number, Size, Term, map_results

_STEPS = 200
"""How many eliminations one question may take before the answer is "unknown". A tiled nest needs under 64."""
_ENUMERATED = 4096
_DERIVED = 100
"""How many atoms one question may look into, which keeps the recursion shallow on a long chain."""
_EXTREMES = {"affine.min": -1, "arith.minsi": -1, "affine.max": 1, "arith.maxsi": 1}


@dataclass(frozen=True)
class Range:
    """The values of one induction variable."""

    loop: Operation
    variable: SSAValue
    lower: ir.Mixed
    upper: ir.Mixed
    step: ir.Mixed

    @staticmethod
    def all(op: Operation) -> list[Range]:
        loop = Loop.of(op)
        return [Range(op, *row) for row in zip(loop.variables, loop.lowers, loop.uppers, loop.steps, strict=True)]

    @staticmethod
    def of(atom: Atom) -> Range | None:
        op = atom.block.parent_op() if isinstance(atom, BlockArgument) and atom.type == ir.INDEX else None
        ranges = Range.all(op) if op and ir.is_a(op, Trait.COUNTED_LOOP) else []
        return next((found for found in ranges if found.variable is atom), None)

    @property
    def span(self) -> Index:
        return Index.of(self.upper) - Index.of(self.lower)

    @property
    def trips(self) -> Index:
        """How often it runs; below zero if its bounds are reversed."""
        return self.span.ceildiv(Index.of(self.step))

    @property
    def always_runs(self) -> bool:
        return at_most(1, self.span)


def lowest(value: Number) -> int | None:
    found = _Prover().lowest(Index.of(value))
    return None if found == -inf else int(found)


def highest(value: Number) -> int | None:
    return None if (found := lowest(-Index.leaf(value))) is None else -found


def at_most(small: Number, large: Number) -> bool:
    if isinstance(small, int) and isinstance(large, int):
        return small <= large
    return _Prover().lowest(Index.of(large) - Index.of(small), 0) >= 0


def equal(first: Number, second: Number) -> bool:
    return first == second or (at_most(first, second) and at_most(second, first))


def all_equal(first: Sequence[Number], second: Sequence[Number]) -> bool:
    return len(first) == len(second) and all(map(equal, first, second))


def divides(factor: int, value: Number) -> bool:
    return _Prover().divisor(Index.of(value)) % factor == 0


def is_moderate(value: Number) -> bool:
    """Whether it is bounded, or computed from nothing but sizes of arrays and constants."""
    prover, form = _Prover(), Index.of(value)
    atoms = set(form.terms).union(*map(prover.below, form.terms))
    is_from_sizes = all(isinstance(atom, Size) or prover.below(atom) for atom in atoms)
    return (is_from_sizes and form.constant <= MAX_SIZE) or at_most(value, MAX_SIZE)


def possible(value: Number) -> set[int] | None:
    """Every value that it takes, if that depends on nothing but a few iterations of static loops."""
    return _Prover().possible(Index.of(value))


@dataclass(frozen=True)
class _Facts:
    """`scale` times the atom is at least each of `lowers` and at most each of `uppers`.

    With a `side`, it is the least of the uppers (-1) or the greatest of the lowers (1).
    """

    lowers: Sequence[Index] = ()
    uppers: Sequence[Index] = ()
    side: int = 0
    scale: int = 1
    divisor: int = 1
    parts: Sequence[Index] = ()
    """What else it is computed from."""


_Memory = tuple[dict[Atom, _Facts], dict[Atom, set[Atom]], dict[tuple[Index, float], float]]
_memory: ContextVar[_Memory | None] = ContextVar("memory", default=None)


@contextmanager
def remembering() -> Iterator[None]:
    """Share what is found out about each value between questions. Meanwhile no value may change its meaning."""
    token = _memory.set(({}, {}, {}))
    try:
        yield
    finally:
        _memory.reset(token)


class _Prover:
    """Eliminates atoms one by one, those that are made from others first."""

    def __init__(self) -> None:
        self.steps, self.derivations = _STEPS, _DERIVED
        self.known, self.sources, self.answers = _memory.get() or ({}, {}, {})

    def lowest(self, form: Index, enough: float = inf) -> float:
        """A lower bound. Given `enough`, all that matters is whether it reaches that."""
        if not form.terms:
            return form.constant
        if (found := self.answers.get((form, enough))) is None:
            self.steps -= 1
            found = self._eliminate(form, enough) if self.steps >= 0 else -inf
            if self.steps >= 0:
                self.answers[form, enough] = found
        return found

    def _eliminate(self, form: Index, enough: float) -> float:
        hidden: set[Atom] = set().union(*map(self.below, form.terms))
        free = [atom for atom in form.terms if atom not in hidden]
        # Splitting on the arguments of a min or max loses nothing, so it goes first.
        atom = max(free, key=lambda atom: (self.facts(atom).side * form.terms[atom] < 0, len(self.below(atom))))
        facts, factor = self.facts(atom), form.terms[atom]
        others = {other: n * facts.scale for other, n in form.terms.items() if other is not atom}
        rest = Index(form.constant * facts.scale, others)

        def bounds(choices: Sequence[Index]) -> Iterator[float]:
            scaled = (enough - 1) * facts.scale + 1
            return (self.lowest(rest + choice * factor, scaled) for choice in choices)

        if facts.side * factor < 0:
            worst = inf
            for found in bounds(facts.lowers or facts.uppers):
                if found == -inf or found < enough < inf:
                    return -inf
                worst = min(worst, found)
            return worst
        best = -inf
        for found in bounds(facts.lowers if factor > 0 else facts.uppers):
            best = max(best, found if found == -inf else -(-found // facts.scale))
            if best >= enough:
                break
        return best

    def divisor(self, form: Index) -> int:
        return gcd(form.constant, *(factor * self.facts(atom).divisor for atom, factor in form.terms.items()))

    def below(self, atom: Atom) -> set[Atom]:
        if atom not in self.sources:
            facts = self.facts(atom)
            direct = {inner for form in (*facts.lowers, *facts.uppers, *facts.parts) for inner in form.terms}
            self.sources[atom] = direct.union(*map(self.below, direct))
        return self.sources[atom]

    def facts(self, atom: Atom) -> _Facts:
        if atom not in self.known:
            self.known[atom] = _Facts()
            self.derivations -= 1
            if self.derivations > 0:
                self.known[atom] = self._derive(atom)
                if len(self.below(atom)) > _DERIVED:
                    self.known[atom], self.sources[atom] = _Facts(), set()
        return self.known[atom]

    def _derive(self, atom: Atom) -> _Facts:
        if isinstance(atom, Size):
            return _Facts([Index(0)])
        if isinstance(atom, Term):
            return self._term(atom)
        if loop := Range.of(atom):
            lower, step, span = Index.of(loop.lower), Index.of(loop.step), loop.span
            last = [lower + span - (gcd(self.divisor(step), self.divisor(span)) or 1)]
            if step.static and step.static > 1 and (span.static is not None or self.divisor(span) % step.static):
                last.append(lower + (span - 1) // step * step)
            return _Facts([lower], last, divisor=gcd(self.divisor(lower), self.divisor(step)), parts=[step])
        if isinstance(atom, BlockArgument) and (owner := atom.block.parent_op()) and owner.name == "gpu.launch":
            return _Facts([Index(0)])  # An id or a size.
        if atom.type == ir.INDEX and (op := ir.definer(atom, *_EXTREMES)):
            choices = [Index.of(operand) for operand in op.operands]
            choices = map_results(op, choices) if ir.is_a(op, "affine") else choices
            side, divisor = _EXTREMES[op.name], gcd(*map(self.divisor, choices))
            return _Facts(choices if side > 0 else (), choices if side < 0 else (), side, divisor=divisor)
        return _Facts()

    def _term(self, term: Term) -> _Facts:
        kind, left, right = term
        low, high = self.lowest(left), -self.lowest(-left)
        if kind == Kind.FloorDiv and (scale := right.static) and scale > 0:
            lowers, uppers = ([Index(int(n) // scale * scale)] if abs(n) < inf else [] for n in (low, high))
            return _Facts([left - scale + gcd(scale, self.divisor(left)), *lowers], [left, *uppers], scale=scale)
        if kind == Kind.FloorDiv:
            return _Facts([Index(0)], [left], parts=[right]) if low >= 0 else _Facts(parts=[left, right])
        right_high = -self.lowest(-right)
        if min(low, self.lowest(right)) < 0:
            return _Facts(parts=[left, right])
        uppers = [form * int(most) for form, most in ((left, right_high), (right, high)) if most < inf]
        return _Facts([Index(0)], uppers, divisor=self.divisor(left) * self.divisor(right), parts=[left, right])

    def possible(self, form: Index) -> set[int] | None:
        atoms = set(form.terms).union(*map(self.below, form.terms))
        points: list[dict[Atom, int]] = [{}]

        def at(point: dict[Atom, int], form: Index) -> int:
            return form.constant + sum(point[atom] * factor for atom, factor in form.terms.items())

        for atom in sorted(atoms, key=lambda atom: len(self.below(atom))):
            facts = self.facts(atom)
            if facts.parts and (loop := Range.of(atom)):
                limits = [Index.of(limit) for limit in (loop.lower, loop.upper, loop.step)]
                if any(at(point, limits[2]) <= 0 for point in points):
                    return None
                ranges = [range(*(at(point, limit) for limit in limits)) for point in points]
                if sum(len(numbers[: _ENUMERATED + 1]) for numbers in ranges) > _ENUMERATED:
                    return None
                points = [{**point, atom: n} for point, numbers in zip(points, ranges, strict=True) for n in numbers]
            elif facts.side:
                extreme = max if facts.side > 0 else min
                for point in points:
                    point[atom] = extreme(at(point, choice) for choice in facts.lowers or facts.uppers)
            elif isinstance(atom, Term) and facts.scale > 1:
                for point in points:
                    point[atom] = at(point, atom.left) // facts.scale
            else:
                return None
        return {at(point, form) for point in points}
