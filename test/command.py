"""Runs the `gemmc` command within this process. The fixture `cli` does it."""

import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest

from gemmc.compiler.cli import main

EXAMPLES = Path(__file__).parents[1] / "examples"
EMPTY = "func.func @f() {\n  return\n}\n"


class Finished(NamedTuple):
    status: object
    out: str
    err: str


Cli = Callable[..., Finished]


def runner(monkeypatch: pytest.MonkeyPatch, capfd: pytest.CaptureFixture[str]) -> Cli:
    def call(*words: object, stdin: str = EMPTY) -> Finished:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        try:
            status: object = main([str(word) for word in words])
        except SystemExit as exit:
            status = exit.code
        return Finished(status, *capfd.readouterr())

    return call
