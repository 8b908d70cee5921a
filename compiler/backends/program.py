"""What a back end gives, and how the cache stores its errors."""

from __future__ import annotations

from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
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


def data_to_json(data: Iterable[bytes], source: Source) -> list[int | str]:
    """Each is one of the source's blobs, or else is spelled out."""
    numbers = {id(blob): number for number, blob in enumerate(source.blobs)}
    return [numbers[id(each)] if id(each) in numbers else b64encode(each).decode() for each in data]


def data_from_json(data: Iterable[int | str], source: Source) -> list[bytes]:
    return [source.blobs[item] if isinstance(item, int) else b64decode(item) for item in data]
