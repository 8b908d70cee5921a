"""`gemmc emit`: prints the source code that a back end makes."""

from __future__ import annotations

__lazy_modules__ = [
    "gemmc.compiler.backends.c.build",
    "gemmc.compiler.backends.c.data",
    "gemmc.compiler.backends.cuda.build",
]

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from gemmc import target
from gemmc.compiler.backends.c.build import emit_c
from gemmc.compiler.backends.c.data import data_file
from gemmc.compiler.backends.cuda.build import emit_cuda
from gemmc.compiler.cli.files import is_stream, write_file, write_output
from gemmc.errors import Diagnostic, Source, report


def parse_arguments(parser: ArgumentParser, words: Sequence[str]) -> Namespace:
    add = parser.add_argument
    add("file", metavar="FILE", help="MLIR text, or - for standard input")
    add("--target", choices=("c", "cuda"), default="c", help="the language to print")
    add("--cpu", metavar="NAME", help=f"native, {', '.join(target.CPUS)} (default: GEMMC_CPU, or else native)")
    add("--arch", choices=target.ARCHITECTURES, help="the GPU, for cuda (default: GEMMC_ARCH, or else sm_90a)")
    add("--threads", type=int, metavar="N", help="default: GEMMC_NUM_THREADS, or else every CPU")
    add(
        "-o",
        dest="output",
        default="-",
        metavar="OUT",
        help="the output file, replaced on success; NAME.c gets a NAME.h, and NAME.c.bin for long constants",
    )
    arguments = parser.parse_args(words)
    for option in ("cpu", "threads") if arguments.target == "cuda" else ("arch",):
        if getattr(arguments, option) is not None:
            parser.error(f"--{option} does not apply to --target={arguments.target}")
    return arguments


def main(arguments: Namespace, source: Source) -> int:
    if arguments.target == "cuda":
        text = emit_cuda(source, target.architecture(arguments.arch)).text
    else:
        unit = emit_c(source, target.select(arguments.cpu, arguments.threads))
        text = unit.text
        if unit.data and is_stream(arguments.output):
            report(Diagnostic("warning", "this C needs its constants in a file beside it; write both with -o NAME.c"))
        elif unit.data:
            write_file(f"{arguments.output}.bin", data_file(unit.data))
        if arguments.output.endswith(".c"):
            write_output(arguments.output.removesuffix("c") + "h", unit.header)
    write_output(arguments.output, text)
    return 0
