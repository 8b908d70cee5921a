"""`gemmc verify`: tests a schedule step by step, or one program against another."""

from __future__ import annotations

__lazy_modules__ = ["gemmc.compiler.tools.verify"]

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from gemmc.compiler.cli.files import read_input, write_output
from gemmc.compiler.tools.destination import add_target
from gemmc.compiler.tools.inputs import add_inputs
from gemmc.compiler.tools.verify import verify
from gemmc.errors import Source


def parse_arguments(parser: ArgumentParser, words: Sequence[str]) -> Namespace:
    add_inputs(parser)
    add_target(parser)
    parser.add_argument("--against", metavar="OTHER", help="compare with this file's payload, and apply no schedule")
    arguments = parser.parse_args(words)
    if arguments.file == arguments.against == "-":
        parser.error("only one of FILE and OTHER can be standard input")
    return arguments


def main(arguments: Namespace, source: Source) -> int:
    other = None if arguments.against is None else read_input(arguments.against)
    options = {name: getattr(arguments, name) for name in ("function", "target", "arch")}
    write_output("-", f"{verify(source, arguments.input, against=other, **options)}\n")
    return 0
