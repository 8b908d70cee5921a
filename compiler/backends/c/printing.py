"""Output, in the formats of MLIR's runner, and the runner's utilities."""

from __future__ import annotations

from importlib.resources import files

from xdsl.ir import Operation

from gemmc.compiler.backends.c.arithmetic import Arithmetic
from gemmc.compiler.backends.c.emitter import Emitter, Value, renders
from gemmc.compiler.backends.c.types import register, storage, string
from gemmc.compiler.backends.c.values import Buffer, Lanes, splat
from gemmc.dialects.core import ir
from gemmc.dialects.vector.syntax import PUNCTUATION
from gemmc.runtime.runner import MARKS, NUMBERS, SUFFIXES, Printer, utility


def _include(e: Emitter, header: str) -> None:
    e.shared.definitions[header] = f"#include <{header}.h>"


def _printf(e: Emitter, format: str, *arguments: str) -> None:
    _include(e, "stdio")
    e.line(f"printf({', '.join((string(format), *arguments))});")


def _conversion(element: str) -> tuple[str, str]:
    """printf's code for an element, and the cast to what that code takes."""
    plain = ("%g", "{}") if register(element).is_float else ("%lld", "(long long){}")
    return {"index": ("%llu", "(unsigned long long){}"), "i1": ("%d", "{} & 1")}.get(element, plain)


@renders("vector.print")
def _print(e: Emitter, op: Operation) -> None:
    if ir.has(op, "stringLiteral"):
        _printf(e, "%s", string(ir.word(op, "stringLiteral")))
        return
    format, arguments = "", []
    for lanes, element in map(e.typed, op.operands):
        code, cast = _conversion(element)
        format = _nested(lanes.reshape(lanes.shape or [1]), code) if ir.is_vector(op.operands[0]) else code
        arguments = [cast.format(lane) for lane in lanes.flat]
    if format := format + PUNCTUATION[ir.word(op, "punctuation", "newline")]:
        _printf(e, format, *arguments)


def _nested(lanes: Lanes, code: str) -> str:
    return f"( {', '.join([_nested(lanes[0], code) if lanes.ndim > 1 else code] * len(lanes))} )"


def call_utility(e: Emitter, op: Operation) -> list[Value]:
    """Render a call of a function that has no body."""
    callee = utility(op)
    if isinstance(callee, Printer):
        _print_memref(e, callee, e.buffer(op.operands[0]))
    elif callee in NUMBERS:
        code, cast = _conversion(NUMBERS[callee])
        _printf(e, code, cast.format(e.lanes(op.operands[0]).item()))
    elif callee in MARKS:
        _printf(e, PUNCTUATION[MARKS[callee]])
    elif callee == "printFlops":
        _include(e, "stdio")
        e.line(f'fprintf(stderr, "%f GFLOPS\\n", {e.lanes(op.operands[0]).item()} / 1e9);')
    else:
        _include(e, "time")
        body = "struct timespec now;\ntimespec_get(&now, TIME_UTC);\nreturn now.tv_sec + now.tv_nsec * 1e-9;"
        return [splat(e.variable("double", f"{e.shared.helper('gemmc_clock', 'double', 'void', body)}()"))]
    return []


def _print_memref(e: Emitter, printer: Printer, buffer: Buffer) -> None:
    _include(e, "stdio")
    e.shared.definitions["runner"] = files("gemmc.runtime.cpu").joinpath("runner.h").read_text().strip()
    for offered in (*(Printer(suffix, None) for suffix in SUFFIXES), printer):
        _define(e, offered)
    rank, numbers = len(buffer.sizes), (f"{buffer.pointer} - {buffer.base}", *buffer.sizes, *buffer.strides)
    type = f"struct {{ void *allocated, *aligned; int64_t numbers[{len(numbers)}]; }}"
    descriptor = e.variable(type, f"{{NULL, {buffer.base}, {{{', '.join(map(str, numbers))}}}}}", "descriptor")
    e.line(f"{printer.names[0]}({rank}, &{descriptor});")


def _define(e: Emitter, printer: Printer) -> None:
    """Define a printer under both of its names, each with both of upstream's signatures."""
    element, each = printer.element, f"gemmc_print_{printer.element}"
    code, cast = ("%c", "{}") if element == "i8" else _conversion(element)  # C++ streams an int8_t as a character.
    value = cast.format(Arithmetic(e, element, 1).load(f"((const {storage(element)} *)data)[at]"))
    e.shared.definitions[each] = f'static void {each}(const void *data, int64_t at) {{ printf("{code}", {value}); }}'
    for name in printer.names:
        interface = f"GEMMC_UNRANKED({name})" if printer.rank is None else f"GEMMC_RANKED({name}, {printer.rank})"
        e.shared.definitions[name] = f'GEMMC_PRINTER({name}, "{printer.title}", {each}) {interface}'
