"""The kernel cache. An entry is one file: a shared library, a JSON description, its length, and their digest."""

from __future__ import annotations

__lazy_modules__ = ["tempfile"]

import _ctypes
import ctypes
import json
import os
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from gemmc import errors
from gemmc.errors import Error

MAX_BYTES = 256 << 20
_DIGEST, _LENGTH = 32, 8
Description = dict[str, Any]


def load(key: object, build: Callable[[], tuple[bytes, Description]]) -> tuple[ctypes.CDLL, Description]:
    """The library for `key`, built now unless a sound copy is stored. Its description says if it is "private".

    A private library is a copy with globals of its own, which lasts as long as the object or one of its functions.
    """
    path = folder() / f"{sha256(ascii((key, _fingerprint())).encode()).hexdigest()[:40]}.so"
    data = _read(path)
    if not (stored := data is not None):
        library, description = build()
        text = json.dumps(description).encode()
        data = library + text + len(text).to_bytes(_LENGTH, "little")
        stored = _write(path, data + sha256(data).digest())
    assert data is not None
    description = json.loads(data[-_LENGTH - int.from_bytes(data[-_LENGTH:], "little") : -_LENGTH])
    if stored and not description.get("private"):
        with suppress(OSError):  # Another process may have evicted it, or the folder may forbid execution.
            return ctypes.CDLL(str(path)), description
    return load_copy(data, description.get("private", False)), description


def folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("GEMMC_CACHE_DIR") or Path(home, "gemmc")).absolute()


@cache
def _fingerprint() -> str:
    """Of gemmc's own source, so that an edited compiler never serves an old kernel."""
    digest = sha256()
    for top, folders, names in os.walk(Path(errors.__file__).parent, followlinks=True):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for name in sorted(names):
            digest.update(Path(top, name).read_bytes())
    return digest.hexdigest()


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022


def _read(path: Path) -> bytes | None:
    with suppress(OSError):
        if _is_private(path.parent.stat()) and _is_private(path.stat()):
            data = path.read_bytes()
            if sha256(data[:-_DIGEST]).digest() == data[-_DIGEST:]:
                with suppress(OSError):  # A read-only cache still serves.
                    os.utime(path)
                return data[:-_DIGEST]
    return None


def _write(path: Path, data: bytes) -> bool:
    """Says whether it could. Code is never loaded from a folder in which others could replace it."""
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not _is_private(path.parent.stat()):
            return False
        with tempfile.NamedTemporaryFile(
            dir=path.parent, prefix=path.stem, suffix=".so", delete_on_close=False
        ) as file:
            file.write(data)
            file.close()
            os.replace(file.name, path)
    except OSError:
        return False
    _evict(path.parent)
    return True


def _evict(folder: Path) -> None:
    """Remove the entries used longest ago, with what killed writers left, until the rest fit."""
    with suppress(OSError):
        entries = {path: path.stat() for path in folder.glob("[0-9a-f]" * 40 + "*.so")}
        total = 0
        for path in sorted(entries, key=lambda path: -entries[path].st_mtime):
            total += entries[path].st_size
            if total > MAX_BYTES:
                path.unlink()


def load_copy(data: bytes, private: bool) -> ctypes.CDLL:
    try:
        with tempfile.NamedTemporaryFile(prefix="gemmc-", suffix=".so") as file:
            file.write(data)
            file.flush()
            copy = ctypes.CDLL(file.name)
    except OSError as error:
        raise Error(f"cannot load the compiled kernel: {error}") from None
    if private:
        weakref.finalize(copy, _unload, copy._handle).atexit = False
    return copy


def _unload(handle: int) -> None:
    """The pool's threads never end, so a library that has started one must stay."""
    has_workers = getattr(ctypes.CDLL(None, handle=handle), "gemmc_has_workers", None)
    if has_workers is None or not ctypes.cast(has_workers, ctypes.POINTER(ctypes.c_int))[0]:
        _ctypes.dlclose(handle)
