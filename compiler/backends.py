"""Each back end turns a source into callable functions. xDSL is imported only when something has to be compiled."""

from __future__ import annotations

__lazy_modules__ = [
    "gemmc.compiler.c",
    "gemmc.compiler.pipeline",
    "gemmc.dialects",
    "gemmc.passes.transform",
    "gemmc.passes.zeroing",
    "gemmc.runtime.interpreter",
]

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from threading import Thread
from typing import Any, NamedTuple

from gemmc.compiler.c import emit as emit_c
from gemmc.compiler.pipeline import entry_points, lower, lower_bound
from gemmc.dialects import parse
from gemmc.errors import Diagnostic, Error, Place, Source
from gemmc.passes.transform import apply_own_schedule
from gemmc.passes.zeroing import fill_marked, mark_unwritten
from gemmc.runtime import cache, dispatch
from gemmc.runtime.arguments import Backend
from gemmc.runtime.dtypes import Array
from gemmc.runtime.interpreter import Interpreter
from gemmc.runtime.native import Kernel
from gemmc.runtime.signature import Signature
from gemmc.runtime.toolchain import Compiler
from gemmc.target import Target, runs_here, select

BACKENDS = ("c", "interp", "cuda", "cuda-sim")
Program = dict[str, tuple[Signature, Backend]]


class Binding(NamedTuple):
    """Asks for one function as two, "prepare" and "call", given the number and shape of each bound argument."""

    function: str
    shapes: Sequence[tuple[int, tuple[int, ...]]]


def interpreted(source: Source) -> Program:
    module = parse(source)
    signatures = [signature for _, signature in entry_points(module).values()]
    mark_unwritten(module)
    apply_own_schedule(module)
    fill_marked(module)
    interpreter = Interpreter(module)

    def call(name: str, arguments: Sequence[Array], offers: object) -> Sequence[Any]:
        return interpreter.call(name, arguments)

    return {signature.name: (signature, partial(call, signature.name)) for signature in signatures}


def native(source: Source, threads: int | None, binding: Binding | None) -> Program:
    compiler, target = Compiler.find(), select(threads=threads)
    if not runs_here(target):
        raise Error(f"this CPU cannot run code for {target.name}; unset GEMMC_CPU")
    key = source.text, target, binding, compiler.identity
    library, description = cache.load(key, lambda: _build(source, target, binding, compiler))
    failures = failures_from_json(description["failures"], source)
    program: Program = {}
    effects = description["prints"], description["stateful"]
    for name, (symbol, fields) in description["entries"].items():
        signature = Signature.from_json(fields)
        program[name] = signature, Kernel(library[symbol], signature, failures, target.threads, *effects, source)
    return program


def _build(
    source: Source, target: Target, binding: Binding | None, compiler: Compiler
) -> tuple[bytes, cache.Description]:
    (background := Thread(target=dispatch.library)).start()
    try:
        with _without_collection():
            return _compile(source, target, binding, compiler)
    finally:
        background.join()


@contextmanager
def _without_collection() -> Iterator[None]:
    """Importing xDSL and building IR make many objects that all stay, and scanning them is a tenth of the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _compile(
    source: Source, target: Target, binding: Binding | None, compiler: Compiler
) -> tuple[bytes, cache.Description]:
    module = parse(source)
    entries = (
        lower(module, target)
        if binding is None
        else lower_bound(module, target, binding.function, dict(binding.shapes))
    )
    unit = emit_c(module, target)
    description = {
        "entries": {name: (unit.entries[function], signature) for name, (function, signature) in entries.items()},
        "failures": failures_to_json(unit.failures, source),
        "prints": unit.prints,
        "stateful": unit.stateful,
    }
    return compiler.build(unit.pieces, target.flags), description


def failures_to_json(failures: Sequence[Diagnostic], source: Source) -> list[Any]:
    """Without the source's name, as the same text may come back under another."""
    return [(text, at and at._replace(file=at.file * (at.file != source.name))) for _, text, at in failures]


def failures_from_json(failures: Sequence[Any], source: Source) -> list[Diagnostic]:
    return [Diagnostic("error", text, at and Place(at[0] or source.name, *at[1:])) for text, at in failures]
