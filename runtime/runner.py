"""The functions of MLIR's runner utilities that a program may declare and call. Each back end implements them."""

from __future__ import annotations

import re
from typing import NamedTuple

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.runtime.dtypes import dtype

SUFFIXES = {name.upper(): name for name in ("f16", "bf16", "f32", "f64", "i8", "i16", "i32", "i64")} | {"Ind": "index"}
"""The element that each printMemref takes."""
NUMBERS = {"printF32": "f32", "printF64": "f64", "printI64": "i64", "printU64": "index"}
"""Each prints as vector.print does this element."""
MARKS = {"printOpen": "open", "printClose": "close", "printComma": "comma", "printNewline": "newline"}
_TYPES = {
    "rtclock": "() -> f64",
    "printFlops": "(f64) -> ()",
    **{name: f"({element.replace('index', 'i64')}) -> ()" for name, element in NUMBERS.items()},
    **dict.fromkeys(MARKS, "() -> ()"),
}


class Printer(NamedTuple):
    """One of the printMemref family. `rank` is None for an unranked one."""

    suffix: str
    rank: int | None

    @property
    def element(self) -> str:
        return SUFFIXES[self.suffix]

    @property
    def title(self) -> str:
        return "Unranked Memref" if self.rank is None else "Memref"

    @property
    def names(self) -> tuple[str, str]:
        """Its name, and the one that it had before MLIR 15."""
        rank = "" if self.rank is None else f"{self.rank}d"
        return f"printMemref{rank}{self.suffix}", f"print_memref_{rank}{'_' if rank else ''}{self.suffix.lower()}"


def utility(call: Operation) -> Printer | str:
    """What a call of a function without a body calls: a printer, or else the name of another utility."""
    name = ir.word(call, "callee")
    if name in _TYPES:
        found = f"({', '.join(map(str, call.operand_types))}) -> {', '.join(map(str, call.result_types)) or '()'}"
        if found != _TYPES[name]:
            raise ir.error(call, f"@{name} has the type {_TYPES[name]}, not {found}; declare it so")
        return name
    rank = int(digits[1]) if (digits := re.search(r"([0-9])d", name)) else None
    printer = next((one for suffix in SUFFIXES if name in (one := Printer(suffix, rank)).names), None)
    if printer is None:
        problem = f"cannot run @{name}, which has no body and is no runner utility (docs/runner.md lists them)"
        raise ir.error(call, f"{problem}; define it in this module")
    if call.results or len(call.operands) != 1 or not _takes(printer, call.operands[0]):
        wanted = f"memref<{'*x' if rank is None else '?x' * rank}{printer.element}>"
        raise ir.error(call, f"@{name} takes one {wanted} or such a tensor, and gives nothing; declare it so")
    return printer


def _takes(printer: Printer, array: ir.Typed) -> bool:
    ranked = printer.rank is None or (not ir.is_unranked(array) and ir.rank(array) == printer.rank)
    is_array = ir.is_memref(array) or ir.is_tensor(array)
    return is_array and ranked and dtype(str(ir.element(array))) == dtype(printer.element)
