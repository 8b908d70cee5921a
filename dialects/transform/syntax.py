"""Reads and prints a transform op from one line of syntax.

A line is a row of these:

    %name  %name?  %name*    one handle, at most one, or any number
    [name|static]            a list of numbers and handles; the numbers go to the property `static`
    <name|static>            the same for a single one
    ints:name                `[1, 2]` as a dense array
    attr:name  int:name      any attribute, or a bare integer
    flag:name                the keyword `name`, which sets a unit attribute
    enum:name  enum:name/set one of the words in ENUMS[name], or in ENUMS[set]
    positions:name           `all`, `except(0, 1)` or `0, -1`
    matchers:matchers        `@matcher -> @action, ...`
    (? ... )?                an optional clause, known by its first word; neighbours come in any order
    anything else            itself

The attribute dictionary follows, then the types in one of the ways that `Types` names.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, ClassVar

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, SymbolRefAttr, UnitAttr, i1, i32
from xdsl.dialects.transform import AnyOpType, AnyValueType
from xdsl.ir import Attribute, Operation, OpTraits, Region, SSAValue
from xdsl.irdl import traits_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoTerminator

from gemmc.dialects.core import ir, syntax
from gemmc.dialects.core.builder import array_of, segment_sizes, to_attribute
from gemmc.dialects.core.registry import op_class
from gemmc.dialects.core.syntax import write


class Types(Enum):
    FUNCTION = auto()  # `: (operands) -> results`
    SIZES = auto()  # the same, with one type for all results
    OPERANDS = auto()  # `: operands`, and no result
    FIRST = auto()  # `: operands`, and one result like the first
    SAME = auto()  # `: type`, of every operand and of the one result
    CAST = auto()  # `: operand to result`
    RESULT = auto()  # `-> result`
    ARROW = auto()  # `: operands -> results`, ahead of the body
    SEMI = auto()  # `: operand`, or with results `: (operand) -> results`; ahead of any body
    SHARED = auto()  # `: type`, of every operand, and no result
    REST = auto()  # `: operands`, and a result like each but the first
    BUFFER = auto()  # `: operand`, and the results are a value and ops


def _numbered(words: str) -> dict[str, int]:
    return {word: number for number, word in enumerate(words.split())}


ENUMS = {
    "predicate": _numbered("eq ne lt le gt ge"),
    "contraction": _numbered("dot llvmintr outerproduct parallelarith"),
    "reduction": _numbered("innerparallel innerreduction"),
    "transpose": _numbered("eltwise llvmintr shuffle_1d shuffle_16x16"),
    "split_transfer_strategy": _numbered("none vector-transfer linalg-copy force-in-bounds"),
    "failure_propagation_mode": {"propagate": 1, "suppress": 2},
    "interface": {"LinalgOp": 0, "TilingInterface": 1, "LoopLikeInterface": 2},
    "function_boundary_type_conversion": {"InferLayoutMap": 0, "IdentityLayoutMap": 1, "FullyDynamicLayoutMap": 2},
}


_COMPANIONS = {
    **dict.fromkeys(("raw_position_list", "raw_dim_list"), ("is_all", "is_inverted")),
    "matchers": ("actions",),
}
"""The further properties that one part of a line spells."""


@dataclass(frozen=True)
class Form:
    line: str
    options: str = ""
    """The properties that go in the attribute dictionary."""
    types: Types = Types.FUNCTION
    results: int | None = 1
    """How many results it has; None where that depends on its arguments."""
    segments: str = ""
    """The operand groups in order, for an op that stores their sizes."""
    bodies: int | None = 0
    """How many regions it has; None for any number."""
    ends_with: str = "transform.yield"
    after_types: str | None = None
    """More of the line. If it is given, the attributes follow it, with their keyword, and the bodies come last."""

    @cached_property
    def parts(self) -> list[str | list[str]]:
        return [clause.split() if clause else word for clause, word in re.findall(r"\(\? (.*?) \)\?|(\S+)", self.line)]

    @cached_property
    def groups(self) -> list[str]:
        return self.segments.split() or re.findall(r"[%\[<](\w+)", self.line)

    @cached_property
    def written(self) -> list[str]:
        """The properties that the line spells out."""
        names = re.findall(r"[:|](\w+)", f"{self.line} {self.after_types or ''}")
        return [*names, *(other for name in names for other in _COMPANIONS.get(name, ()))]

    @property
    def has_types_first(self) -> bool:
        return self.types in (Types.ARROW, Types.SEMI) and self.bodies != 0


WHOLE_LIST = "one handle for a whole list of sizes is not supported; list a handle for each loop"
FAILURES = "failures ( enum:failure_propagation_mode )"


def form_of(op: Operation) -> Form:
    """A host's module may hold an op of xDSL's class, so this goes by the name."""
    kind = op_class(op.name)
    assert issubclass(kind, StepOp)
    return kind.form


def operand_groups(op: Operation) -> dict[str, Sequence[SSAValue]]:
    """The op's handles under the names that its line gives them. Only the last group's size can vary unstated."""
    form = form_of(op)
    if form.segments:
        return dict(zip(form.groups, ir.segments(op), strict=True))
    last = len(form.groups) - 1
    return {name: op.operands[at : None if at == last else at + 1] for at, name in enumerate(form.groups)}


def _enum(text: str) -> tuple[str, dict[str, int]]:
    name, _, words = text.partition("/")
    return name, ENUMS[words or name]


def enum_word(op: Operation, name: str, words: str, default: str) -> str:
    return list(ENUMS[words])[ir.integer(op, name)] if ir.has(op, name) else default


@dataclass
class _Reader:
    parser: Parser
    operands: dict[str, list[UnresolvedOperand]] = field(default_factory=dict)
    properties: dict[str, Attribute] = field(default_factory=dict)

    def parts(self, parts: Sequence[str | list[str]]) -> None:
        clauses: list[list[str]] = []
        for part in (*parts, ""):
            if isinstance(part, list):
                clauses.append(part)
                continue
            while clause := next((clause for clause in clauses if self._opens(clause[0])), None):
                clauses.remove(clause)
                self.parts(clause[1:])
            clauses = []
            if part:
                self._part(part)

    def _opens(self, word: str) -> bool:
        keyword = word.removeprefix("flag:")
        found = self.parser.parse_optional_characters(keyword) is not None
        if found and keyword != word:
            self.properties[keyword] = UnitAttr()
        return found

    def _part(self, part: str) -> None:
        parser = self.parser
        kind, _, name = part.partition(":")
        if part[0] == "%":
            operands = syntax.parse_operands(parser) if part[-1] == "*" else []
            first = parser.parse_optional_unresolved_operand if part[-1] in "?*" else parser.parse_unresolved_operand
            self.operands[part.strip("%?*")] = operands or list(filter(None, [first()]))
        elif "|" in part:
            group, static = part[1:-1].split("|")
            self.operands[group] = []
            if part[0] == "<":
                self.properties[static] = to_attribute(self._size(group))
            elif parser.parse_optional_punctuation("*"):
                parser.raise_error(WHOLE_LIST)
            else:
                sizes = parser.parse_comma_separated_list(syntax.SQUARE, lambda: self._size(group))
                self.properties[static] = to_attribute(sizes)
        elif kind == "enum":
            name, words = _enum(name)
            start, word = parser.pos, parser.parse_identifier_or_str_literal()
            if word not in words:
                parser.raise_error(f"expected one of {', '.join(words)}", start)
            self.properties[name] = IntegerAttr(words[word], i32)
        elif kind == "positions":
            self._positions(name)
        elif kind == "matchers":
            pairs = parser.parse_comma_separated_list(parser.Delimiter.NONE, self._matcher)
            self.properties["matchers"], self.properties["actions"] = map(array_of, zip(*pairs, strict=True))
        elif kind == "attr":
            literal = parser.parse_optional_str_literal()
            self.properties[name] = parser.parse_attribute() if literal is None else to_attribute(literal)
        elif name:
            self.properties[name] = to_attribute(
                syntax.parse_ints(parser) if kind == "ints" else parser.parse_integer()
            )
        else:
            parser.parse_characters(part)

    def _positions(self, name: str) -> None:
        parser, numbers = self.parser, list[int]()
        if parser.parse_optional_keyword("all"):
            self.properties["is_all"] = UnitAttr()
        elif parser.parse_optional_keyword("except"):
            self.properties["is_inverted"] = UnitAttr()
            numbers = parser.parse_comma_separated_list(syntax.PAREN, parser.parse_integer)
        else:
            numbers = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_integer)
        self.properties[name] = to_attribute(numbers)

    def _matcher(self) -> tuple[Attribute, Attribute]:
        matcher = SymbolRefAttr(self.parser.parse_symbol_name())
        self.parser.parse_punctuation("->")
        return matcher, SymbolRefAttr(self.parser.parse_symbol_name())

    def _size(self, group: str) -> int:
        if self.parser.parse_optional_punctuation("["):
            self.parser.raise_error("scalable sizes are not supported; give a plain number")
        if operand := self.parser.parse_optional_unresolved_operand():
            self.operands[group].append(operand)
            return ir.DYNAMIC
        return syntax.parse_static(self.parser)

    def types(self, form: Form, count: int) -> tuple[Sequence[Attribute], Sequence[Attribute]]:
        parser = self.parser
        if form.types in (Types.FUNCTION, Types.SIZES):
            parser.parse_punctuation(":")
            function = parser.parse_function_type()
            repeats = form.results if form.types == Types.SIZES and len(function.outputs) == 1 else 1
            return function.inputs.data, function.outputs.data * (repeats or 1)
        inputs: Sequence[Attribute] = []
        if count:
            parser.parse_punctuation(":")
            enclosed = parser.parse_optional_comma_separated_list(syntax.PAREN, parser.parse_type)
            inputs = enclosed or syntax.parse_types(parser)
        if form.types == Types.CAST:
            parser.parse_keyword("to")
            return inputs, [parser.parse_type()]
        if form.types in (Types.FIRST, Types.SAME):
            return [*inputs] * (count if form.types == Types.SAME else 1), inputs[:1]
        if form.types == Types.SHARED:
            return [*inputs] * count, []
        if form.types == Types.REST:
            return inputs, inputs[1:]
        if form.types == Types.BUFFER:
            return inputs, [AnyValueType(), AnyOpType()]
        return inputs, syntax.parse_result_types(parser)


class StepOp(Operation):
    """A transform op. Each `Form` makes one subclass."""

    form: ClassVar[Form]
    traits: ClassVar[OpTraits] = traits_def()

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        form, reader, start = cls.form, _Reader(parser), parser.pos
        reader.parts(form.parts)
        groups = [reader.operands.get(name, []) for name in form.groups]
        operands = [operand for group in groups for operand in group]
        types = reader.types(form, len(operands)) if form.has_types_first else None
        attributes: dict[str, Attribute] = {}
        if form.after_types is not None:
            reader.parts(form.after_types.split())
            attributes |= syntax.parse_keyword_attributes(parser)
        regions = [] if form.bodies == 0 else [cls._parse_body(parser)]
        while form.bodies is None and parser.parse_optional_punctuation(","):
            regions.append(cls._parse_body(parser))
        attributes |= parser.parse_optional_attr_dict()
        inputs, results = types or reader.types(form, len(operands))
        values = parser.resolve_operands(operands, inputs, start)
        properties = reader.properties
        properties |= {
            name: attributes.pop(name) for name in (*form.options.split(), *form.written) if name in attributes
        }
        if form.segments:
            properties[ir.SEGMENTS] = segment_sizes(groups)
        if sizes := "scalable_sizes" in form.options and properties.get(form.written[0]):
            assert isinstance(sizes, DenseArrayBase)
            properties["scalable_sizes"] = DenseArrayBase.from_list(i1, [0] * len(sizes))
        return cls.create(
            operands=values, result_types=results, properties=properties, attributes=attributes, regions=regions
        )

    @classmethod
    def _parse_body(cls, parser: Parser) -> Region:
        return parser.parse_region([]) if cls.has_trait(NoTerminator) else syntax.parse_body(parser, cls.form.ends_with)

    def print(self, printer: Printer) -> None:
        form = self.form
        self._write_parts(printer, form.parts)
        if form.has_types_first:
            self._write_types(printer)
        shown = (*form.written, "scalable_sizes")
        if form.after_types is not None:
            self._write_parts(printer, form.after_types.split())
            syntax.write_attributes(printer, self, shown, keyword=True)
        for number, region in enumerate(self.regions):
            write(printer, ", " if number else " ")
            printer.print_region(region, print_empty_block=False)
        if form.after_types is None:
            syntax.write_attributes(printer, self, shown)
        if not form.has_types_first:
            self._write_types(printer)

    def _write_parts(self, printer: Printer, parts: Sequence[str | list[str]], previous: str = "") -> None:
        groups = operand_groups(self)
        for part in parts:
            if isinstance(part, list):
                if any(map(self._holds, part)):
                    self._write_parts(printer, part)
                continue
            kind, _, name = part.partition(":")
            tight = previous in ("(", "[", "{") or part in (")", "]", "}", ",", "[", "{") or previous == "failures"
            write(printer, "" if tight or (part[0] == "%" and not self._holds(part)) else " ")
            previous = part
            if part[0] == "%":
                write(printer, groups[part.strip("%?*")])
            elif "|" in part:
                group, static = part[1:-1].split("|")
                if part[0] == "<":
                    write(printer, groups[group] or ir.integer(self, static))
                else:
                    write(printer, "[", ir.merge(ir.ints(self, static), groups[group]), "]")
            elif kind == "enum":
                name, words = _enum(name)
                word = next(word for word, code in words.items() if code == ir.integer(self, name))
                printer.print_identifier_or_string_literal(word)
            elif kind == "positions":
                before, after = ("except(", ")") if ir.has(self, "is_inverted") else ("", "")
                write(printer, "all" if ir.has(self, "is_all") else before, ir.ints(self, name), after)
            elif kind == "matchers":
                pairs = zip(ir.array(self, "matchers"), ir.array(self, "actions"), strict=True)
                write(printer, ", ".join(f"{matcher} -> {action}" for matcher, action in pairs))
            elif kind == "ints":
                write(printer, "[", ir.ints(self, name), "]")
            elif kind in ("attr", "int"):
                write(printer, self.properties[name] if kind == "attr" else ir.integer(self, name))
            else:
                write(printer, name or part)

    def _holds(self, part: str) -> bool:
        """Whether the op has something to print for a part of an optional clause."""
        if part[0] == "%":
            return bool(operand_groups(self)[part.strip("%?*")])
        held = self.properties.get(found[1]) if (found := re.search(r"[:|](\w+)", part)) else None
        return held is not None and (isinstance(held, IntegerAttr) or bool(getattr(held, "data", True) and held))

    def _write_types(self, printer: Printer) -> None:
        types, inputs, results = self.form.types, self.operand_types, self.result_types
        if types in (Types.FUNCTION, Types.SIZES) or (types == Types.SEMI and results):
            write(printer, " : ")
            printer.print_function_type(inputs, results[:1] if types == Types.SIZES else results)
            return
        if inputs:
            write(printer, " : ", inputs[:1] if types in (Types.SAME, Types.SHARED) else inputs)
        if types == Types.CAST:
            write(printer, " to ", results)
        elif results and types in (Types.RESULT, Types.ARROW):
            write(printer, " -> ", results)


def step_class(name: str, form: Form) -> type[Operation]:
    members: dict[str, object] = {"name": f"transform.{name}", "form": form}
    if name == "apply_patterns":
        members["traits"] = traits_def(NoTerminator())
    elif name.endswith("yield"):
        members["traits"] = traits_def(IsTerminator())
    return type(f"{re.sub('[._]', '', name.title())}Op", (StepOp,), members)
