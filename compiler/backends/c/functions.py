"""Functions and calls. Arguments and results travel in a frame: a struct with one 8-byte-aligned member for each."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from xdsl.ir import Attribute, Operation

from gemmc.compiler.backends.c.arithmetic import Arithmetic
from gemmc.compiler.backends.c.emitter import Emitter, Shared, Value, renders
from gemmc.compiler.backends.c.indices import row_major
from gemmc.compiler.backends.c.memory import stack_allocations
from gemmc.compiler.backends.c.printing import call_utility
from gemmc.compiler.backends.c.types import descriptor, element_name, storage, string
from gemmc.compiler.backends.c.values import Buffer, Integer, Lane, lanes_of
from gemmc.dialects.core import ir, views
from gemmc.passes.analysis.bounds import remembering
from gemmc.passes.analysis.effects import symbol
from gemmc.passes.graph.bind import KERNEL

MAX_DEPTH = 1000
_BYTES_PER_LEVEL = 2048
"""A function whose vectors take much of the stack counts as several levels of depth."""


def _members(function: Operation) -> tuple[dict[str, Attribute], dict[str, Attribute]]:
    arguments, results = ir.signature(function)
    inputs = {f"argument{at}": type for at, type in enumerate(arguments)}
    return inputs, {f"result{at}": type for at, type in enumerate(results)}


def declare(shared: Shared, function: Operation) -> str:
    name, (arguments, results), members = shared.names[function], _members(function), []
    for member, type in (arguments | results).items():
        if ir.is_unranked(type):
            raise ir.error(function, f"the C back end cannot pass {type} to or from a function; give it a rank")
        if ir.is_memref(type):
            members.append(f"{_descriptor(shared, ir.rank(type))} {member};")
        else:
            members.append(f"_Alignas(8) {storage(element_name(type))} {member}[{prod(ir.shape(type))}];")
    frame = f"typedef struct {{ {' '.join(members) or 'char nothing;'} }} {name}_frame;"
    return f"{frame}\n{_head(name, function)};"


def is_kernel(function: Operation) -> bool:
    """Whether it may be compiled in a file of its own."""
    return ir.has(function, KERNEL) and not ir.walk(function, "func.call")


def _head(name: str, function: Operation) -> str:
    linkage = "GEMMC_OUTLINED __attribute__((noinline))" if is_kernel(function) else "static"
    return f"{linkage} void {name}(gemmc_call *call, {name}_frame *frame, int depth)"


def _descriptor(shared: Shared, rank: int) -> str:
    shared.definitions[f"memref{rank}"] = descriptor(rank, f"memref{rank}")
    return f"memref{rank}"


@remembering()
def define(e: Emitter, function: Operation) -> str:
    name, (arguments, results) = e.shared.names[function], _members(function)
    e.on_stack = stack_allocations(function)
    if ir.walk(function, "func.call"):
        e.line(f"depth += {_levels(function)};")
    values = []
    for (member, type), argument in zip(arguments.items(), ir.body(function).args, strict=True):
        e.hint = argument.name_hint or "argument"
        values.append(_get(e, f"frame->{member}", type))
    for member, value in zip(results, e.body(ir.body(function), values), strict=True):
        _put(e, f"frame->{member}", results[member], value)
    return f"/* {string('@' + ir.word(function, 'sym_name'))} */\n{_head(name, function)} {{\n{e.text()}}}"


def _levels(function: Operation) -> int:
    values = (value for op in ir.walk(function) for value in (*op.results, *op.operands) if ir.is_vector(value))
    return min(1 + sum(8 * prod(ir.shape(value)) for value in values) // _BYTES_PER_LEVEL, MAX_DEPTH // 4)


def returned_memrefs(function: Operation) -> list[str]:
    return [f"frame->{member}" for member, type in _members(function)[1].items() if ir.is_memref(type)]


def run_body(shared: Shared, function: Operation) -> list[str]:
    """Between functions, a descriptor's `allocated` holds the serial number. That must not cross the boundary."""

    def clear(members: dict[str, Attribute]) -> list[str]:
        memrefs = (member for member, type in members.items() if shared.has_serials and ir.is_memref(type))
        return [f"frame->{member}.allocated = NULL;" for member in memrefs]

    arguments, results = _members(function)
    return [*clear(arguments), f"{shared.names[function]}(&call, frame, 0);", *clear(results)]


def entry(shared: Shared, function: Operation, exported: str) -> str:
    """What is called from outside. It returns 0, or the number of what failed."""
    name, returned = shared.names[function], returned_memrefs(function)
    lines = [
        "gemmc_call call = {threads, 0, 0, NULL, pool};",
        *run_body(shared, function),
        *(f"if (!call.failure && call.blocks) {m}.allocated = gemmc_release(&call, {m}.aligned);" for m in returned),
        "return gemmc_finish(&call);",
    ]
    return (
        "\n  ".join([f"int {exported}({name}_frame *frame, int threads, struct gemmc_pool *pool) {{", *lines]) + "\n}"
    )


def _get(e: Emitter, member: str, type: Attribute) -> Value:
    element, hint = element_name(type), e.hint
    if not ir.is_memref(type):
        math = Arithmetic(e, element, 1)
        loaded = (e.variable(math.type, math.load(f"{member}[{at}]")) for at in range(prod(ir.shape(type))))
        return lanes_of(map(Lane, loaded), ir.shape(type))

    def numbers(field: str, static: Sequence[int]) -> list[Integer]:
        return [
            e.variable("int64_t", f"{member}.{field}s[{at}]", f"{hint}_{field}") if n == ir.DYNAMIC else n
            for at, n in enumerate(static)
        ]

    pointer = f"{storage(element)} *"
    base, sizes = e.variable(pointer, f"{member}.aligned"), numbers("size", ir.shape(type))
    serial = e.variable("int64_t", f"(intptr_t){member}.allocated", "serial") if e.shared.has_serials else "0"
    if views.has_identity_layout(type):
        return Buffer(element, base, base, sizes, row_major(e, sizes), serial)
    first = e.variable(pointer, f"{base} + {member}.offset")
    return Buffer(element, base, first, sizes, numbers("stride", views.layout(type)[0]), serial)


def _put(e: Emitter, member: str, type: Attribute, value: Value) -> None:
    if isinstance(value, Buffer):
        base = value.pointer if views.has_identity_layout(type) else value.base
        lists = "".join(f", {{{', '.join(map(str, numbers))}}}" for numbers in (value.sizes, value.strides) if numbers)
        offset = 0 if base == value.pointer else f"{value.pointer} - {base}"
        allocated = "NULL" if value.serial == "0" else f"(void *)(intptr_t){value.serial}"
        e.line(f"{member} = (memref{len(value.sizes)}){{{allocated}, {base}, {offset}{lists}}};")
    else:
        for at, lane in enumerate(value.flat):
            e.line(f"{member}[{at}] = {Arithmetic(e, element_name(type), 1).store(str(lane))};")


def _is_only_an_address(type: Attribute) -> bool:
    return views.has_identity_layout(type) and ir.DYNAMIC not in ir.shape(type)


@renders("func.call")
def _call(e: Emitter, op: Operation) -> list[Value]:
    callee = symbol(op, "callee")
    if callee not in e.shared.names:
        return call_utility(e, op)
    name, (arguments, results), hint = e.shared.names[callee], _members(callee), e.hint
    values = {member: e.values[operand] for member, operand in zip(arguments, op.operands, strict=True)}
    addresses = {
        member: f".{member}.aligned={value.pointer}"
        for member, value in values.items()
        if isinstance(value, Buffer) and _is_only_an_address(arguments[member]) and not e.shared.has_serials
    }
    frame = e.variable(f"{name}_frame", f"{{{', '.join(addresses.values()) or 0}}}", "frame")
    for member in (member for member in values if member not in addresses):
        _put(e, f"{frame}.{member}", arguments[member], values[member])
    if not is_kernel(callee):
        e.fail_if(f"depth > {MAX_DEPTH}", op, "calls are nested too deeply; use a loop, or end the recursion")
    statement, timed = f"{name}(call, &{frame}, depth);", e.shared.timed
    if callee in timed:
        spent = f"gemmc_spent[{timed.index(callee)}]"
        statement = f"{spent} -= gemmc_nanoseconds(); {statement} {spent} += gemmc_nanoseconds();"
    e.line(statement)
    e.line("if (gemmc_failed(call)) return;")
    e.hint = hint
    return [_get(e, f"{frame}.{member}", type) for member, type in results.items()]
