"""Finds the C compiler and builds shared libraries with it."""

from __future__ import annotations

__lazy_modules__ = ["subprocess", "tempfile"]

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen

from gemmc import host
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
        if sys.platform == "win32":
            raise Error("compiled code needs Linux or macOS; on Windows use WSL, or the back end 'interp'")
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
        """Changes when the compiler does, without the cost of running it. It names the CPU, which CC may target."""
        status = os.stat(self.command[0])
        return self.command, status.st_size, status.st_mtime_ns, sorted(host.features())

    def build(self, text: str | Sequence[str], flags: Sequence[str] = ()) -> bytes:
        """A shared library. Several texts are compiled side by side."""
        texts = [text] if isinstance(text, str) else text
        flags = [*FLAGS, *self._for_zig(flags)] if self._is_zig else [*FLAGS, *flags]
        try:
            with tempfile.TemporaryDirectory(prefix="gemmc-") as folder:
                paths = [Path(folder, f"kernel{number or ''}.c") for number in range(len(texts))]
                for path, each in zip(paths, texts, strict=True):
                    path.write_text(each, "utf-8")
                if len(paths) > 1:
                    paths = self._make({path.with_suffix(".o"): [*flags, "-c", path] for path in paths})
                (library,) = self._make({Path(folder, "kernel.so"): ["-shared", *flags, *paths, "-lm", "-pthread"]})
                return library.read_bytes()
        except OSError as error:
            raise Error(f"cannot write the C compiler's temporary files: {error.strerror}; set TMPDIR") from None

    @property
    def _is_zig(self) -> bool:
        return any(Path(word).name.startswith("zig") for word in self.command)

    @staticmethod
    def _for_zig(flags: Sequence[str]) -> list[str]:
        """Unless it is given a CPU, zig builds for this machine's. It takes Arm's extensions as part of that name."""
        extensions = [flag.partition("+")[2] for flag in flags if flag.startswith("-march=")]
        return ["+".join(["-mcpu=baseline", *extensions]), *(flag for flag in flags if not flag.startswith("-march="))]

    def _make(self, jobs: Mapping[Path, Sequence[str | Path]]) -> list[Path]:
        """Run the compiler for each output, with its arguments, all at once."""
        with ExitStack() as running:
            processes = [running.enter_context(self._start(*arguments, "-o", to)) for to, arguments in jobs.items()]
            messages = [process.communicate()[0] for process in processes]
        for output, process, message in zip(jobs, processes, messages, strict=True):
            if process.returncode or not output.exists():
                problem = f"the C compiler {self.command[0]} failed with status {process.returncode}"
                raise Error(f"{problem}; gemmc needs a working GCC or Clang\n{message[:2000]}".rstrip())
        return list(jobs)

    def _start(self, *arguments: str | Path) -> Popen[str]:
        try:
            return Popen([*self.command, *arguments], stdout=PIPE, stderr=STDOUT, text=True, errors="replace")
        except OSError as error:
            raise Error(f"cannot run the C compiler {self.command[0]}: {error.strerror}") from None
