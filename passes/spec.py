"""Passes, their options and pipelines, from the text that mlir-opt's users write."""

from __future__ import annotations

__lazy_modules__ = ["difflib"]

import re
import shlex
from collections.abc import Iterator
from dataclasses import MISSING, dataclass, fields
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.errors import Error
from gemmc.passes.base import Pass
from gemmc.passes.registry import PASSES, pass_class

ANCHORS = ("builtin.module", "func.func", "any")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_PIPELINE_TOKEN = re.compile(r"""([\w.-]+)\s*(?:(\()|\{((?:"[^"]*"|'[^']*'|\{[^{}]*\}|[^{}"'])*)\})?|(\S)""")


@dataclass(frozen=True)
class AnchoredPass:
    """A pass, and the names of the ops that lead from the top module down to those that it runs on."""

    action: Pass
    anchors: tuple[str, ...] = ()

    def run(self, module: Operation) -> None:
        roots = [module]
        for anchor in self.anchors:
            names = ANCHORS if anchor == "any" else (anchor,)
            roots = [op for root in roots for op in ir.children(root) if op.name in names]
        for root in roots:
            self.action.run(root)


def parse_pipeline(text: str) -> list[AnchoredPass]:
    """The steps of `builtin.module(func.func(tile{sizes=4,4}),canonicalize)`. The outer anchor may be left out."""
    steps: list[AnchoredPass] = []
    anchors: list[str] = []
    for name, opens, options, mark in _PIPELINE_TOKEN.findall(text):
        if opens:
            if name not in ANCHORS:
                raise Error(f"cannot nest passes in '{name}'; choose {', '.join(ANCHORS)}")
            anchors.append(name)
        elif name:
            below_top = anchors if anchors[:1] == ["func.func"] else anchors[1:]
            steps.append(AnchoredPass(make_pass(name, options), tuple(below_top)))
        elif mark == ")" and anchors:
            anchors.pop()
        elif mark != ",":
            raise Error(f"unexpected '{mark}' in the pipeline '{text}'")
    if anchors:
        raise Error(f"'{anchors[-1]}(' is not closed in the pipeline '{text}'")
    return steps


def make_pass(name: str, options: str) -> Pass:
    """The pass with these options: `4,0,8` fills its fields in order, `sizes=4,0,8` names one, `peel` sets a bool."""
    name = name.removeprefix("gemmc-")
    if name not in PASSES:
        close = get_close_matches(name, PASSES, 1)
        hint = f"did you mean '{close[0]}'?" if close else "`gemmc opt --help` lists the passes"
        raise Error(f"unknown pass '{name}'; {hint}")
    kind = pass_class(name)
    types = option_types(kind)
    values: dict[str, Any] = {}
    try:
        for key, text in _assignments(options, types):
            if key in values:
                raise ValueError(f"is given '{_dashed(key)}' twice")
            values[key] = _convert(text, types[key], key)
        for field in fields(kind):
            if field.name not in values and field.default is field.default_factory is MISSING:
                raise ValueError(f"needs '{_dashed(field.name)}'")
    except ValueError as error:
        raise Error(f"pass '{name}' {error}; it takes {usage(kind) or 'no options'}") from None
    return kind(**values)


def option_types(kind: type[Pass]) -> dict[str, Any]:
    """Each option's type, less `None`: int, bool, str or tuple."""
    hints = get_type_hints(kind)
    types = {}
    for field in fields(kind):
        hint = hints[field.name]
        if isinstance(hint, UnionType):
            (hint,) = set(get_args(hint)) - {NoneType}
        types[field.name] = get_origin(hint) or hint
    return types


def usage(kind: type[Pass]) -> str:
    values = {int: "=N", bool: "", str: "=TEXT", tuple: "=N,..."}
    return " ".join(_dashed(key) + values[type] for key, type in option_types(kind).items())


def _assignments(options: str, types: dict[str, Any]) -> Iterator[tuple[str, str]]:
    try:
        words = shlex.split(re.sub(r"\s*,\s*", ",", options))
    except ValueError:
        raise ValueError("has an unclosed quote in its options") from None
    unfilled = iter(types)
    for word in words:
        name, named, text = word.partition("=")
        key = name.replace("-", "_")
        if named and key not in types:
            raise ValueError(f"has no option '{name}'")
        if named or types.get(key) is bool:
            yield key, text if named else "true"
            continue
        while word:
            if not (key := next(unfilled, "")):
                raise ValueError(f"has no use for '{word}'")
            text, _, word = (word, "", "") if types[key] is tuple else word.partition(",")
            yield key, text


def _convert(text: str, type: Any, key: str) -> object:
    if type is tuple:
        return tuple(_convert(item, int, key) for item in items.split(",")) if (items := text.strip("{}[]")) else ()
    if type is bool and text.lower() not in _BOOLEANS:
        raise ValueError(f"needs true or false for '{_dashed(key)}', not '{text}'")
    if type is int and not re.fullmatch(r"[-+]?[0-9]{1,18}", text):
        raise ValueError(f"needs an integer of at most 18 digits for '{_dashed(key)}', not '{text}'")
    return _BOOLEANS[text.lower()] if type is bool else type(text)


def _dashed(key: str) -> str:
    return key.replace("_", "-")
