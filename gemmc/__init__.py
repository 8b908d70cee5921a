"""gemmc: a small tiling compiler for matrix products. The public names load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

from gemmc.errors import Error

if TYPE_CHECKING:
    from gemmc.compiler.module import Module, compile

__all__ = ["Error", "Module", "compile"]


def __getattr__(name: str) -> object:
    if name in ("Module", "compile"):
        return getattr(import_module("gemmc.compiler.module"), name)
    if name in ("dialects", "passes"):
        return import_module(f"gemmc.{name}")
    raise AttributeError(f"module 'gemmc' has no attribute {name!r}")
