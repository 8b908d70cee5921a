"""The back end `interp`."""

from __future__ import annotations

__lazy_modules__ = [
    "gemmc.compiler.pipeline",
    "gemmc.dialects",
    "gemmc.passes.lowering.zeroing",
    "gemmc.passes.transform_dialect",
    "gemmc.runtime.interpreter",
]

from collections.abc import Sequence
from functools import partial
from typing import Any

from gemmc.compiler.backends.program import Program
from gemmc.compiler.pipeline import entry_points, make_runnable
from gemmc.dialects import parse
from gemmc.errors import Source
from gemmc.passes.lowering.zeroing import fill_marked, mark_unwritten
from gemmc.passes.transform_dialect import apply_own_schedule
from gemmc.runtime.dtypes import NARROW, Array, dtype
from gemmc.runtime.interpreter import Interpreter
from gemmc.runtime.signature import Signature


def interpreted(source: Source) -> Program:
    module = parse(source)
    signatures = [signature for _, signature in entry_points(module).values()]
    mark_unwritten(module)
    apply_own_schedule(module)
    fill_marked(module)
    make_runnable(module)
    interpreter = Interpreter(module)
    return {signature.name: (signature, partial(call, interpreter, signature)) for signature in signatures}


def call(interpreter: Interpreter, signature: Signature, arguments: Sequence[Array], offers: object) -> Sequence[Any]:
    """Of a function that `make_runnable` has left, which holds narrow elements in bytes."""
    pairs = zip(arguments, signature.arguments, strict=True)
    results: list[Any] = interpreter.call(
        signature.name, [a.view("i1") if s.element in NARROW else a for a, s in pairs]
    )
    pairs = zip(results, signature.results, strict=True)
    return [result.view(dtype(spec.element)) if spec.element in NARROW else result for result, spec in pairs]
