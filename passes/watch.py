"""Lets observers see the IR after each schedule step and each lowering stage."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from xdsl.ir import Operation

Watcher = Callable[[Operation, Operation | str], None]
"""Takes the payload, and the transform op that has just run on it or the name of the stage."""

_watchers: ContextVar[tuple[Watcher, ...]] = ContextVar("watchers", default=())


def finished(root: Operation, step: Operation | str) -> None:
    for watcher in _watchers.get():
        watcher(root, step)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    token = _watchers.set((*_watchers.get(), watcher))
    try:
        yield
    finally:
        _watchers.reset(token)


@contextmanager
def unwatched() -> Iterator[None]:
    """For the steps within a step."""
    token = _watchers.set(())
    try:
        yield
    finally:
        _watchers.reset(token)
