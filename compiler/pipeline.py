"""The road from the IR that a user wrote to the IR that the emitters take."""

from __future__ import annotations

__lazy_modules__ = [
    "gemmc.passes.lowering.gpu.constants",
    "gemmc.passes.lowering.gpu.inline_kernels",
    "gemmc.passes.schedule.gpu",
]

from collections.abc import Callable, Collection, Mapping, Sequence

from xdsl.ir import Operation

from gemmc.compiler.signatures import signature_of
from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.errors import Error, collecting, report
from gemmc.passes.canonicalize import canonicalize
from gemmc.passes.canonicalize.cse import cse
from gemmc.passes.graph.bind import KERNEL, compute_once, forget_bindings, specialize
from gemmc.passes.lowering.arena import plan_buffers
from gemmc.passes.lowering.bufferize import bufferize
from gemmc.passes.lowering.expand import expand, expand_all
from gemmc.passes.lowering.gpu.constants import pass_constants, upload_constants
from gemmc.passes.lowering.gpu.inline_kernels import inline_kernels
from gemmc.passes.lowering.guard import gathers, guard, guard_elements
from gemmc.passes.lowering.lower_affine import lower_affine
from gemmc.passes.lowering.lower_vector import lower_vector
from gemmc.passes.lowering.narrow_types import emulate_narrow_types, has_narrow_types
from gemmc.passes.lowering.to_loops import convert_linalg_to_loops
from gemmc.passes.lowering.zeroing import fill_marked, mark_unwritten
from gemmc.passes.rewriting import restore
from gemmc.passes.schedule.cpu import schedule
from gemmc.passes.schedule.gpu import make_kernels
from gemmc.passes.transform_dialect import apply_own_schedule, has_schedule
from gemmc.passes.watch import finished
from gemmc.runtime.dtypes import dtype
from gemmc.runtime.signature import Signature, Spec
from gemmc.target import Target

Entries = dict[str, tuple[Operation, Signature]]
Constants = dict[Operation, list[Operation]]
"""The constant globals of each function."""


def entry_points(module: Operation) -> Entries:
    """The functions that can be called from outside. Of two with one name, the one nested less deeply counts."""
    named: dict[str, Operation] = {}
    for function in sorted(ir.functions(module), key=lambda op: len(list(ir.ancestors(op)))):
        if not ir.has(function, KERNEL):
            named.setdefault(ir.word(function, "sym_name"), function)
    return {name: (function, signature_of(function)) for name, function in named.items()}


def lower(module: Operation, target: Target, once: bool = True) -> Entries:
    """Leave nothing but loops, memrefs, vectors and scalars, with every access checked or proved.

    With `once`, a function may take more arguments than its signature says: the results of its `prepare_of`.
    """
    entries = _guard_and_apply_schedule(module)
    _schedule_and_lower(module, target, once)
    return entries


def lower_bound(module: Operation, target: Target, name: str, shapes: Mapping[int, Sequence[int]]) -> Entries:
    """As `lower`, for one function some of whose arguments, of these shapes, are the same in every call."""
    original, written = _guard_and_apply_schedule(module)[name]
    function = specialize(original, shapes)
    entries = {name: (function, _with_elements(signature_of(function), written))}
    _schedule_and_lower(module, target, once=True)
    return entries


def _schedule_and_lower(module: Operation, target: Target, once: bool) -> None:
    schedule(module, target)
    if once:
        compute_once(module)
    _run(module, bufferize, plan_buffers, convert_linalg_to_loops, canonicalize, cse)


def _with_elements(signature: Signature, written: Signature) -> Signature:
    """With the name and the elements that the user wrote, in place of the bytes that hold narrow ones."""

    def restored(specs: Sequence[Spec], originals: Sequence[Spec]) -> list[Spec]:
        return [spec._replace(element=old.element) for spec, old in zip(specs, originals, strict=True)]

    arguments, results = restored(signature.arguments, written.arguments), restored(signature.results, written.results)
    return signature._replace(name=written.name, arguments=arguments, results=results)


def lower_for_gpu(module: Operation, arch: str, passes_constants: bool = False) -> tuple[Entries, Constants]:
    """Leave nothing but launches, loops, memrefs, vectors and scalars.

    If it `passes_constants`, a function may take more arguments than its signature says: the globals that it gets.
    """
    _run(module, inline_kernels)
    entries = _guard_and_apply_schedule(module)
    make_kernels(module, arch)
    constants = pass_constants(module) if passes_constants else {}
    upload_constants(module)
    finished(module, "lower_to_gpu")
    return entries, constants


def _guard_and_apply_schedule(module: Operation) -> Entries:
    mark_unwritten(module)
    entries = _guard_around_schedule(module)
    _run(module, fill_marked)
    make_runnable(module)
    for function, _ in entries.values():
        forget_bindings(function)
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
        restore(module, original)
        finished(module, "start_over")
        entries = entry_points(module)
        apply_own_schedule(module)
        _check(module)
        return entries
    for remark in remarks:
        report(remark)
    _lower_accesses(module)
    if postponed:
        _run(module, guard_elements)
    return entries


def require_runnable(module: Operation) -> None:
    """Raise what `lower` would for an op or a type that no back end takes, in a fraction of its time."""
    for _, signature in _guard_and_apply_schedule(module).values():
        for spec in (*signature.arguments, *signature.results):
            dtype(spec.element)
    for value in (value for op in ir.walk(module) for value in op.results):
        dtype(str(ir.element(value)))


def make_runnable(module: Operation) -> None:
    """Leave only the ops and the types that the back ends know."""
    if ir.walk(module, Trait.EXPANDED, Trait.EXPANDED_LATE):
        _run(module, expand_all)
    if has_narrow_types(module):
        _run(module, emulate_narrow_types)


def _lower_accesses(module: Operation) -> None:
    """Leave only those that `guard` knows."""
    lower_affine(module, [Trait.AFFINE_STATEMENT])
    finished(module, "lower_affine")
    _run(module, lower_vector, expand)


def _check(module: Operation, but: Collection[Operation] = ()) -> None:
    _lower_accesses(module)
    guard(module, but)
    finished(module, "guard")


def _run(module: Operation, *stages: Callable[[Operation], object]) -> None:
    for stage in stages:
        stage(module)
        finished(module, stage.__name__)
