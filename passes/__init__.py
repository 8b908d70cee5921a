"""The passes. `api` gathers their functions, and each pass class loads from here on first use."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name.endswith("Pass"):
        registry = import_module("gemmc.passes.registry")
        for flag, path in registry.PASSES.items():
            if path.endswith(f".{name}"):
                return registry.pass_class(flag)
    raise AttributeError(f"module 'gemmc.passes' has no attribute {name!r}")
