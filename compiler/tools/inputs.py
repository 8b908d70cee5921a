"""A function's arguments, from `--input` texts, from arrays, or made up."""

from __future__ import annotations

import re
from argparse import ArgumentParser
from collections.abc import Sequence

import numpy as np

from gemmc.errors import Error
from gemmc.runtime.arguments import admit, laid_out
from gemmc.runtime.dtypes import Array, dtype
from gemmc.runtime.signature import Signature, Spec
from gemmc.runtime.values import parse_value

BARE_TYPE = re.compile(r"(?:\d+x)*((?:i|f|bf)\d+|index)")


def add_inputs(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="MLIR text, or - for standard input")
    add("--function", "-e", metavar="NAME", type=_bare_name, help="default: main, or the only public one")
    add("--input", action="append", default=[], metavar="VALUE", help="the next argument; a bare 8x9xf32 is random")


def _bare_name(text: str) -> str:
    return text.removeprefix("@")


def make_inputs(signature: Signature, given: Sequence[object] = (), seed: int = 0) -> list[Array]:
    """The first arguments are `given`, as arrays, numbers or texts. A bare type, or none at all, gives random data."""
    specs, random = signature.arguments, np.random.default_rng(seed)
    if len(given) > len(specs):
        raise Error(f"@{signature.name} takes {len(specs)} argument(s), but got {len(given)}")
    inputs = []
    for at, spec in enumerate(specs):
        what = f"argument {at} of @{signature.name}"
        value = given[at] if at < len(given) else _static_type(spec, what)
        if isinstance(value, str):
            value = _read(value.strip(), spec.element, random)
        inputs.append(laid_out(admit(value, spec, what), spec, copy=True))
    return inputs


def _static_type(spec: Spec, what: str) -> str:
    if None in spec.shape:
        example = str(spec).replace("?", "256")
        raise Error(f"{what} is {spec}, whose size is not known; give one --input for each, as in --input={example}")
    if spec.kind == "scalar" and spec.element == "index":
        raise Error(f"{what} is an index, which cannot be made up; give one --input for each, as in --input=4")
    return str(spec)


def _read(text: str, element: str, random: np.random.Generator) -> Array:
    if not (bare := BARE_TYPE.fullmatch(text)):
        return parse_value(text, element)
    return small_integers(parse_value(f"{text}=0").shape, bare[1], random)


def small_integers(shape: Sequence[int], element: str, random: np.random.Generator) -> Array:
    """So small that a sum of their products is exact, in whichever order it is taken."""
    most = 1 if element in ("i1", "f16", "bf16") else 3
    least = 1 if not shape else 0 if element in ("i1", "index") else -most  # A scalar 0 could hide all the rest.
    return np.asarray(random.integers(least, most, tuple(shape), np.int8, endpoint=True)).astype(dtype(element))
