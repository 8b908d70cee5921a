"""`gemmc explain`: describes the code that a function becomes, in the terminal and on a page."""

from __future__ import annotations

__lazy_modules__ = ["gemmc.compiler.tools.explain"]

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from gemmc.compiler.cli.files import write_output
from gemmc.compiler.tools.destination import add_target
from gemmc.compiler.tools.explain import explain
from gemmc.compiler.tools.inputs import add_inputs
from gemmc.errors import Source


def parse_arguments(parser: ArgumentParser, words: Sequence[str]) -> Namespace:
    add_inputs(parser)
    add = parser.add_argument
    add_target(parser)
    add("--threads", type=int, metavar="N", help="default: GEMMC_NUM_THREADS, or else every CPU")
    add("-o", dest="output", metavar="PAGE.html", help="also write a self-contained page")
    arguments = parser.parse_args(words)
    if (
        arguments.target
        and getattr(arguments, option := "threads" if arguments.target == "cuda" else "arch") is not None
    ):
        parser.error(f"--{option} does not apply to --target={arguments.target}")
    return arguments


def main(arguments: Namespace, source: Source) -> int:
    options = {name: getattr(arguments, name) for name in ("function", "target", "arch", "threads")}
    explanation = explain(source, arguments.input, **options)
    if arguments.output:
        write_output(arguments.output, explanation.html())
    if arguments.output != "-":
        write_output("-", f"{explanation}\n")
    return 0
