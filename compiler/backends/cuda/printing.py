"""gpu.printf. Its format is checked against its operands, each of which is converted to what its code takes."""

from __future__ import annotations

import re

from xdsl.ir import Operation

from gemmc.compiler.backends.c.types import string
from gemmc.compiler.backends.cuda.emitter import Emitter, renders
from gemmc.dialects.core import ir

_CODE = re.compile(r"%%|%([-+ #0]*\d{0,3}(?:\.\d{0,3})?)(hh|h|ll|l|z|j|)(.?)", re.S)
_INTEGERS, _FLOATS, _MAX_VALUES = "diuoxXc", "fFeEgGaA", 32


@renders("gpu.printf", host=True)
def _printf(e: Emitter, op: Operation) -> None:
    format, values = ir.word(op, "format"), list[str]()
    codes = [code for code in _CODE.finditer(format) if code[0] != "%%"]
    if len(codes) != len(op.operands) or len(codes) > _MAX_VALUES:
        counts = f"{len(codes)} code(s) and {len(op.operands)} value(s)"
        raise ir.error(op, f"gpu.printf has {counts}; give one value for each code, and at most {_MAX_VALUES}")
    for code, value in zip(codes, op.operands, strict=True):
        _, length, letter = code.groups()
        letters, lengths = (_FLOATS, ("", "l")) if ir.is_float(value) else (_INTEGERS, ("", "h", "l", "ll"))
        if not letter or letter not in letters or length not in lengths or (letter == "c" and length):
            raise ir.error(op, f"gpu.printf cannot print {value.type} with {code[0]!r}; use %{letters[0]}")
        type = "double" if ir.is_float(value) else {"l": "long", "ll": "long long"}.get(length, "int")
        values.append(f"({type})({e.lanes(value).item()}{' & 1' if ir.bits(value) == 1 else ''})")
    e.shared.definitions["stdio"] = ""
    e.line(f"printf({', '.join((string(format), *values))});")
