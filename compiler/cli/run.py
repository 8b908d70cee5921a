"""`gemmc run`: compiles a function, calls it on values from the command line and shows its results."""

from __future__ import annotations

import re
import signal
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import gemmc
from gemmc.compiler.backends import BACKENDS
from gemmc.compiler.cli.files import write_output
from gemmc.errors import Error, Source
from gemmc.runtime.signature import Signature
from gemmc.runtime.values import format_value, parse_value, save_value


def parse_arguments(parser: ArgumentParser, words: Sequence[str]) -> Namespace:
    parser.epilog = "A VALUE is '2x3xf32=[1 2 3][4 5 6]', the same without brackets, a splat '2x3xf32=1',\n"
    parser.epilog += "a scalar '7', or '@file.npy'."
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help="MLIR text, or - for standard input")
    add("--function", "-e", metavar="NAME", help="the function to call (default: main, or the only public one)")
    add("--input", action="append", default=[], metavar="VALUE", help="the next argument")
    add("--output", action="append", default=[], type=_npy_path, metavar="@X.npy", help="where the next result goes")
    add_backend(parser)
    add("--hazards", choices=("error", "warn"), default="error", help="whether cuda-sim stops at a fault (default)")
    add("--threads", type=int, metavar="N", help="default: GEMMC_NUM_THREADS, or else every CPU")
    add = parser.add_argument_group("as in mlir-runner; with one of these, no FILE means standard input").add_argument
    add("--entry-point-result", choices=("void", "f32", "i32", "i64"), help="check the result's type and print it bare")
    add("--shared-libs", type=_runner_libraries, metavar="LIBS", help="the runner utilities, which are built in")
    add(*(f"{dash}O{n}" for dash in ("-", "--") for n in range(4)), dest="level", action="store_true", help="no effect")
    arguments = parser.parse_args(words)
    if arguments.file is None:
        if not (arguments.entry_point_result or arguments.shared_libs or arguments.level):
            parser.error("the following arguments are required: FILE")
        arguments.file = "-"
    return arguments


def add_backend(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--backend", choices=BACKENDS, default="c", help="C (default), the interpreter, a GPU or its simulator"
    )


@contextmanager
def interruptible() -> Iterator[None]:
    """Lets Ctrl-C end the process at once. Python would wait for native code to return."""
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _runner_libraries(text: str) -> str:
    for path in filter(None, text.split(",")):
        if not re.fullmatch(r"(lib)?mlir_(c_)?runner_utils(\..*)?", Path(path).name):
            raise ArgumentTypeError(f"cannot load {path}; only mlir_runner_utils and mlir_c_runner_utils are built in")
    return text


def _npy_path(text: str) -> Path:
    if not text.startswith("@") or text == "@":
        raise ArgumentTypeError(f"write a file as @X.npy, not '{text}'")
    return Path(text[1:])


def main(arguments: Namespace, source: Source) -> int:
    module = gemmc.compile(source, backend=arguments.backend, threads=arguments.threads, hazards=arguments.hazards)
    function = module.entry(arguments.function and arguments.function.removeprefix("@"))
    if arguments.entry_point_result:
        _check_entry_point(function.signature, arguments.entry_point_result)
    specs, result_count = function.signature.arguments, len(function.signature.results)
    written = [number for number, spec in enumerate(specs) if spec.kind == "memref" and spec.written]
    shown_count = result_count or len(written)
    if len(arguments.input) != len(specs):
        given = len(arguments.input)
        raise Error(f"the function takes {len(specs)} argument(s), but got {given}; give one --input for each")
    if len(arguments.output) not in (0, shown_count):
        given = len(arguments.output)
        raise Error(f"the function gives {shown_count} value(s), not {given}; give one --output for each, or none")
    inputs = [parse_value(text, spec.element) for text, spec in zip(arguments.input, specs, strict=True)]
    with interruptible():
        returned = function(*inputs)
    shown = [inputs[number] for number in written] if not result_count else returned if result_count > 1 else [returned]
    if arguments.output:
        for value, path in zip(shown, arguments.output, strict=True):
            save_value(value, path)
    else:
        text = _bare if arguments.entry_point_result and result_count else format_value
        write_output("-", "".join(f"{text(value)}\n" for value in shown))
    return 0


def _check_entry_point(signature: Signature, wanted: str) -> None:
    found = ", ".join(spec.element if spec.kind == "scalar" else f"{spec.kind}<{spec}>" for spec in signature.results)
    if (found or "void").replace("index", "i64") != wanted:
        raise Error(f"@{signature.name} gives {found or 'void'}, not {wanted}; change or drop -entry-point-result")


def _bare(number: object) -> str:
    return f"{number:e}" if isinstance(number, np.floating) else str(number)
