"""The back end `c`: lowers a source, emits C, builds it and loads the library."""

from __future__ import annotations

__lazy_modules__ = [
    "gemmc.compiler.backends.c.unit",
    "gemmc.compiler.backends.progress",
    "gemmc.compiler.pipeline",
    "gemmc.compiler.signatures",
    "gemmc.dialects",
    "gemmc.dialects.core",
    "gemmc.passes.graph.bind",
    "xdsl.ir",
]

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread
from typing import Any

import numpy as np
from xdsl.ir import Operation

from gemmc.compiler.backends.c.unit import Unit, emit
from gemmc.compiler.backends.program import (
    Binding,
    Program,
    data_from_json,
    data_to_json,
    failures_from_json,
    failures_to_json,
)
from gemmc.compiler.backends.progress import showing_progress
from gemmc.compiler.pipeline import lower, lower_bound
from gemmc.compiler.signatures import signature_of
from gemmc.dialects import parse
from gemmc.dialects.core import ir
from gemmc.errors import Error, Source
from gemmc.passes.graph.bind import KERNEL, prepare_of
from gemmc.runtime import cache
from gemmc.runtime.cpu import dispatch
from gemmc.runtime.cpu.native import Kernel
from gemmc.runtime.dtypes import Array
from gemmc.runtime.signature import Signature
from gemmc.runtime.toolchain import Compiler
from gemmc.target import Target, runs_here, select


def emit_c(source: Source, target: Target, once: bool = True) -> Unit:
    """C that needs no Python, with an interface for each public function."""
    with source.quoted_in_errors(), showing_progress(source.name):
        entries = lower(module := parse(source), target, once).values()
        return emit(module, target, dict(entries), for_c=True)


def native(source: Source, threads: int | None, binding: Binding | None) -> Program:
    compiler, target = Compiler.find(), _runnable(threads)
    key = source.key, target, binding, compiler.identity
    return _program(*cache.load(key, lambda: _build(source, target, binding, compiler)), source, target)


def with_timers(source: Source, threads: int | None) -> tuple[Program, list[str], Array]:
    """A build of its own, the names of its kernels, and the nanoseconds that it has spent in each so far."""
    target = _runnable(threads)
    with _without_collection(), showing_progress(source.name):
        data, description = _compile(source, target, None, Compiler.find(), timed=True)
    library, names = cache.load_copy(data, private=True), description["timed"]
    spent = (ctypes.c_int64 * len(names)).in_dll(library, "gemmc_spent") if names else b""
    return _program(library, description, source, target), names, np.frombuffer(spent, np.int64)


def _runnable(threads: int | None) -> Target:
    if not runs_here(target := select(threads=threads)):
        raise Error(f"this CPU cannot run code for {target.name}; unset GEMMC_CPU")
    return target


def _program(library: ctypes.CDLL, description: cache.Description, source: Source, target: Target) -> Program:
    failures = failures_from_json(description["failures"], source)
    if description["data"]:
        _give_data(library, description, source)

    def kernel(symbol: str, fields: Any, prepare: Any = None) -> Kernel:
        facts = failures, target.threads, description["prints"], description["stateful"], source
        return Kernel(library[symbol], Signature.from_json(fields), *facts, prepare and kernel(*prepare))

    kernels = {name: kernel(*entry) for name, entry in description["entries"].items()}
    return {name: (each.signature, each) for name, each in kernels.items()}


def _give_data(library: Any, description: cache.Description, source: Source) -> None:
    """Point the library at its constants."""
    blobs = data_from_json(description["data"], source)
    library.data = [np.frombuffer(bytearray(blob) if description["stateful"] else blob, np.uint8) for blob in blobs]
    (ctypes.c_void_p * len(library.data)).in_dll(library, "gemmc_data")[:] = [each.ctypes.data for each in library.data]


def _build(
    source: Source, target: Target, binding: Binding | None, compiler: Compiler
) -> tuple[bytes, cache.Description]:
    (background := Thread(target=dispatch.library)).start()
    try:
        with _without_collection(), showing_progress(source.name):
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
    source: Source, target: Target, binding: Binding | None, compiler: Compiler, timed: bool = False
) -> tuple[bytes, cache.Description]:
    module = parse(source)
    entries = (
        lower(module, target)
        if binding is None
        else lower_bound(module, target, binding.function, dict(binding.shapes))
    )
    kernels = [function for function in ir.functions(module) if timed and ir.has(function, KERNEL)]
    unit = emit(module, target, dict(entries.values()), timed=kernels)

    def entry(function: Operation, signature: Signature) -> tuple[object, ...]:
        prepare = prepare_of(function)
        signature = signature._replace(loops=signature.loops or bool(prepare or unit.data))
        return unit.entries[function], signature, prepare and (unit.entries[prepare], signature_of(prepare))

    description = {
        "entries": {name: entry(*each) for name, each in entries.items()},
        "data": data_to_json(unit.data, source),
        "private": unit.stateful or bool(unit.data),
        "failures": failures_to_json(unit.failures, source),
        "timed": [ir.word(kernel, "sym_name") for kernel in kernels],
        "prints": unit.prints,
        "stateful": unit.stateful,
    }
    return compiler.build(unit.pieces, target.flags), description
