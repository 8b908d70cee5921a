"""Output, in the formats of MLIR's runner."""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.compiler.c.emitter import Emitter, renders
from gemmc.compiler.c.types import register, string
from gemmc.compiler.c.values import Lanes
from gemmc.dialects import ir
from gemmc.dialects.vector import PUNCTUATION


def _printf(e: Emitter, format: str, *arguments: str) -> None:
    e.shared.definitions["stdio"] = "#include <stdio.h>"
    e.line(f"printf({', '.join((string(format), *arguments))});")


@renders("vector.print")
def _print(e: Emitter, op: Operation) -> None:
    if ir.has(op, "stringLiteral"):
        _printf(e, "%s", string(ir.word(op, "stringLiteral")))
        return
    format, arguments = "", []
    for lanes, element in map(e.typed, op.operands):
        code, cast = ("%g", "{}") if register(element).is_float else ("%lld", "(long long){}")
        code, cast = {"index": ("%llu", "(unsigned long long){}"), "i1": ("%d", "{} & 1")}.get(element, (code, cast))
        format = _nested(lanes.reshape(lanes.shape or [1]), code) if ir.is_vector(op.operands[0]) else code
        arguments = [cast.format(lane) for lane in lanes.flat]
    if format := format + PUNCTUATION[ir.word(op, "punctuation", "newline")]:
        _printf(e, format, *arguments)


def _nested(lanes: Lanes, code: str) -> str:
    return f"( {', '.join([_nested(lanes[0], code) if lanes.ndim > 1 else code] * len(lanes))} )"


def print_memref(e: Emitter, op: Operation) -> None:
    raise ir.error(op, f"@{ir.word(op, 'callee')} has no body; define it in this module")
