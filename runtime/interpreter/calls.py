"""Functions and globals: the way into a module, and calls within it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from threading import RLock
from typing import Any

import numpy as np
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured
from gemmc.runtime.interpreter import ownership
from gemmc.runtime.interpreter.code import Code, Frame, Instruction, instruction, located
from gemmc.runtime.interpreter.printing import call_utility
from gemmc.runtime.interpreter.storage import Fault, MemRef, MemRefType, constant, dtype_of, overlap, readable

Function = Callable[[Sequence[Any]], Sequence[Any]]


class Interpreter:
    """Runs the functions of a verified module. Its globals keep their contents from one call to the next."""

    def __init__(self, module: Operation, watch: Callable[[Structured, Sequence[int]], None] | None = None) -> None:
        """`watch` is told of each structured op that runs, and of the trip counts of its loops."""
        self._module, self.watch = module, watch
        self._symbols = {op: ir.symbols(op, "func.func", "memref.global") for op in ir.walk(module, "builtin.module")}
        self._functions: dict[Operation, Function] = {}
        self._globals: dict[Operation, MemRef] = {}
        self._decoding = RLock()

    def call(self, name: str, arguments: Sequence[object]) -> list[object]:
        """Tensors and memrefs are ndarrays, and scalars are NumPy's; the arguments must already fit their types.

        Only memref arguments are written. A tensor result shares its memory with nothing.
        """
        found = (symbols[name] for symbols in self._symbols.values() if name in symbols)
        if (function := next((op for op in found if op.name == "func.func"), None)) is None:
            raise ir.error(self._module, f"there is no function @{name} in this module")
        inputs, outputs = ir.signature(function)
        with np.errstate(all="ignore"):
            try:
                results = self.function(function)(_admit(arguments, inputs))
            except (Fault, MemoryError) as fault:
                raise located(function, fault) from None
            try:
                return list(map(_release, results, outputs))
            except (Fault, MemoryError) as fault:
                raise located(ir.terminator(function), fault) from None

    def symbol(self, user: Operation, key: str) -> Operation:
        """The function or global that `user` names, in the nearest module."""
        module = next(op for op in ir.ancestors(user) if op in self._symbols)
        return self._symbols[module][ir.word(user, key)]

    def function(self, op: Operation) -> Function:
        with self._decoding:
            if op not in self._functions:
                if op.regions[0].first_block is None:
                    raise Fault(f"cannot run @{ir.word(op, 'sym_name')}, which has no body; define it in this module")
                code = Code(self, op)
                body = code.block(ir.body(op))
                self._functions[op] = lambda arguments: body(code.initial.copy(), arguments)
            return self._functions[op]

    def global_memref(self, op: Operation) -> MemRef:
        if op not in self._globals:
            type, initial = op.properties["type"], op.properties.get("initial_value")
            if initial is None:
                raise Fault(f"names @{ir.word(op, 'sym_name')}, which has no contents; define it in this module")
            contents = np.zeros((), dtype_of(type)) if isinstance(initial, UnitAttr) else constant(initial, type)
            memref = self._globals[op] = MemRefType(type).allocate(ir.shape(type), contents=contents)
            if ir.has(op, "constant"):
                ownership.freeze((memref.array, memref.buffer.bytes))
        return self._globals[op]


def _admit(arguments: Sequence[Any], types: Sequence[Attribute]) -> list[Any]:
    pairs = list(zip(arguments, types, strict=True))
    written = [argument for argument, type in pairs if ir.is_memref(type)]
    values = []
    for value, type in pairs:
        if ir.is_memref(type):
            value = MemRefType.ranked(type, value.ndim).borrow(value)
        elif ir.is_tensor(type) or ir.is_vector(type):
            value = value.copy() if any(overlap(value, other) for other in written) else value.view()
            ownership.freeze([value])
        else:
            value = value[()] if isinstance(value, np.ndarray) else value
        values.append(value)
    return values


def _release(value: Any, type: Attribute) -> object:
    if ir.is_memref(type):
        return ownership.owned(readable(value))
    if ir.is_tensor(type):
        return np.require(value, requirements=("C", "W"))
    return np.array(value) if ir.is_vector(type) else value


@instruction("func.call")
def _call(op: Operation, code: Code) -> Instruction:
    callee, read, write = code.program.symbol(op, "callee"), code.reader(op.operands), code.writer(op.results)
    if callee.regions[0].first_block is None:
        return code.applying(call_utility(op), op)

    def run(frame: Frame) -> None:
        write(frame, code.program.function(callee)(read(frame)))

    return run


@instruction("memref.get_global")
def _get_global(op: Operation, code: Code) -> None:
    code.initial[code.slot(op.results[0])] = code.program.global_memref(code.program.symbol(op, "name"))
