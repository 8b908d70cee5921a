"""Reads index notation, and checks all that does not depend on the arrays. The grammar is in notation.lark."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import inf, isinf
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from lark import Lark, UnexpectedInput

from gemmc.compiler.front.scalars import ACTIVATIONS
from gemmc.errors import Error, Place, Source

REDUCTIONS = ("sum", "min", "max")
CASTS = ("f16", "bf16", "f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64")
FLOAT_FUNCTIONS = ("exp", "log", "sqrt", "rsqrt", "sin", "cos")
ARITIES = dict.fromkeys((*ACTIVATIONS, "abs", *FLOAT_FUNCTIONS, *CASTS), 1) | {"min": 2, "max": 2, "where": 3}
_LARGEST_STEP = 1 << 20
_EXAMPLE = "write statements like y[m] = sum[k](a[m, k] * x[k]) + b[m]"


class Subscript(NamedTuple):
    """`offset` plus each index times its stride."""

    terms: tuple[tuple[Index, int], ...]
    offset: int = 0

    @property
    def lone_index(self) -> Index | None:
        """The one index that this is, if it is no more."""
        return self.terms[0][0] if not self.offset and [stride for _, stride in self.terms] == [1] else None


class Use(NamedTuple):
    """A subscript in a dimension of an array."""

    array: str
    dim: int
    subscript: Subscript
    place: Place


@dataclass(eq=False)
class Index:
    """One loop. Each statement and each reduction has its own, whatever their names."""

    name: str
    place: Place
    uses: list[Use] = field(default_factory=list)
    """Where it stands alone, and so has the dimension's size."""
    windows: list[Use] = field(default_factory=list)
    """Where it is part of a sum."""
    limits: list[Use] = field(default_factory=list)
    """If it stands nowhere alone, the windows that it is fitted into."""
    mentions: int = 0


class Position(NamedTuple):
    """An index as a value."""

    loop: Index
    place: Place


class Number(NamedTuple):
    value: int | float
    place: Place


class Access(NamedTuple):
    array: str
    subscripts: tuple[Subscript, ...]
    place: Place


class Apply(NamedTuple):
    """A function, an operator, or `negate`."""

    function: str
    operands: tuple[Expression, ...]
    place: Place


class Reduce(NamedTuple):
    function: str
    reduced: tuple[Index, ...]
    indices: tuple[Index, ...]
    """The indices from outside that it depends on."""
    operand: Expression
    place: Place


Expression = Number | Position | Access | Apply | Reduce


class Statement(NamedTuple):
    indices: tuple[Index, ...]
    value: Expression


class Sizes(Protocol):
    """Where sizes come from. They are numbers in a call, and values in the IR."""

    def of_input(self, array: str, dim: int) -> Any: ...

    def fewest(self, counts: Sequence[Any]) -> Any:
        """The least of them, or 0 if that is less."""


class Program:
    """`inputs` holds the first use of each array that no statement defines. `results` are those that none reads."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.inputs: dict[str, Access] = {}
        self.statements: dict[str, Statement] = {}
        self.results: list[str] = []
        self.indices: list[Index] = []
        self.windows: list[Use] = []
        self.products: list[Reduce] = []
        """The sums of products."""
        self._first: dict[str, tuple[int, Place]] = {}
        """The rank of each array, and where it is first named."""
        for tree in self._parse():
            self._statement(*tree.children)

    def _parse(self) -> Any:
        text = self.source.text
        try:
            trees = _parser().parse(text).children
        except UnexpectedInput as error:
            found = getattr(error, "token", None) or getattr(error, "char", "")
            if not str(found).strip():
                lines = text[: error.pos_in_stream if found else None].rstrip().split("\n")
                place = Place(self.source.name, len(lines), len(lines[-1]) + 1)
                raise Error(f"the statement ends too early; {_EXAMPLE}", place) from None
            raise Error(f"unexpected {str(found)!r}; {_EXAMPLE}", self._place(error)) from None
        if not trees:
            raise Error(f"there is no statement; {_EXAMPLE}", Place(self.source.name, 1, 1))
        return trees

    def _place(self, token: Any) -> Place:
        return Place(self.source.name, token.line, token.column)

    def _start(self, tree: Any) -> Place:
        return self._place(next(tree.scan_values(lambda token: token is not None)))

    def _statement(self, access: Any, tree: Any) -> None:
        name, indices = access.children
        count, loops = len(self.indices), self._declare(indices, {})
        value = self._expression(tree, loops)
        if name in self.inputs or name in self.statements:
            earlier = "read as an input" if name in self.inputs else "defined"
            raise Error(f"{name} is already {earlier}; give this value a new name", self._place(name))
        _require_sizes(loops.values(), "on the right")
        _fit_to_windows(self.indices[count:])
        self.statements[str(name)] = Statement(tuple(loops.values()), value)
        self._first[str(name)] = len(loops), self._place(name)
        self.results.append(str(name))

    def size(self, index: Index, sizes: Sizes) -> Any:
        """How long a loop is: as its dimension, or else as long as keeps each of its windows in bounds."""
        if index.uses:
            return self.length(index.uses[0], sizes)
        counts = []
        for use in index.limits:
            strides = dict(use.subscript.terms)
            stride, room = strides.pop(index), self.length(use, sizes) - use.subscript.offset - 1
            for other, step in strides.items():
                room -= (self.size(other, sizes) - 1) * step
            counts.append(room // stride + 1)
        return sizes.fewest(counts)

    def length(self, use: Use, sizes: Sizes) -> Any:
        """The size of the dimension that a subscript is in."""
        statement = self.statements.get(use.array)
        return self.size(statement.indices[use.dim], sizes) if statement else sizes.of_input(use.array, use.dim)

    def _declare(self, indices: Any, scope: Mapping[str, Index]) -> dict[str, Index]:
        loops: dict[str, Index] = {}
        for tree in indices.children if indices else ():
            if (name := _bare_name(tree)) is None:
                raise Error("only the name of an index may stand here", self._start(tree))
            if name in loops or name in scope:
                raise Error(f"the index {name} is already in use here; rename one of the two", self._place(name))
            loops[name] = Index(str(name), self._place(name))
        self.indices += loops.values()
        return loops

    def _expression(self, tree: Any, scope: Mapping[str, Index]) -> Expression:
        word, *rest = tree.children
        if tree.data == "binary":
            word, rest = rest[0], [word, rest[1]]
        place = self._place(word)
        if tree.data == "number":
            if isinf(number := float(word)):
                raise Error("this number is out of range for f64; write inf if you mean it", place)
            return Number(int(word) if word.isdecimal() and len(word) < 400 else number, place)
        if _bare_name(tree) in scope:
            scope[word].mentions += 1
            return Position(scope[word], place)
        if _bare_name(tree) == "inf":
            return Number(inf, place)
        if tree.data == "access":
            return self._access(str(word), rest[0].children if rest[0] else (), scope, place)
        if tree.data == "reduction":
            return self._reduction(str(word), rest[0], rest[1], scope, place)
        operands = tuple(self._expression(operand, scope) for operand in rest)
        if tree.data == "unary":
            if word == "-" and isinstance(operands[0], Number):
                return Number(-operands[0].value, place)
            return operands[0] if word == "+" else Apply("negate" if word == "-" else "~", operands, place)
        if tree.data == "call" and ARITIES.get(word) != len(operands):
            if word in REDUCTIONS and len(operands) == 1:
                raise Error(f"{word} needs the indices to reduce, as in {word}[k](...)", place)
            if word not in ARITIES:
                raise Error(f"unknown function {word}; choose {', '.join(ARITIES)}", place)
            raise Error(f"{word} takes {ARITIES[word]} argument(s), not {len(operands)}", place)
        return Apply(str(word), operands, place)

    def _reduction(self, name: str, indices: Any, tree: Any, scope: Mapping[str, Index], place: Place) -> Reduce:
        if name not in REDUCTIONS:
            raise Error(f"unknown reduction {name}; choose {', '.join(REDUCTIONS)}", place)
        loops, counts = self._declare(indices, scope), {index: index.mentions for index in scope.values()}
        if not loops:
            raise Error(f"{name} needs the indices to reduce, as in {name}[k](...)", place)
        operand = self._expression(tree, {**scope, **loops})
        _require_sizes(reduced := tuple(loops.values()), f"in this {name}")
        kept = tuple(index for index in counts if index.mentions > counts[index])
        reduction = Reduce(name, reduced, kept, operand, place)
        if name == "sum" and isinstance(operand, Apply) and operand.function == "*":
            self.products.append(reduction)
        return reduction

    def _access(self, array: str, trees: Sequence[Any], scope: Mapping[str, Index], place: Place) -> Access:
        access = Access(array, tuple(self._subscript(tree, scope) for tree in trees), place)
        if array not in self.statements:
            if array == "out":
                raise Error("an input cannot be named out, which is where the result goes; rename it", place)
            self.inputs.setdefault(array, access)
        rank, first = self._first.setdefault(array, (len(trees), place))
        if rank != len(trees):
            earlier = f"{rank} at line {first.line}, column {first.column}"
            raise Error(f"{array} has {len(trees)} index(es) here, but {earlier}; make them agree", place)
        for dim, (subscript, tree) in enumerate(zip(access.subscripts, trees, strict=True)):
            use = Use(array, dim, subscript, self._start(tree))
            self.windows += [] if subscript.lone_index else [use]
            for index, _ in subscript.terms:
                (index.uses if subscript.lone_index else index.windows).append(use)
                index.mentions += 1
        if array in self.results:
            self.results.remove(array)
        return access

    def _subscript(self, tree: Any, scope: Mapping[str, Index]) -> Subscript:
        if name := _bare_name(tree):
            if name not in scope:
                problem = f"the index {name} is neither on the left nor reduced"
                raise Error(f"{problem}; add it there, or write sum[{name}](...)", self._place(name))
            return Subscript(((scope[name], 1),))
        subscript = None
        if tree.data == "number" and tree.children[0].isdecimal() and len(tree.children[0]) < 20:
            subscript = Subscript((), int(tree.children[0]))
        elif tree.data == "binary" and tree.children[1] in ("+", "*"):
            left, right = (self._subscript(side, scope) for side in tree.children[::2])
            subscript = _sum(left, right) if tree.children[1] == "+" else _product(left, right)
        if subscript is None or max(subscript.offset, *(stride for _, stride in subscript.terms), 0) > _LARGEST_STEP:
            problem = f"a subscript adds indices and whole numbers up to {_LARGEST_STEP}, as in x[2 * i + r + 1]"
            raise Error(problem, self._start(tree))
        return subscript


def _bare_name(tree: Any) -> Any:
    return tree.children[0] if tree.data == "access" and tree.children[1] is None else None


def _sum(left: Subscript, right: Subscript) -> Subscript:
    return Subscript(
        tuple((Counter(dict(left.terms)) + Counter(dict(right.terms))).items()), left.offset + right.offset
    )


def _product(left: Subscript, right: Subscript) -> Subscript | None:
    number, other = (right, left) if left.terms else (left, right)
    terms = tuple((index, stride * number.offset) for index, stride in other.terms)
    return None if number.terms or not number.offset else Subscript(terms, other.offset * number.offset)


def _require_sizes(indices: Iterable[Index], where: str) -> None:
    for index in indices:
        if not (index.uses or index.windows):
            raise Error(f"no array {where} has the index {index.name}, so it has no size; remove it", index.place)


def _fit_to_windows(indices: Sequence[Index]) -> None:
    """An index that stands nowhere alone is limited by the windows in which all other indices have a size."""
    unknown = [index for index in indices if not index.uses]
    while unknown:
        for index in unknown:
            index.limits = [
                use for use in index.windows if sum(term in unknown for term, _ in use.subscript.terms) == 1
            ]
        if not any(index.limits for index in unknown):
            problem = f"the size of {unknown[0].name} cannot be told, as it is only added to indices that have none"
            raise Error(f"{problem}; let one of them stand alone in an array", unknown[0].place)
        unknown = [index for index in unknown if not index.limits]


@cache
def _parser() -> Lark:
    return Lark(Path(__file__).with_suffix(".lark").read_text("utf-8"), parser="lalr")
