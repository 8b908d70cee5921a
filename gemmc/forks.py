"""Makes `os.fork` wait for the threads that are importing or compiling.

A child has none of its parent's other threads. It would wait for ever for the import locks that they hold.
"""

from __future__ import annotations

import logging  # noqa: F401  Its hook takes a lock that imports need. Registered before ours, it runs after ours.
import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition, get_ident

_PATIENCE_SECONDS = 120
_changed = Condition()
_busy_threads: list[int] = []


@contextmanager
def delaying_forks() -> Iterator[None]:
    with _changed:
        _busy_threads.append(get_ident())
    try:
        yield
    finally:
        with _changed:
            _busy_threads.remove(get_ident())
            _changed.notify_all()


def _wait_for_others() -> None:
    _changed.acquire()
    _changed.wait_for(lambda: set(_busy_threads) <= {get_ident()}, _PATIENCE_SECONDS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_for_others, after_in_parent=_changed.release, after_in_child=_changed.release)
