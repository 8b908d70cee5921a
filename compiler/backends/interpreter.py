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
from gemmc.compiler.pipeline import entry_points
from gemmc.dialects import parse
from gemmc.errors import Source
from gemmc.passes.lowering.zeroing import fill_marked, mark_unwritten
from gemmc.passes.transform_dialect import apply_own_schedule
from gemmc.runtime.dtypes import Array
from gemmc.runtime.interpreter import Interpreter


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
