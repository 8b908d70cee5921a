"""Reads index notation, and checks all that does not depend on the arrays. The grammar is in notation.lark."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, UnexpectedInput

from gemmc.compiler.front.scalars import ACTIVATIONS
from gemmc.errors import Error, Place, Source

REDUCTIONS = ("sum", "min", "max")
CASTS = ("f16", "bf16", "f32", "f64", "i8", "i16", "i32", "i64")
ARITIES = dict.fromkeys((*ACTIVATIONS, "abs", "exp", "log", "sqrt", *CASTS), 1) | {"min": 2, "max": 2}
_EXAMPLE = "write statements like y[m] = sum[k](a[m, k] * x[k]) + b[m]"


class Use(NamedTuple):
    """An index in a dimension of an array. `origin` is the input and the dimension that give that its size."""

    array: str
    dim: int
    origin: tuple[str, int]
    place: Place


@dataclass(eq=False)
class Index:
    """One loop. Each statement and each reduction has its own, whatever their names."""

    name: str
    place: Place
    uses: list[Use] = field(default_factory=list)


class Number(NamedTuple):
    value: int | float
    place: Place


class Access(NamedTuple):
    array: str
    indices: tuple[Index, ...]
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


Expression = Number | Access | Apply | Reduce


class Statement(NamedTuple):
    target: Access
    value: Expression


class Program:
    """`inputs` holds the first use of each array that no statement defines. `results` are those that none reads."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.inputs: dict[str, Access] = {}
        self.statements: dict[str, Statement] = {}
        self.results: list[str] = []
        self.indices: list[Index] = []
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

    def _statement(self, access: Any, tree: Any) -> None:
        name, indices = access.children
        loops = self._declare(indices, {})
        value, target = self._expression(tree, loops), Access(str(name), tuple(loops.values()), self._place(name))
        if name in self.inputs or name in self.statements:
            earlier = "read as an input" if name in self.inputs else "defined"
            raise Error(f"{name} is already {earlier}; give this value a new name", target.place)
        _require_sizes(target.indices, "on the right")
        self.statements[target.array] = Statement(target, value)
        self.results.append(target.array)

    def _declare(self, indices: Any, scope: Mapping[str, Index]) -> dict[str, Index]:
        loops: dict[str, Index] = {}
        for name in indices.children if indices else ():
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
            return Number(int(word) if word.isdecimal() and len(word) < 400 else float(word), place)
        if tree.data == "access":
            return self._access(str(word), rest[0].children if rest[0] else (), scope, place)
        if tree.data == "reduction":
            return self._reduction(str(word), rest[0], rest[1], scope, place)
        operands = tuple(self._expression(operand, scope) for operand in rest)
        if tree.data == "unary":
            if word == "-" and isinstance(operands[0], Number):
                return Number(-operands[0].value, place)
            return Apply("negate", operands, place) if word == "-" else operands[0]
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
        loops, counts = self._declare(indices, scope), {index: len(index.uses) for index in scope.values()}
        if not loops:
            raise Error(f"{name} needs the indices to reduce, as in {name}[k](...)", place)
        operand = self._expression(tree, {**scope, **loops})
        _require_sizes(reduced := tuple(loops.values()), f"in this {name}")
        return Reduce(
            name, reduced, tuple(index for index in counts if len(index.uses) > counts[index]), operand, place
        )

    def _access(self, array: str, names: Sequence[Any], scope: Mapping[str, Index], place: Place) -> Access:
        if (stray := next((name for name in names if name not in scope), None)) is not None:
            problem = f"the index {stray} is neither on the left nor reduced"
            raise Error(f"{problem}; add it there, or write sum[{stray}](...)", self._place(stray))
        access, statement = Access(array, tuple(scope[name] for name in names), place), self.statements.get(array)
        if array == "out" and not statement:
            raise Error("an input cannot be named out, which is where the result goes; rename it", place)
        first = statement.target if statement else self.inputs.setdefault(array, access)
        if len(first.indices) != len(names):
            earlier = f"{len(first.indices)} at line {first.place.line}, column {first.place.column}"
            raise Error(f"{array} has {len(names)} index(es) here, but {earlier}; make them agree", place)
        for dim, name in enumerate(names):
            origin = first.indices[dim].uses[0].origin if statement else (array, dim)
            scope[name].uses.append(Use(array, dim, origin, self._place(name)))
        if array in self.results:
            self.results.remove(array)
        return access


def _require_sizes(indices: Sequence[Index], where: str) -> None:
    for index in indices:
        if not index.uses:
            raise Error(f"no array {where} has the index {index.name}, so it has no size; remove it", index.place)


@cache
def _parser() -> Lark:
    return Lark(Path(__file__).with_suffix(".lark").read_text("utf-8"), parser="lalr")
