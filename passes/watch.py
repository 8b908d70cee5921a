"""Lets one observer see the IR after each schedule step and each lowering stage."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from xdsl.ir import Operation

Watcher = Callable[[Operation, Operation | str], None]
"""Takes the payload, and the transform op that has just run on it or the name of the stage."""

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def finished(root: Operation, step: Operation | str) -> None:
    if watcher := _watcher.get():
        watcher(root, step)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
