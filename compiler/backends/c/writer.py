"""Collects the statements of a C function, and drops the definitions that nothing needs."""

from __future__ import annotations

import re
from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

_NAME = re.compile(r"\b[A-Za-z]\w*")


class _Statement(NamedTuple):
    depth: int
    text: str
    defines: str | None


class Outline(NamedTuple):
    lines: list[str]
    captured: dict[str, str]
    """The type of each outer variable that the lines use."""


class Writer:
    def __init__(self) -> None:
        self.statements: list[_Statement] = []
        self.depth = 1
        self.counts: Counter[str] = Counter()
        self.known: ChainMap[tuple[str, str], str] = ChainMap()
        self.types: dict[str, str] = {}
        """Of each variable, as a parameter would have it."""
        self.sinking: set[str | None] = set()
        self.hint = "v"
        """What the next variables are named after."""

    def name(self, hint: str | None = None) -> str:
        """A new identifier. Its number keeps it apart from every keyword, macro and library function."""
        stem = re.sub(r"[^A-Za-z0-9]+", "_", hint or self.hint).lstrip("_0123456789").rstrip("_").lower()[:24] or "v"
        self.counts[stem] += 1
        return f"{stem}_{self.counts[stem] - 1}"

    def line(self, text: str, defines: str | None = None) -> None:
        self.statements.append(_Statement(self.depth, text, defines))

    def variable(self, type: object, value: str | None = None, hint: str | None = None) -> str:
        name = self.name(hint)
        self.types[name] = str(type)
        self.line(f"{type}{'' if str(type).endswith('*') else ' '}{name}{f' = {value}' if value else ''};", name)
        return name

    def let(self, type: object, value: str, hint: str | None = None) -> str:
        """A name for an expression that reads no memory, which is shared with an equal one in scope."""
        if (key := (str(type), value)) not in self.known:
            self.known[key] = self.variable(type, value, hint)
        return self.known[key]

    def load(self, type: object, value: str) -> str:
        """A variable that reads memory. It sinks to its first use, which keeps fewer registers busy."""
        self.sinking.add(name := self.variable(type, value))
        return name

    def assign(self, name: str, value: str) -> None:
        if name != value:
            self.line(f"{name} = {value};", name)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{".lstrip())
        self.depth, self.known = self.depth + 1, self.known.new_child()
        yield
        self.depth, self.known = self.depth - 1, self.known.parents
        self.line("}")

    @contextmanager
    def outlined(self) -> Iterator[Outline]:
        """Write the body of another function, which may use the variables in scope. It is filled in at the end."""
        outer, visible, outline = (self.statements, self.depth, self.known), dict(self.types), Outline([], {})
        self.statements, self.depth, self.known = [], 1, ChainMap()
        yield outline
        outline.lines.append(text := self.text())
        outline.captured.update({name: visible[name] for name in _NAME.findall(text) if name in visible})
        self.statements, self.depth, self.known = outer

    def text(self) -> str:
        definitions = defaultdict(list)
        for statement in self.statements:
            definitions[statement.defines].append(statement.text)
        live: set[str | None] = {None}
        pending = list(definitions[None])
        while pending:
            for name in set(_NAME.findall(pending.pop())) - live:
                live.add(name)
                pending += definitions.get(name, ())
        ordered = self._sunk(statement for statement in self.statements if statement.defines in live)
        return "".join(f"{'  ' * depth}{text}\n" for depth, text, _ in ordered)

    def _sunk(self, statements: Iterable[_Statement]) -> Iterator[_Statement]:
        waiting: dict[str | None, _Statement] = {}
        for statement in statements:
            if statement.defines is None or statement.text.startswith(f"{statement.defines} ="):  # It has an effect.
                yield from waiting.values()
                waiting.clear()
            elif waiting:
                yield from (waiting.pop(name) for name in _NAME.findall(statement.text) if name in waiting)
            if statement.defines in self.sinking:
                waiting[statement.defines] = statement
            else:
                yield statement
