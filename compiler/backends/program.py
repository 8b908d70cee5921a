"""What a back end gives, and how the cache stores its errors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from gemmc.errors import Diagnostic, Place, Source
from gemmc.runtime.arguments import Backend
from gemmc.runtime.signature import Signature

Program = dict[str, tuple[Signature, Backend]]


class Binding(NamedTuple):
    """Asks for one function, given the number and shape of each bound argument."""

    function: str
    shapes: Sequence[tuple[int, tuple[int, ...]]]


def failures_to_json(failures: Sequence[Diagnostic], source: Source) -> list[Any]:
    """Without the source's name, as the same text may come back under another."""
    return [(text, at._replace(file="") if at and at.file == source.name else at) for _, text, at in failures]


def failures_from_json(failures: Sequence[Any], source: Source) -> list[Diagnostic]:
    return [Diagnostic("error", text, at and Place(at[0] or source.name, *at[1:])) for text, at in failures]
