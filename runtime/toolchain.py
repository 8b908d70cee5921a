"""Finds the C compiler and builds shared libraries with it."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from gemmc.errors import Error

FLAGS = (
    "-O2",
    "-std=gnu11",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fPIC",
    "-pipe",
)
_INSTALL = "install GCC or Clang, or one with `pip install 'gemmc[cc]'`"


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]

    @staticmethod
    def find() -> Compiler:
        try:
            chosen = shlex.split(os.environ.get("CC", ""))
        except ValueError as error:
            raise Error(f"cannot read the environment variable CC: {error}") from None
        for name in chosen[:1] or ("cc", "gcc", "clang"):
            if path := shutil.which(name):
                return Compiler((path, *chosen[1:]))
        if not chosen and (zig := find_spec("ziglang")) and zig.origin:
            return Compiler((str(Path(zig.origin).with_name("zig")), "cc"))
        problem = f"the C compiler '{chosen[0]}' that CC names was not found" if chosen else "no C compiler was found"
        remedy = "name GCC or Clang in CC, unset CC and `pip install 'gemmc[cc]'`" if chosen else _INSTALL
        raise Error(f"{problem}; {remedy}, or use the back end 'interp'")

    @property
    def identity(self) -> object:
        """Changes when the compiler does, without the cost of running it."""
        status = os.stat(self.command[0])
        return self.command, status.st_size, status.st_mtime_ns

    def build(self, text: str | Sequence[str], flags: Sequence[str] = ()) -> bytes:
        """A shared library. Several texts are compiled side by side."""
        import tempfile
        from concurrent.futures import ThreadPoolExecutor

        texts = [text] if isinstance(text, str) else text
        with tempfile.TemporaryDirectory(prefix="gemmc-") as folder, ThreadPoolExecutor(len(texts)) as pool:
            paths = [Path(folder, f"kernel{number or ''}.c") for number in range(len(texts))]
            for path, each in zip(paths, texts, strict=True):
                path.write_text(each)
            if len(paths) > 1:
                paths = [*pool.map(lambda path: self._make(path.with_suffix(".o"), *flags, "-c", path), paths)]
            return self._make(Path(folder, "kernel.so"), "-shared", *flags, *paths, "-lm", "-pthread").read_bytes()

    def _make(self, output: Path, *arguments: str | Path) -> Path:
        import subprocess

        command = [*self.command, *FLAGS, *arguments, "-o", output]
        try:
            finished = subprocess.run(command, capture_output=True, text=True, errors="replace")
        except OSError as error:
            raise Error(f"cannot run the C compiler {self.command[0]}: {error.strerror}") from None
        if finished.returncode == 0 and output.exists():
            return output
        problem = f"the C compiler {self.command[0]} failed with status {finished.returncode}"
        raise Error(f"{problem}; gemmc needs a working GCC or Clang\n{finished.stderr[:2000]}".rstrip())
