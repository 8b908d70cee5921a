"""Sizes as polynomials, in which products compare equal whatever the order of their factors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.ir import BlockArgument
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from gemmc.passes.analysis.index import Atom, Index, Number, Size, Term, product_of

_Powers = frozenset[tuple[Atom, int]]


@dataclass(frozen=True)
class Polynomial:
    terms: frozenset[tuple[_Powers, int]]
    """Each product of powers of atoms, with its coefficient."""

    @staticmethod
    def _sum(terms: Iterable[tuple[_Powers, int]]) -> Polynomial:
        total = Counter[_Powers]()
        for powers, factor in terms:
            total[powers] += factor
        return Polynomial(frozenset(term for term in total.items() if term[1]))

    @staticmethod
    def of(number: Number | Atom) -> Polynomial:
        form = Index.leaf(number)
        terms: list[tuple[_Powers, int]] = [(frozenset(), form.constant)]
        for atom, factor in form.terms.items():
            if isinstance(atom, Term) and atom.kind == Kind.Mul:
                product = Polynomial.of(atom.left) * Polynomial.of(atom.right)
                terms += ((powers, factor * each) for powers, each in product.terms)
            else:
                terms.append((frozenset([(atom, 1)]), factor))
        return Polynomial._sum(terms)

    @property
    def static(self) -> int | None:
        return None if any(powers for powers, _ in self.terms) else sum(factor for _, factor in self.terms)

    def index(self) -> Index:
        """Equal polynomials give equal forms."""
        total = Index(0)
        for powers, factor in sorted(self.terms, key=lambda term: in_order(term[0])):
            atoms = sorted(Counter(dict(powers)).elements(), key=_rank)
            total += product_of(map(Index.leaf, atoms)) * factor
        return total

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial._sum((*self.terms, *other.terms))

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + other * Polynomial.of(-1)

    def __mul__(self, other: Polynomial) -> Polynomial:
        return Polynomial._sum(
            (frozenset((Counter(dict(first)) + Counter(dict(second))).items()), left * right)
            for first, left in self.terms
            for second, right in other.terms
        )

    def divided(self, divisor: Polynomial) -> Polynomial | None:
        """The quotient, if it is plain to see that nothing remains."""
        if len(divisor.terms) != 1:
            return ONE if divisor.terms and self == divisor else None
        ((below, by),), terms = divisor.terms, []
        for powers, factor in self.terms:
            if factor % by or not Counter(dict(below)) <= Counter(dict(powers)):
                return None
            terms.append((frozenset((Counter(dict(powers)) - Counter(dict(below))).items()), factor // by))
        return Polynomial._sum(terms)


ONE = Polynomial.of(1)


def in_order(powers: Iterable[tuple[Atom, int]]) -> list[tuple[tuple[int, int], int]]:
    """A key to sort products by."""
    return sorted((_rank(atom), power) for atom, power in powers)


def _rank(atom: Atom) -> tuple[int, int]:
    """An order that is the same in each run, for the sizes of a function's arguments."""
    return (atom.array.index, atom.dim) if isinstance(atom, Size) and isinstance(atom.array, BlockArgument) else (-1, 0)
