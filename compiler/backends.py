"""Each back end turns a source into callable functions. xDSL is imported only when something has to be compiled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from gemmc.errors import Diagnostic, Error, Place, Source
from gemmc.runtime import cache
from gemmc.runtime.arguments import Backend
from gemmc.runtime.dtypes import Array
from gemmc.runtime.native import Kernel
from gemmc.runtime.signature import Signature
from gemmc.runtime.toolchain import Compiler
from gemmc.target import Target, runs_here

Program = dict[str, tuple[Signature, Backend]]


def interpreted(source: Source, target: Target) -> Program:
    from gemmc.compiler.pipeline import entry_points, prepare_for_interpreter
    from gemmc.dialects import parse
    from gemmc.runtime.interpreter import Interpreter

    module = parse(source)
    signatures = entry_points(module).values()
    prepare_for_interpreter(module)
    interpreter = Interpreter(module)

    def call(name: str, arguments: Sequence[Array], offers: object) -> Sequence[Any]:
        return interpreter.call(name, arguments)

    return {signature.name: (signature, partial(call, signature.name)) for signature in signatures}


def native(source: Source, target: Target) -> Program:
    if not runs_here(target):
        raise Error(f"this CPU cannot run code for {target.name}; unset GEMMC_CPU")
    compiler = Compiler.find()
    library, description = cache.load(
        (source.text, target, compiler.identity), lambda: _build(source, target, compiler)
    )
    failures = [
        Diagnostic("error", message, place and Place(place[0] or source.name, *place[1:]))
        for message, place in description["failures"]
    ]
    program: Program = {}
    for symbol, fields in description["entries"].items():
        signature = Signature.from_json(fields)
        kernel = Kernel(library[symbol], signature, failures, target.threads, description["prints"], source)
        program[signature.name] = signature, kernel
    return program


def _build(source: Source, target: Target, compiler: Compiler) -> tuple[bytes, cache.Description]:
    from gemmc.compiler import c
    from gemmc.compiler.pipeline import entry_points, lower
    from gemmc.dialects import parse

    module = parse(source)
    signatures = entry_points(module)
    lower(module, target)
    unit = c.emit(module, target)
    # The same text may come back under another file name.
    places = (place and place._replace(file=place.file * (place.file != source.name)) for *_, place in unit.failures)
    description = {
        "entries": {unit.entries[function]: signature for function, signature in signatures.items()},
        "failures": [(failure.message, place) for failure, place in zip(unit.failures, places, strict=True)],
        "prints": unit.prints,
        "stateful": unit.stateful,
    }
    return compiler.build(unit.text, target.flags, unit.threaded), description


BACKENDS: dict[str, Callable[[Source, Target], Program]] = {"c": native, "interp": interpreted}
