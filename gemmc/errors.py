"""The exceptions that gemmc raises for bad input, and the source text that it quotes."""

from __future__ import annotations

__lazy_modules__ = ["hashlib"]

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from hashlib import sha256
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import BinaryIO, NamedTuple

from gemmc.blobs import Cutter
from gemmc.limits import MAX_TEXT_BYTES

_QUOTED_COLUMNS = 160
_CHUNK_BYTES = 1 << 20


class Place(NamedTuple):
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class Diagnostic(NamedTuple):
    severity: str
    message: str
    place: Place | None = None

    def render(self, source: Source | None = None) -> str:
        """`file:line:column: severity: message`, over the source line where `source` has it."""
        heading = f"{self.place}: " if self.place else ""
        quote = source.quote(self.place) if source and self.place else ""
        return f"{heading}{self.severity}: {self.message}{quote}"


_collected: ContextVar[list[Diagnostic]] = ContextVar("diagnostics")


def report(diagnostic: Diagnostic) -> None:
    """Pass on a remark or a warning: to the innermost `collecting`, or else to standard error."""
    if (collected := _collected.get(None)) is None:
        print(diagnostic.render(), file=sys.stderr)
    else:
        collected.append(diagnostic)


@contextmanager
def collecting() -> Iterator[list[Diagnostic]]:
    token = _collected.set([])
    try:
        yield _collected.get()
    finally:
        _collected.reset(token)


class Error(Exception):
    """A refusal: the input is at fault, and the message says what, why and how to mend it."""

    def __init__(self, message: str, place: Place | None = None, notes: Sequence[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.place = place
        self.notes = tuple(notes)
        self.source: Source | None = None

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return (Diagnostic("error", self.message, self.place), *self.notes)

    def __str__(self) -> str:
        return "\n".join(diagnostic.render(self.source) for diagnostic in self.diagnostics)


class ShapeError(Error, ValueError):
    """Arrays whose ranks or sizes do not fit. NumPy raises a ValueError for those, so this is one too."""


@dataclass
class Source:
    """A text and the name that diagnostics give it."""

    text: str
    name: str = "<string>"
    blobs: Sequence[bytes] = field(default=(), repr=False)
    """The long constants that were cut out of the text."""

    @property
    def key(self) -> object:
        """What the kernel cache knows it by."""
        return self.text, [sha256(blob).hexdigest() for blob in self.blobs]

    @staticmethod
    def of(text: str, name: str = "<string>") -> Source:
        """Of text that may hold long constants."""
        (cutter := Cutter()).feed(text.encode(errors="surrogatepass"))
        return Source(cutter.text.decode(errors="surrogatepass"), name, cutter.blobs)

    @staticmethod
    def decode(stream: BinaryIO, name: str) -> Source:
        cutter = Cutter()
        while chunk := stream.read(_CHUNK_BYTES):
            cutter.feed(chunk)
            if cutter.done > MAX_TEXT_BYTES:
                raise Error(f"{name} is larger than {MAX_TEXT_BYTES >> 20} MiB; write its constants in hexadecimal")
        data = cutter.text
        try:
            return Source(TextIOWrapper(BytesIO(data), "utf-8-sig").read(), name, cutter.blobs)
        except UnicodeDecodeError as error:
            place = Place(name, data.count(b"\n", 0, error.start) + 1, error.start - data.rfind(b"\n", 0, error.start))
            raise Error("this is not UTF-8 text; save the file as UTF-8", place) from None

    @staticmethod
    def read(path: Path) -> Source:
        try:
            with path.open("rb") as stream:
                return Source.decode(stream, str(path))
        except OSError as error:
            raise Error(f"cannot read {path}: {error.strerror}") from None

    def place(self, offset: int) -> Place:
        return Place(self.name, self.text.count("\n", 0, offset) + 1, offset - self.text.rfind("\n", 0, offset))

    def quote(self, place: Place) -> str:
        lines = self.text.split("\n")
        if place.file != self.name or not 1 <= place.line <= len(lines):
            return ""
        start = max(0, place.column - _QUOTED_COLUMNS)
        line = lines[place.line - 1][start : start + 2 * _QUOTED_COLUMNS].rstrip().replace("\t", " ")
        return f"\n{line}\n{' ' * (place.column - 1 - start)}^"

    @contextmanager
    def quoted_in_errors(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            error.source = error.source or self
            raise
        except RecursionError:
            raise Error(f"an expression in {self.name} is too long or too deeply nested; split it up") from None
