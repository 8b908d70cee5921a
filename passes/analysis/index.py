"""Index values and array sizes as linear forms, so that two of them can be compared."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import islice
from typing import NamedTuple

from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineDimExpr, AffineExpr, AffineSymExpr
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.record import Aliasing, Trait
from gemmc.dialects.core.views import Slice
from gemmc.passes.analysis.flow import versions

MAY_WRAP = "gemmc.may_wrap"
"""Marks arithmetic on indices that may overflow. Its result stays an atom."""
_LOOK_THROUGH = 64
"""How many ops one reading may open. What lies beyond stays an atom."""
_VERSIONS = 128
"""How far a size is traced back through the updates of a tensor."""
_LARGEST = 256
"""A value whose form has more atoms stays an atom too. Each `mod` in a chain would double their number."""


class Size(NamedTuple):
    array: SSAValue
    dim: int


class Term(NamedTuple):
    """A product or a floor division that is not linear."""

    kind: Kind
    left: Index
    right: Index


Atom = SSAValue | Size | Term


class Index:
    """`constant` plus each atom times its coefficient. Equal forms have equal values."""

    __slots__ = ("_hash", "constant", "terms")

    def __init__(self, constant: int = 0, terms: Mapping[Atom, int] | None = None) -> None:
        self.constant = constant
        self.terms = {atom: factor for atom, factor in terms.items() if factor} if terms else {}
        self._hash: int | None = None

    @staticmethod
    def leaf(value: Number | Atom) -> Index:
        """The value as it stands, so that code built from the form reuses it."""
        if isinstance(value, Index):
            return value
        if isinstance(value, int):
            return Index(value)
        number = ir.constant_int(value) if type(value) is OpResult else None
        return Index(0, {value: 1}) if number is None else Index(number)

    @staticmethod
    def of(value: Number) -> Index:
        """The value in terms of what it was computed from."""
        return _Reader().number(value)

    @staticmethod
    def size(array: SSAValue, dim: int) -> Index:
        return _Reader().size(array, dim)

    @staticmethod
    def sizes(array: SSAValue) -> list[Index]:
        return [Index.size(array, dim) for dim in range(ir.rank(array))]

    @staticmethod
    def affine(expr: AffineExpr, dims: Sequence[Index], symbols: Sequence[Index] = ()) -> Index:
        if isinstance(expr, AffineDimExpr | AffineSymExpr):
            return (dims if isinstance(expr, AffineDimExpr) else symbols)[expr.position]
        if isinstance(expr, AffineConstantExpr):
            return Index(expr.value)
        assert isinstance(expr, AffineBinaryOpExpr)
        return OPERATORS[expr.kind](Index.affine(expr.lhs, dims, symbols), Index.affine(expr.rhs, dims, symbols))

    @property
    def static(self) -> int | None:
        return None if self.terms else self.constant

    @property
    def atom(self) -> Atom | None:
        """The one atom that this is, if it is no more."""
        return next(iter(self.terms)) if not self.constant and list(self.terms.values()) == [1] else None

    def exceeds(self, atoms: int) -> bool:
        """Whether it has more atoms than that when it is written out."""
        pending = [self]
        while pending and atoms >= 0:
            terms = pending.pop().terms
            atoms -= len(terms)
            pending += (side for atom in terms if isinstance(atom, Term) for side in (atom.left, atom.right))
        return atoms < 0

    def leaves(self) -> Iterator[SSAValue | Size]:
        for atom in self.terms:
            if isinstance(atom, Term):
                yield from atom.left.leaves()
                yield from atom.right.leaves()
            else:
                yield atom

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Index) and (self.constant, self.terms) == (other.constant, other.terms)

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self.constant, frozenset(self.terms.items())))
        return self._hash

    def __add__(self, value: Number) -> Index:
        other = Index.leaf(value)
        if not other.terms:
            return Index(self.constant + other.constant, self.terms) if other.constant else self
        sums = {atom: self.terms.get(atom, 0) + factor for atom, factor in other.terms.items()}
        return Index(self.constant + other.constant, self.terms | sums)

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, value: Number) -> Index:
        return self + -Index.leaf(value)

    def __mul__(self, value: Number) -> Index:
        other = Index.leaf(value)
        if other.constant == 1 and not other.terms:
            return self
        if other.terms:
            return Index.leaf(Term(Kind.Mul, self, other)) if self.terms else other * self
        return Index(self.constant * other.constant, {atom: n * other.constant for atom, n in self.terms.items()})

    def __floordiv__(self, value: Number) -> Index:
        other = Index.leaf(value)
        if other.terms or (divisor := other.constant) <= 0:
            return Index.leaf(Term(Kind.FloorDiv, self, other))
        whole = Index(0, {atom: n // divisor for atom, n in self.terms.items() if n % divisor == 0})
        rest = self - whole * divisor
        return whole + (Index.leaf(Term(Kind.FloorDiv, rest, other)) if rest.terms else rest.constant // divisor)

    def __mod__(self, value: Number) -> Index:
        return self - self // value * value

    def ceildiv(self, value: Number) -> Index:
        return (self + value - 1) // value


Number = int | SSAValue | Index
OPERATORS = {
    Kind.Add: Index.__add__,
    Kind.Mul: Index.__mul__,
    Kind.FloorDiv: Index.__floordiv__,
    Kind.CeilDiv: Index.ceildiv,
    Kind.Mod: Index.__mod__,
}
_ARITH = {"arith.addi": Index.__add__, "arith.subi": Index.__sub__, "arith.muli": Index.__mul__}


def product_of(factors: Iterable[Number]) -> Index:
    return reduce(Index.__mul__, factors, Index(1))


def map_results(op: Operation, operands: Sequence[Index]) -> list[Index]:
    """What the map of an affine op gives for these operands."""
    map = ir.affine_map(op)
    return [Index.affine(expr, operands[: map.num_dims], operands[map.num_dims :]) for expr in map.results]


class _Reader:
    def __init__(self) -> None:
        self.budget = _LOOK_THROUGH

    def number(self, value: Number) -> Index:
        if not isinstance(value, (int, Index)):
            return self._value(value)
        form = Index.leaf(value)
        return sum((self._atom(atom) * factor for atom, factor in form.terms.items()), Index(form.constant))

    def _atom(self, atom: Atom) -> Index:
        if isinstance(atom, Term):
            return OPERATORS[atom.kind](self.number(atom.left), self.number(atom.right))
        return self.size(*atom) if isinstance(atom, Size) else self._value(atom)

    def _value(self, value: SSAValue) -> Index:
        op = ir.definer(value, "affine.apply", Trait.SIZE, *_ARITH)
        if op is None or self.budget <= 0 or value.type != ir.INDEX or MAY_WRAP in op.attributes:
            return Index.leaf(value)
        self.budget -= 1
        if op.name == "affine.apply" or op.name in _ARITH:
            operands = [self._value(operand) for operand in op.operands]
            form = _ARITH[op.name](*operands) if op.name in _ARITH else map_results(op, operands)[0]
            return Index.leaf(value) if form.exceeds(_LARGEST) else form
        array, dim = op.operands[0], ir.constant_int(op.operands[1])
        return self.size(array, dim) if dim is not None and 0 <= dim < ir.rank(array) else Index.leaf(value)

    def size(self, array: SSAValue, dim: int) -> Index:
        for version in islice(versions(array), _VERSIONS):
            array = version
            if (static := ir.shape(array)[dim]) != ir.DYNAMIC:
                return Index(static)
        op = ir.definer(array)
        if op is None or self.budget <= 0:
            return Index.leaf(Size(array, dim))
        self.budget -= 1
        kind = op.name.partition(".")[2]
        if ir.is_a(op, Trait.EXTRACTS_SLICE):
            view = Slice.of(op)
            return self.number(view.sizes[view.kept[dim]])
        if ir.is_a(op, "tensor.empty", Aliasing.ALLOCATION):
            return self.number(ir.merge(ir.shape(array), op.operands)[dim])
        if op.name in ("memref.cast", "bufferization.to_tensor") and ir.is_array(op.operands[0]):
            return self.size(op.operands[0], dim)
        if op.name == "tensor.pad":
            low, high = views.padding_widths(op)
            return self.number(low[dim]) + self.size(op.operands[0], dim) + self.number(high[dim])
        if op.name == "tensor.concat":
            parts = op.operands if dim == ir.integer(op, "dim") else op.operands[:1]
            return sum((self.size(part, dim) for part in parts), Index(0))
        if kind == "expand_shape":
            return self.number(ir.merge(ir.ints(op, "static_output_shape"), op.operands[1:])[dim])
        if kind == "collapse_shape":
            return product_of(self.size(op.operands[0], part) for part in views.reassociation(op)[dim])
        return Index.leaf(Size(array, dim))
