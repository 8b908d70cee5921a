"""The `gemmc` command: picks a subcommand, and turns whatever goes wrong in it into a message and an exit status."""

from __future__ import annotations

__lazy_modules__ = ["importlib.metadata", "shlex", "tempfile", "traceback"]

import atexit
import gc
import re
import shlex
import sys
import tempfile
import traceback
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from io import TextIOWrapper

from gemmc.compiler.cli.files import read_input
from gemmc.errors import Error, Source

COMMANDS = {
    "opt": "Run passes on MLIR text and print the result.",
    "run": "Compile a function, call it and print its results.",
    "emit": "Print the C or CUDA that `run` would build.",
    "bench": "Check a function, and time it beside this machine's limits and NumPy.",
    "tune": "Search for a faster schedule, and print the module with it.",
    "verify": "Test that no schedule step or lowering stage changes a result.",
    "explain": "Show the loop nest, the working sets and the likely bottleneck.",
    "trace": "Replay one of IREE's YAML call traces.",
    "webnn": "Run WebNN's conformance data for gemm.",
}
"""Each is a module of this package, loaded only when chosen, with `parse_arguments(parser, words)` and
`main(arguments, source)`."""

REFUSED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    gc.set_threshold(200_000)  # IR and classes are long-lived: scanning them often, or at exit, only costs time.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    source = Source("")
    try:
        name, *rest = [re.sub(r"^-(?=[a-z][\w-])", "--", word) for word in words] or [""]
        if name not in COMMANDS:
            _top_level().parse_args([name] if name else [])
        command = import_module(f"gemmc.compiler.cli.{name}")
        arguments = command.parse_arguments(_parser(f"gemmc {name}", COMMANDS[name]), rest)
        source = read_input(arguments.file)
        with source.quoted_in_errors():
            return int(command.main(arguments, source))
    except Error as error:
        print(error, file=sys.stderr)
    except MemoryError:
        print("error: out of memory", file=sys.stderr)
    except BrokenPipeError:
        return PIPE_CLOSED
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        print(f"gemmc: internal error: {type(error).__name__}: {error}", file=sys.stderr)
        print(f"This is a bug in gemmc. {_save_reproducer(words, source)}", file=sys.stderr)
    return REFUSED


def _parser(program: str, description: str) -> ArgumentParser:
    return ArgumentParser(program, None, description, formatter_class=RawDescriptionHelpFormatter, allow_abbrev=False)


def _top_level() -> ArgumentParser:
    parser = _parser("gemmc", "A small tiling compiler for matrix products, on MLIR text.")
    parser.epilog = "`gemmc COMMAND --help` describes a command."
    parser.add_argument("--version", action="version", version=_version())
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, description in COMMANDS.items():
        commands.add_parser(name, help=description)
    return parser


def _version() -> str:
    return f"gemmc {version('gemmc')}"


def _save_reproducer(words: Sequence[str], source: Source) -> str:
    """Write the input, then as comments the command line and the traceback. Return where they went."""
    report = f"{shlex.join(['gemmc', *words])}\n{_version()}, Python {sys.version}\n{traceback.format_exc()}"
    comments = "".join(f"// {line}\n" for line in report.splitlines())
    try:
        with tempfile.NamedTemporaryFile(prefix="gemmc-reproducer-", suffix=".mlir", delete=False) as file:
            file.write(f"{source.text}\n{comments}".encode(errors="backslashreplace"))
    except OSError as error:
        return f"No reproducer could be written: {error.strerror}"
    return f"Please report it with the reproducer {file.name}"
