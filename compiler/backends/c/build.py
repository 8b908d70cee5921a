"""The back end `c`: lowers a source, emits C, builds it and loads the library."""

from __future__ import annotations

__lazy_modules__ = ["gemmc.compiler.backends.c.unit", "gemmc.compiler.pipeline", "gemmc.dialects"]

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

from gemmc.compiler.backends.c.unit import Unit, emit
from gemmc.compiler.backends.program import Binding, Program, failures_from_json, failures_to_json
from gemmc.compiler.pipeline import lower, lower_bound
from gemmc.dialects import parse
from gemmc.errors import Error, Source
from gemmc.runtime import cache
from gemmc.runtime.cpu import dispatch
from gemmc.runtime.cpu.native import Kernel
from gemmc.runtime.signature import Signature
from gemmc.runtime.toolchain import Compiler
from gemmc.target import Target, runs_here, select


def emit_c(source: Source, target: Target) -> Unit:
    """C that needs no Python, with an interface for each public function."""
    with source.quoted_in_errors():
        entries = lower(module := parse(source), target).values()
        return emit(module, target, {function: signature for function, signature in entries if signature.public})


def native(source: Source, threads: int | None, binding: Binding | None) -> Program:
    compiler, target = Compiler.find(), select(threads=threads)
    if not runs_here(target):
        raise Error(f"this CPU cannot run code for {target.name}; unset GEMMC_CPU")
    key = source.key, target, binding, compiler.identity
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
    unit = emit(module, target)
    description = {
        "entries": {name: (unit.entries[function], signature) for name, (function, signature) in entries.items()},
        "failures": failures_to_json(unit.failures, source),
        "prints": unit.prints,
        "stateful": unit.stateful,
    }
    return compiler.build(unit.pieces, target.flags), description
