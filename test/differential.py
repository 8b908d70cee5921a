"""Runs a program as C and on the interpreter, and compares the two."""

import os
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import pytest

import gemmc
from gemmc.runtime.dtypes import dtype
from gemmc.runtime.toolchain import Compiler

FLOATS = ("f16", "bf16", "f32", "f64")
INTEGERS = ("i1", "i8", "i16", "i32", "i64", "index")


def native(text: str, threads: int = 2) -> Any:
    """The module as C, in which a warning is an error."""
    with mock.patch.dict(os.environ, CC=f"{os.environ.get('CC') or Compiler.find().command[0]} -Wall -Werror"):
        return gemmc.compile(text, threads=threads)


def outcome(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """The results, and then what has become of each array argument."""
    copies = [argument.copy() if isinstance(argument, np.ndarray) else argument for argument in arguments]
    results = function(*copies)
    listed = [] if results is None else list(results) if isinstance(results, tuple) else [results]
    return [*listed, *(copy for copy in copies if isinstance(copy, np.ndarray))]


def assert_same(found: list[Any], wanted: list[Any], what: str, tolerance: float = 0, zero_signs: bool = True) -> None:
    """Every NaN equals every other."""
    assert len(found) == len(wanted), what
    for at, (ours, theirs) in enumerate(zip(map(np.asarray, found), map(np.asarray, wanted), strict=True)):
        message = f"value {at} of {what}"
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), message
        if ours.dtype.kind in "bi":
            np.testing.assert_array_equal(ours, theirs, message)
            continue
        with np.errstate(invalid="ignore"):
            ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=0, err_msg=message)
        if zero_signs:
            np.testing.assert_array_equal(np.signbit(ours[theirs == 0]), np.signbit(theirs[theirs == 0]), message)


class Pair:
    """One module on both back ends."""

    def __init__(self, text: str, threads: int = 2) -> None:
        self.c, self.reference = native(text, threads), gemmc.compile(text, backend="interp")

    def agree(self, name: str, *arguments: Any, tolerance: float = 0, zero_signs: bool = True) -> None:
        wanted = outcome(self.reference[name], *arguments)
        assert wanted, f"@{name} gives nothing to compare"
        assert_same(outcome(self.c[name], *arguments), wanted, f"@{name}", tolerance, zero_signs)

    def both_refuse(self, name: str, *arguments: Any, match: str) -> None:
        with pytest.raises(gemmc.Error):
            outcome(self.reference[name], *arguments)
        with pytest.raises(gemmc.Error, match=match) as caught:
            outcome(self.c[name], *arguments)
        assert caught.value.place is not None


def numbers(*shape: int, element: str = "f32", seed: int = 0) -> Any:
    """Small whole numbers, whose sums are exact in any order."""
    drawn = np.random.default_rng([seed, *shape]).integers(-3, 4, shape)
    return np.asarray(drawn > 0 if element == "i1" else drawn).astype(dtype(element))
