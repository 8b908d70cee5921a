"""The IR of a front end as a source. It is built only if the cache lacks its kernel, which spares importing xDSL."""

from __future__ import annotations

__lazy_modules__ = ["gemmc.dialects"]

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gemmc.dialects import to_text
from gemmc.errors import Source

if TYPE_CHECKING:
    from xdsl.ir import Operation


class Generated(Source):
    def __init__(self, description: object, build: Callable[[], Operation]) -> None:
        """The repr of `description` must determine the module that `build` gives."""
        self._description, self._build = description, build

    @property
    def key(self) -> object:
        return self._description

    @cached_property
    def text(self) -> str:  # type: ignore[override]
        return to_text(self._build())

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.text,)
