"""Reads WebNN's conformance data for gemm, in the two forms that web-platform-tests has had.

Its present files are scripts that hold a list of graphs. Its earlier ones are JSON with comments.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from typing import Any

import json5
import numpy as np

from gemmc.errors import Error, Place, Source
from gemmc.limits import MAX_RANK
from gemmc.runtime.dtypes import Array
from gemmc.runtime.values import MAX_ELEMENTS

_NUMBER = (int, float)
_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "true or false", int: "a number", float: "a number"}
_SCRIPT_LIST = re.compile(r"^[ \t]*(?:export\s+)?(?:const|let|var)\s+\w+\s*=\s*(?=\[)", re.M)
_BRACES = re.compile(r"""[{}]|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|//[^\r\n]*|/\*.*?\*/""", re.S)


@dataclass(frozen=True)
class Case:
    name: str
    operands: dict[str, Array]
    constants: list[str]
    alpha: float
    beta: float
    a_transpose: bool
    b_transpose: bool
    expected: Array


class _Object(dict[str, Any]):
    """A JSON object that knows where it starts."""

    def __init__(self, pairs: Iterable[tuple[str, Any]], place: Place) -> None:
        self.place = place
        for key, value in pairs:
            if key in self:
                raise Error(f"this object has the key '{key}' twice; remove one", place)
            self[key] = value

    def take(self, key: str, *kinds: type, default: object = None) -> Any:
        if key not in self and default is None:
            raise Error(f"this object needs the key '{key}'", self.place)
        if key in self and _kind(self[key]) not in kinds:
            wanted = " or ".join(dict.fromkeys(_KINDS[kind] for kind in kinds))
            raise Error(f"'{key}' must be {wanted}, not {_KINDS.get(_kind(self[key]), 'null')}", self.place)
        return self.get(key, default)

    def allow(self, *keys: str) -> None:
        if unknown := [key for key in self if key not in keys]:
            raise Error(f"unknown key '{unknown[0]}'; choose {', '.join(keys)}", self.place)


def _kind(value: object) -> type:
    return dict if isinstance(value, dict) else type(value)


def read_cases(source: Source) -> list[Case]:
    script = _SCRIPT_LIST.search(source.text)
    start = script.end() if script else 0
    places = iter(_object_places(source, start))
    try:
        root, problem, position = json5.parse(
            source.text,
            start=start,
            consume_trailing=not script,
            object_pairs_hook=lambda pairs: _Object(pairs, next(places)),
            parse_int=_integer,
        )
    except (ValueError, RecursionError) as error:
        problem, position = "it is nested too deeply" if isinstance(error, RecursionError) else str(error), 0
    if problem:
        cause = re.sub(r"^<string>:\d+ | at column \d+$", "", problem)
        raise Error(f"this is not JSON: {cause[0].lower()}{cause[1:]}", source.place(position))
    if not isinstance(root, _Object | list) or root == []:
        raise Error('the file must hold one object, {"tests": [...]}, or a list of tests', source.place(start))
    tests = root if isinstance(root, list) else root.take("tests", list)
    for number, test in enumerate(tests):
        if not isinstance(test, _Object):
            raise Error(f"item {number} of 'tests' must be an object", getattr(root, "place", source.place(start)))
    return [_graph_case(test) if "graph" in test else _flat_case(test) for test in tests]


def _integer(text: str) -> float:
    """As in JavaScript, a long one is a float."""
    return int(text, 0) if len(text) < 19 else float.fromhex(text) if "x" in text.lower() else float(text)


def _object_places(source: Source, start: int) -> list[Place]:
    """Where each object starts, in the order in which they end. json5 keeps no positions."""
    starts, places = [], []
    for match in _BRACES.finditer(source.text, start):
        if match[0] == "{":
            starts.append(match.start())
        elif match[0] == "}" and starts:
            places.append(source.place(starts.pop()))
    return places


def _flat_case(test: _Object) -> Case:
    inputs, options = test.take("inputs", dict), test.take("options", dict, default=_Object((), test.place))
    inputs.allow("a", "b")
    entries = {name: inputs.take(name, dict) for name in "ab"}
    if "c" in options:
        if not isinstance(c := options.take("c", dict, *_NUMBER), _Object):
            c = _Object({"shape": [], "data": c, "type": entries["a"].take("type", str)}.items(), options.place)
        entries["c"] = c
    return _case(test, entries, options, test.take("expected", dict))


def _graph_case(test: _Object) -> Case:
    """A graph of one gemm, whose arguments name the graph's inputs."""
    graph = test.take("graph", dict)
    inputs, operators = graph.take("inputs", dict), graph.take("operators", list)
    if len(operators) != 1 or not isinstance(operator := operators[0], _Object):
        raise Error("'operators' must hold one object, for the gemm", graph.place)
    if (name := operator.take("name", str)) != "gemm":
        raise Error(f"the operator must be 'gemm', not '{name}'", operator.place)
    given = operator.take("arguments", list)
    if not all(isinstance(argument, _Object) for argument in given):
        raise Error("each of 'arguments' must be an object, such as {'a': 'inputA'}", operator.place)
    arguments = _Object([pair for argument in given for pair in argument.items()], operator.place)
    arguments.allow("a", "b", "options")
    options = arguments.take("options", dict, default=_Object((), operator.place))
    entries = {name: inputs.take(arguments.take(name, str), dict) for name in "ab"}
    if "c" in options:
        entries["c"] = inputs.take(options.take("c", str), dict)
    return _case(test, entries, options, graph.take("expectedOutputs", dict).take(operator.take("outputs", str), dict))


def _case(test: _Object, entries: dict[str, _Object], options: _Object, expected: _Object) -> Case:
    options.allow("c", "alpha", "beta", "aTranspose", "bTranspose", "label")
    return Case(
        test.take("name", str),
        {name: _array(entry) for name, entry in entries.items()},
        [name for name, entry in entries.items() if entry.take("constant", bool, default=False)],
        options.take("alpha", *_NUMBER, default=1),
        options.take("beta", *_NUMBER, default=1),
        options.take("aTranspose", bool, default=False),
        options.take("bTranspose", bool, default=False),
        _array(expected),
    )


def _shape_and_type(entry: _Object) -> tuple[list[Any], str]:
    if "descriptor" not in entry:
        entry.allow("name", "shape", "data", "type", "constant")
        return entry.take("shape", list), entry.take("type", str)
    entry.allow("data", "descriptor", "constant")
    descriptor = entry.take("descriptor", dict)
    shape_key = "dimensions" if "dimensions" in descriptor else "shape"
    descriptor.allow(shape_key, "dataType")
    return descriptor.take(shape_key, list), descriptor.take("dataType", str)


def _array(entry: _Object) -> Array:
    shape, type = _shape_and_type(entry)
    data = entry.take("data", list, *_NUMBER)
    if type not in ("float32", "float16"):
        raise Error(f"gemm takes float32 or float16, not '{type}'", entry.place)
    if not all(_kind(size) in _NUMBER and size >= 0 and size % 1 == 0 for size in shape):
        raise Error(f"'shape' must hold whole numbers that are not negative, not {shape}", entry.place)
    shape = list(map(int, shape))
    if len(shape) > MAX_RANK or prod(size or 1 for size in shape) > MAX_ELEMENTS:
        raise Error(f"'shape' is too large; the limits are {MAX_ELEMENTS} elements, {MAX_RANK} sizes", entry.place)
    if isinstance(data, list):
        if len(data) != prod(shape):
            raise Error(f"'data' has {len(data)} numbers, but the shape {shape} needs {prod(shape)}", entry.place)
        if wrong := [at for at, number in enumerate(data) if _kind(number) not in _NUMBER]:
            raise Error(f"item {wrong[0]} of 'data' must be a number, not {data[wrong[0]]!r:.40}", entry.place)
    with np.errstate(over="ignore"):
        return np.array(data, type).reshape(shape) if isinstance(data, list) else np.full(shape, data, type)
