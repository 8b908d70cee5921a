"""Imports cuda-bindings, which is optional, and checks what its functions return."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Any

from gemmc.errors import Error

NO_CARD = "the back end 'cuda-sim' runs the same kernels without one"


@cache
def binding(name: str) -> Any:
    """The module `driver` or `nvrtc`."""
    try:
        return import_module(f"cuda.bindings.{name}")
    except ImportError:
        raise Error(f"a GPU needs cuda-bindings, so install gemmc[cuda]; {NO_CARD}") from None


def call(function: Any, *arguments: Any) -> Any:
    """What a function gives after its status: nothing, one value, or the first of several."""
    status, *results = function(*arguments)
    if status:
        raise Error(f"{function.__name__} failed with {status.name}")
    return results[0] if results else None
