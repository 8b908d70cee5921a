"""The road from MLIR text to C or CUDA."""

from __future__ import annotations

__lazy_modules__ = ["gemmc.compiler.cuda", "gemmc.passes.gpu"]

from collections.abc import Callable, Collection, Mapping, Sequence

from xdsl.ir import Operation

import gemmc.compiler.cuda as cuda
from gemmc.compiler import c
from gemmc.compiler.signatures import signature_of
from gemmc.dialects import ir, parse
from gemmc.errors import Error, Source, collecting, report
from gemmc.passes.bind import specialize, split_bound
from gemmc.passes.bufferize import bufferize
from gemmc.passes.canonicalize import canonicalize
from gemmc.passes.cse import cse
from gemmc.passes.gpu import lower_to_gpu
from gemmc.passes.guard import gathers, guard, guard_elements
from gemmc.passes.lower_affine import STATEMENTS, lower_affine
from gemmc.passes.lower_vector import lower_vector
from gemmc.passes.scheduler import schedule
from gemmc.passes.to_loops import convert_linalg_to_loops
from gemmc.passes.transform import apply_own_schedule, has_schedule
from gemmc.passes.watch import finished
from gemmc.passes.zeroing import fill_marked, mark_unwritten
from gemmc.runtime.signature import Signature
from gemmc.target import Target

Entries = dict[str, tuple[Operation, Signature]]


def entry_points(module: Operation) -> Entries:
    """The functions that can be called from outside. Of two with one name, the one nested less deeply counts."""
    named: dict[str, Operation] = {}
    for function in sorted(ir.functions(module), key=lambda op: len(list(ir.ancestors(op)))):
        named.setdefault(ir.word(function, "sym_name"), function)
    return {name: (function, signature_of(function)) for name, function in named.items()}


def lower(module: Operation, target: Target) -> Entries:
    """Leave nothing but loops, memrefs, vectors and scalars, with every access checked or proved."""
    entries = _guard_and_apply_schedule(module)
    schedule(module, target)
    _to_loops(module)
    return entries


def lower_bound(module: Operation, target: Target, name: str, shapes: Mapping[int, Sequence[int]]) -> Entries:
    """As `lower`, for one function some of whose arguments, of these shapes, are the same in every call."""
    original, _ = _guard_and_apply_schedule(module)[name]
    function = specialize(original, shapes)
    signature = signature_of(function)
    schedule(module, target)
    prepare = split_bound(function)
    first = signature_of(prepare)
    entries = {
        "prepare": (prepare, first),
        "call": (function, signature._replace(arguments=[*signature.arguments, *first.results])),
    }
    _to_loops(module)
    return entries


def _guard_and_apply_schedule(module: Operation) -> Entries:
    mark_unwritten(module)
    entries = _guard_around_schedule(module)
    _run(module, fill_marked)
    return entries


def _guard_around_schedule(module: Operation) -> Entries:
    """Checks go in ahead of the user's schedule, where one covers all the tiles of an op.

    The schedule was written for the program without them. If they get in its way, it runs first.
    """
    entries = entry_points(module)
    if not has_schedule(module):
        _check(module)
        return entries
    original = module.clone()
    try:
        with collecting() as remarks:
            _check(module, but=(postponed := gathers(module)))
            apply_own_schedule(module)
    except Error:
        module.regions[0].detach_block(0)
        original.regions[0].move_blocks(module.regions[0])
        finished(module, "start_over")
        entries = entry_points(module)
        apply_own_schedule(module)
        _check(module)
        return entries
    for remark in remarks:
        report(remark)
    if postponed:
        _run(module, guard_elements)
    return entries


def _check(module: Operation, but: Collection[Operation] = ()) -> None:
    lower_affine(module, STATEMENTS)
    finished(module, "lower_affine")
    _run(module, lower_vector)
    guard(module, but)
    finished(module, "guard")


def _to_loops(module: Operation) -> None:
    _run(module, bufferize, convert_linalg_to_loops, canonicalize, cse)


def _run(module: Operation, *stages: Callable[[Operation], object]) -> None:
    for stage in stages:
        stage(module)
        finished(module, stage.__name__)


def emit_c(source: Source, target: Target) -> c.Unit:
    """C that needs no Python, with an interface for each public function."""
    with source.quoted_in_errors():
        entries = lower(module := parse(source), target).values()
        return c.emit(module, target, {function: signature for function, signature in entries if signature.public})


def lower_for_gpu(source: Source, arch: str) -> tuple[cuda.Unit, Entries]:
    with source.quoted_in_errors():
        entries = _guard_and_apply_schedule(module := parse(source))
        lower_to_gpu(module, arch)
        finished(module, "lower_to_gpu")
        return cuda.emit(module, arch), entries
