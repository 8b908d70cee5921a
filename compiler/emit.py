"""`gemmc emit`: prints the source code that a back end makes."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from gemmc import target
from gemmc.compiler.files import write_output
from gemmc.errors import Source


def parse_arguments(parser: ArgumentParser, words: Sequence[str]) -> Namespace:
    add = parser.add_argument
    add("file", metavar="FILE", help="MLIR text, or - for standard input")
    add("--target", choices=("c",), default="c", help="the language to print")
    add("--cpu", metavar="NAME", help=f"native, {', '.join(target.CPUS)} (default: GEMMC_CPU, or else native)")
    add("--threads", type=int, metavar="N", help="default: GEMMC_NUM_THREADS, or else every CPU")
    add("-o", dest="output", default="-", metavar="OUT", help="the output file, replaced on success")
    return parser.parse_args(words)


def main(arguments: Namespace, source: Source) -> int:
    from gemmc.compiler.pipeline import emit_c

    write_output(arguments.output, emit_c(source, target.select(arguments.cpu, arguments.threads)))
    return 0
