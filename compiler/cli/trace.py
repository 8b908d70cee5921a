"""`gemmc trace`: replays one of IREE's YAML call traces, and prints the results as iree-run-trace did."""

from __future__ import annotations

import io
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from gemmc.compiler.cli.files import write_output
from gemmc.compiler.cli.run import add_backend, interruptible
from gemmc.compiler.front.trace_values import Fields, argument, at, place
from gemmc.compiler.module import Module, compile
from gemmc.errors import Diagnostic, Error, Source
from gemmc.runtime.values import format_value, printf_text


def parse_arguments(parser: ArgumentParser, words: Sequence[str]) -> Namespace:
    parser.add_argument("file", metavar="FILE", help="a YAML trace, or - for standard input")
    add_backend(parser)
    return parser.parse_args(words)


def main(arguments: Namespace, source: Source) -> int:
    modules: dict[str, Module] = {}
    for event in _events(source):
        match event.type(("context_load", "module_load", "call")):
            case "context_load":
                event.allow("type")
                modules.clear()
            case "module_load":
                event.allow("type", "module")
                modules |= _load(Fields(event["module"], "a module"), Path(arguments.file).parent, arguments.backend)
            case "call":
                event.allow("type", "function", "args", "results")
                _call(event, modules)
    return 0


def _events(source: Source) -> list[Fields]:
    stream = io.StringIO(source.text)
    stream.name = source.name  # Every mark repeats it.
    try:
        documents = list(yaml.compose_all(stream, yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        mark, problem = error.problem_mark, ", ".join(filter(None, (error.context, error.problem)))
        raise Error(f"this is not YAML: {problem}", source.place(mark.index if mark else 0)) from None
    except yaml.reader.ReaderError as error:
        raise Error(f"this is not YAML: {error.reason}", source.place(error.position)) from None
    except RecursionError:
        raise Error(f"{source.name} is nested too deeply to be a trace") from None
    if not (events := [Fields(node, "an event") for node in documents if node.tag != "tag:yaml.org,2002:null"]):
        raise Error("the trace is empty; it needs events such as module_load and call", source.place(0))
    return events


def _load(module: Fields, folder: Path, backend: str) -> dict[str, Module]:
    if module.type(("builtin", "bytecode")) == "builtin":
        return {}
    name, path = module.text("name") if "name" in module else "module", folder / module.text("path")
    with at(module["path"]):
        if path.suffix == ".vmfb":
            raise Error("gemmc cannot load IREE's bytecode; name the .mlir file that it was compiled from")
        return {name: compile(path, backend)}


def _call(event: Fields, modules: Mapping[str, Module]) -> None:
    name, items = event.text("function"), event.get("args")
    owner, _, member = name.partition(".")
    with at(event["function"]):
        if owner not in modules or not member:
            loaded = ", ".join(modules) or "none"
            raise Error(f"'{name}' is not MODULE.FUNCTION for any loaded module; those loaded are: {loaded}")
        function = modules[owner][member]
    if items and items.value and not isinstance(items, yaml.SequenceNode):
        raise Error("'args' must be a list", place(items))
    values = [argument(item) for item in (items.value if items else ())]
    write_output("-", f"--- CALL[{name}] ---\n")
    try:
        with interruptible():
            returned = function(*values)
    except Error as error:
        if error.place is None:
            raise Error(error.message, place(event["function"])) from None
        error.notes += (Diagnostic("note", "it is called here", place(event["function"])),)
        raise
    results = () if returned is None else returned if isinstance(returned, tuple) else (returned,)
    write_output("-", "".join(f"{format_value(value, lambda n: printf_text(n).upper())}\n" for value in results))
