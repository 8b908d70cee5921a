"""Cuts the long hexadecimal constants out of MLIR text as it is read, so that no stage holds them as text.

dense<"0x0000803F...">    =>    dense<"blob 0">, and the bytes of blob 0
"""

from __future__ import annotations

import binascii
import re

from gemmc.limits import DATA_BYTES

REFERENCE = re.compile(r"blob (\d+)")
_DIGITS = b"(?=[0-9A-Fa-f]{%d})" % (2 * DATA_BYTES)
_DENSE = re.compile(rb'dense<\s*"(0x)' + _DIGITS)
_RESOURCE = re.compile(rb':\s*"(0x[0-9A-Fa-f]{8})' + _DIGITS)  # Its first digits are an alignment.
_RESOURCES = b"{-#"
_OPENING = 4 * DATA_BYTES
"""So much of the end of the text may be the start of a constant that is not yet known to be long."""


class Cutter:
    """`text` and `blobs` hold what has been fed so far."""

    def __init__(self) -> None:
        self.text = bytearray()
        self.blobs: list[bytes] = []
        self.done = 0
        """How much of the text holds no more constants."""
        self._seen = 0
        self._in_resources = False

    def feed(self, chunk: bytes) -> None:
        text = self.text
        text += chunk
        while opening := self._next_opening():
            self.done = opening.start()
            if (end := text.find(b'"', max(opening.end(), self._seen))) < 0:
                self._seen = len(text)
                return
            self._cut(opening, end)
            self.done = self._seen = opening.start(1)
        self.done = max(self.done, len(text) - _OPENING)

    def _next_opening(self) -> re.Match[bytes] | None:
        if not self._in_resources:
            if dense := _DENSE.search(self.text, self.done):
                return dense
            self._in_resources = self.text.find(_RESOURCES, self.done) >= 0
        return _RESOURCE.search(self.text, self.done) if self._in_resources else None

    def _cut(self, opening: re.Match[bytes], end: int) -> None:
        try:
            with memoryview(self.text) as view, view[opening.end() : end] as digits:
                blob = binascii.a2b_hex(digits)
        except binascii.Error:  # It stays, and the parser says what is wrong with it.
            return
        self.text[opening.start(1) : end] = b"blob %d" % len(self.blobs)
        self.blobs.append(blob)
