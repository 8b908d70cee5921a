"""Shows on a terminal what a long compilation is doing. The line is gone when that ends."""

from __future__ import annotations

__lazy_modules__ = ["rich.console", "rich.progress"]

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread
from time import monotonic

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn
from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.passes.watch import watching

PATIENCE = 2.0
"""The seconds before anything is shown."""


@contextmanager
def showing_progress(name: str) -> Iterator[None]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    steps, start, done = ["reading"], monotonic(), Event()

    def note(_: Operation, step: Operation | str) -> None:
        steps.append(step if isinstance(step, str) else ir.word(step, "pass_name", step.name))

    def show() -> None:
        if done.wait(PATIENCE):
            return
        columns, console = (SpinnerColumn(), TextColumn("{task.description}", markup=False)), Console(stderr=True)
        with Progress(*columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False) as line:
            task = line.add_task("")
            while not done.wait(0.1):
                line.update(
                    task, description=f"compiling {name}, {monotonic() - start:.0f} s: step {len(steps)}, {steps[-1]}"
                )

    (display := Thread(target=show)).start()
    try:
        with watching(note):
            yield
    finally:
        done.set()
        display.join()
