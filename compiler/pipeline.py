"""The road from MLIR text to C."""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.compiler import c
from gemmc.compiler.signatures import signature_of
from gemmc.dialects import ir, parse
from gemmc.errors import Source
from gemmc.passes.bufferize import bufferize
from gemmc.passes.canonicalize import canonicalize
from gemmc.passes.cse import cse
from gemmc.passes.guard import guard
from gemmc.passes.lower_affine import STATEMENTS, lower_affine
from gemmc.passes.lower_vector import lower_vector
from gemmc.passes.scheduler import schedule
from gemmc.passes.to_loops import convert_linalg_to_loops
from gemmc.passes.transform import apply_schedule, has_schedule
from gemmc.runtime.signature import Signature
from gemmc.target import Target


def entry_points(module: Operation) -> dict[Operation, Signature]:
    """The functions that can be called from outside. Of two with one name, the one nested less deeply counts."""
    named: dict[str, Operation] = {}
    for function in sorted(ir.functions(module), key=lambda op: len(list(ir.ancestors(op)))):
        named.setdefault(ir.word(function, "sym_name"), function)
    return {function: signature_of(function) for function in named.values()}


def prepare_for_interpreter(module: Operation) -> None:
    if has_schedule(module):
        apply_schedule(module)


def lower(module: Operation, target: Target) -> None:
    """Leave nothing but loops, memrefs, vectors and scalars, with every access checked or proved."""
    lower_affine(module, STATEMENTS)
    lower_vector(module)
    guard(module)
    schedule(module, target)
    bufferize(module)
    convert_linalg_to_loops(module)
    canonicalize(module)
    cse(module)


def emit_c(source: Source, target: Target) -> str:
    with source.quoted_in_errors():
        lower(module := parse(source), target)
        return c.emit(module, target).text
