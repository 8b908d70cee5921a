"""Matches diagnostics against the `expected-error {{...}}` comments of a source."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gemmc.errors import Diagnostic, Error, Place, Source

_COMMENT = re.compile(
    r"expected-(?P<severity>error|warning|note|remark)(?P<regex>-re)? *"
    r"(?:@(?P<where>[+-]\d+|above|below|unknown))? *\{\{(?P<text>.*)\}\}\s*$"
)


@dataclass(frozen=True)
class _Expectation:
    severity: str
    text: str
    pattern: re.Pattern[str]
    line: int | None
    written_at: Place

    def fits(self, diagnostic: Diagnostic) -> bool:
        place = diagnostic.place
        line = place.line if place and place.file == self.written_at.file else None
        same = (self.severity, self.line) == (diagnostic.severity, line)
        return same and self.pattern.search(diagnostic.message) is not None


def mismatches(source: Source, diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """An error for each diagnostic that no comment expects, and for each comment that no diagnostic meets."""
    expected = list(_expectations(source))
    unmet = list(expected)
    errors = []
    for diagnostic in diagnostics:
        if met := next((item for item in unmet if item.fits(diagnostic)), None):
            unmet.remove(met)
        elif not any(item.fits(diagnostic) for item in expected):
            message = f"unexpected {diagnostic.severity}: {diagnostic.message}"
            errors.append(Diagnostic("error", message, diagnostic.place))
    for item in unmet:
        errors.append(Diagnostic("error", f'expected {item.severity} "{item.text}" was not produced', item.written_at))
    return errors


def _expectations(source: Source) -> Iterator[_Expectation]:
    lines = enumerate(source.text.split("\n"), 1)
    comments = {number: comment for number, line in lines if (comment := _COMMENT.search(line))}
    for number, comment in comments.items():
        place, where, text = Place(source.name, number, comment.start() + 1), comment["where"], comment["text"]
        line = number
        if step := {"above": -1, "below": 1}.get(where):
            while line in comments:
                line += step
        elif where and where != "unknown":
            line += int(where)
        pieces = re.split(r"\{\{(.*?\}*)\}\}", text) if comment["regex"] else [text]
        try:
            pattern = re.compile("".join(f"(?:{p})" if n % 2 else re.escape(p) for n, p in enumerate(pieces)))
        except re.error as error:
            raise Error(f"this regular expression is invalid: {error.msg}", place) from None
        yield _Expectation(comment["severity"], text, pattern, None if where == "unknown" else line, place)
