"""The transforms, one a module. `api` gathers their functions, and each pass class loads from here on first use."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name.endswith("Pass"):
        return getattr(import_module("gemmc.passes.catalog"), name)
    raise AttributeError(f"module 'gemmc.passes' has no attribute {name!r}")
