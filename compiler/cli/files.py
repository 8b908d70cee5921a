"""The command line's input and output, where `-` is the standard stream."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gemmc.errors import Error, Source


def read_input(name: str) -> Source:
    if name != "-":
        return Source.read(Path(name))
    if sys.stdin is None:
        raise Error("standard input is closed; name a file")
    return Source.decode(sys.stdin.buffer, "<stdin>")


def write_output(name: str, text: str) -> None:
    with _writing(name):
        if name == "-":
            _print(text)
        else:
            write_file(name, [text.encode()])


def write_file(name: str, pieces: Iterable[bytes]) -> None:
    """A regular file is replaced at once or not at all; a device or a pipe is written to."""
    path = Path(name)
    with _writing(name):
        if is_stream(name):
            with path.open("ab") as stream:
                stream.writelines(pieces)
        else:
            _replace(Path(os.path.realpath(path)), pieces)


def is_stream(name: str) -> bool:
    is_special = os.path.exists(name) and not os.path.isfile(name)
    return name == "-" or name.startswith(("/dev/std", "/dev/fd/")) or is_special


@contextmanager
def _writing(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write {'the output' if name == '-' else name}: {error.strerror}") from None


def _print(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit would fail again.
        raise


def _replace(path: Path, pieces: Iterable[bytes]) -> None:
    draft = path.with_name(f".gemmc-{os.urandom(8).hex()}")
    try:
        with draft.open("wb") as stream:
            stream.writelines(pieces)
        if path.exists():
            path.open("ab").close()  # A rename alone would overwrite a read-only file.
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
