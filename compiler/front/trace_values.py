"""The arguments in IREE's YAML call traces, and the checked access to YAML nodes that reading them takes."""

from __future__ import annotations

import base64
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from gemmc.errors import Error, Place
from gemmc.runtime.dtypes import ELEMENTS, Array, dtype
from gemmc.runtime.values import parse_value

_IDENTITY, _RANDOM = "!tag:iree:identity_matrix", "!tag:iree:fully_specified_pseudorandom"
_KINDS = {0x01: "i", 0x02: "ui", 0x03: "f", 0x10: "i", 0x11: "i", 0x12: "ui", 0x21: "f", 0x22: "bf"}
"""A numeric element type holds one of these in its top byte, and the width in its lowest."""


def place(node: Node) -> Place:
    return Place(node.start_mark.name, node.start_mark.line + 1, node.start_mark.column + 1)


@contextmanager
def at(node: Node) -> Iterator[None]:
    """Gives an error that has no place that of the node."""
    try:
        yield
    except Error as error:
        error.place = error.place or place(node)
        raise


def text(node: Node, what: str) -> str:
    if not isinstance(node, ScalarNode):
        raise Error(f"{what} must be a single word or string, not a {node.id}", place(node))  # type: ignore[attr-defined]
    return str(node.value)


class Fields(dict[str, Node]):
    """A YAML mapping in which a missing key is a refusal."""

    def __init__(self, node: Node, what: str) -> None:
        if not isinstance(node, MappingNode):
            raise Error(f"{what} must be a mapping of keys such as 'type:'", place(node))
        self.node, self.what = node, what
        for key, value in node.value:
            if text(key, "a key") in self:
                raise Error(f"{what} has the key '{key.value}' twice; remove one", place(key))
            self[key.value] = value

    def __missing__(self, key: str) -> Node:
        raise Error(f"{self.what} needs the key '{key}'", place(self.node))

    def text(self, key: str) -> str:
        return text(self[key], f"'{key}'")

    def allow(self, *keys: str) -> None:
        for key, _ in self.node.value:
            if key.value not in keys:
                raise Error(f"unknown key '{key.value}' in {self.what}; choose {', '.join(keys)}", place(key))

    def type(self, choices: Collection[str]) -> str:
        if (word := self.text("type")) not in choices:
            raise Error(f"unknown type '{word}' of {self.what}; choose {', '.join(choices)}", place(self["type"]))
        return word


def argument(node: Node) -> Array:
    with at(node):
        if node.tag == "!hal.buffer_view":
            return parse_value(text(node, "an inline buffer"))
        fields = Fields(node, "an argument")
        return _scalar(fields) if fields.type(("value", "hal.buffer_view")) == "value" else _buffer(fields)


def _scalar(fields: Fields) -> Array:
    fields.allow("type", *ELEMENTS)
    if len(elements := [key for key in fields if key != "type"]) != 1:
        raise Error("a value needs one key that is its type, as in 'i32: 7'")
    with at(fields[elements[0]]):
        return parse_value(f"{elements[0]}={fields.text(elements[0])}")


def _buffer(fields: Fields) -> Array:
    """MLIR's integers have no sign, so an unsigned one is passed as its bits."""
    fields.allow("type", "shape", "element_type", "encoding_type", "contents", "contents_generator")
    if "encoding_type" in fields and fields.text("encoding_type") != "1":
        raise Error("the only encoding_type is 1, dense and row-major", place(fields["encoding_type"]))
    if "contents" in fields and "contents_generator" in fields:
        raise Error("give either contents or contents_generator, not both", place(fields["contents_generator"]))
    shape, (element, unsigned) = _shape(fields["shape"]) if "shape" in fields else "", _element(fields)
    array = parse_value(f"{shape}{element}=0")
    if "contents_generator" in fields:
        _generate(array, fields["contents_generator"], unsigned)
    elif "contents" in fields:
        with at(node := fields["contents"]):
            contents = fields.text("contents")
            if node.tag == "tag:yaml.org,2002:binary":
                return _decoded(contents, array)
            return parse_value(f"{shape}{'u' if unsigned else ''}{element}={contents}")
    return array


def _shape(node: Node) -> str:
    """As the start of a value: `2x3x`."""
    if isinstance(node, SequenceNode):
        sizes = [(text(size, "a size"), size) for size in node.value]
    else:
        sizes = [(size.strip(), node) for size in text(node, "a shape").split("x") if node.value]
    for size, where in sizes:
        if not re.fullmatch("[0-9]+", size):
            raise Error(f"'{size}' is not a size; write a shape as [2, 3] or 2x3", place(where))
    return "".join(f"{size}x" for size, _ in sizes)


def _element(fields: Fields) -> tuple[str, bool]:
    """The element, and whether it is unsigned."""
    name = fields.text("element_type")
    if re.fullmatch("[0-9]{1,10}", name) and int(name) >> 24 in _KINDS:
        name = f"{_KINDS[int(name) >> 24]}{int(name) & 255}"
    with at(fields["element_type"]):
        dtype(element := re.sub("^[su]i", "i", name))
    return element, name.startswith("ui")


def _decoded(contents: str, like: Array) -> Array:
    try:
        data = base64.b64decode("".join(contents.split()), validate=True)
    except ValueError as error:
        raise Error(f"the contents are not base64 ({error})") from None
    if len(data) != like.nbytes:
        raise Error(f"the contents have {len(data)} bytes, but the shape and the element type need {like.nbytes}")
    return np.frombuffer(data, np.uint8 if like.dtype == bool else like.dtype).astype(like.dtype).reshape(like.shape)


def _generate(zeros: Array, node: Node, unsigned: bool) -> None:
    seed = text(node, "a generator")
    if node.tag == _IDENTITY:
        if zeros.ndim != 2:
            raise Error(f"an identity matrix has rank 2, not {zeros.ndim}", place(node))
        np.fill_diagonal(zeros, 1)
    elif node.tag != _RANDOM:
        raise Error(f"unknown generator; choose {_IDENTITY} or {_RANDOM} SEED", place(node))
    elif not re.fullmatch("[0-9]{1,10}", seed) or int(seed) >> 32:
        raise Error(f"the seed must be a whole number from 0 to {2**32 - 1}, not '{seed}'", place(node))
    else:
        octets = np.fromiter(_pseudorandom(int(seed)), np.int16, zeros.size)
        zeros[...] = octets.reshape(zeros.shape) - (0 if unsigned else 128)


def _pseudorandom(state: int) -> Iterator[int]:
    while True:
        state = state * 48271 % 2**32 % 2147483647
        yield state >> 8 & 255
