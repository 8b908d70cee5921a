"""Decodes each op of a function, once, into an instruction: a closure over a frame with a slot for each value."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any, Protocol

from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.registry import GPU
from gemmc.dialects.core.structured import Structured
from gemmc.dialects.core.table import RuleTable
from gemmc.errors import Error
from gemmc.runtime.interpreter import ownership
from gemmc.runtime.interpreter.storage import Fault, MemRef, dtype_of

Frame = list[Any]
Instruction = Callable[[Frame], object]
Body = Callable[[Frame, Sequence[Any]], Sequence[Any]]
"""Runs a block on the values of its arguments, and gives those of its terminator's operands."""
Kernel = Callable[..., Any]
"""Takes the values of an op's operands, and gives its result, or a sequence of them if it has several."""

RULES = RuleTable[Callable[[Operation, "Code"], Instruction | None]]("the interpreter cannot run {}")
RULES.refuse(*GPU, remedy="use the back end cuda or simulator")
RULES.refuse(Trait.TOP_LEVEL, remedy="move it out of the function")
RULES.refuse(Trait.EXPANDED, Trait.EXPANDED_LATE, remedy="expand it first")
instruction = RULES.on
"""Registers the decoder of ops that need the frame or the program."""
KERNELS: dict[str, Callable[[Operation], Kernel]] = {}


def kernel[D: Callable[[Operation], Kernel]](*kinds: str) -> Callable[[D], D]:
    """Registers the decoder of ops that need only their operands."""

    def add(decoder: D) -> D:
        KERNELS.update(dict.fromkeys(kinds, decoder))
        RULES.on(*kinds)(lambda op, code: code.applying(decoder(op), op))
        return decoder

    return add


def operands(op: Operation) -> Sequence[SSAValue]:
    """What a kernel takes: the op's operands, then the mask of the vector.mask around it, if any."""
    parent = op.parent_op()
    return (*op.operands, parent.operands[0]) if parent and parent.name == "vector.mask" else op.operands


def filler(mixed: Iterable[ir.Mixed]) -> Callable[[Sequence[Any]], list[int]]:
    """Completes a list of sizes or indices, given the values of its dynamic members."""
    static = ir.static_part(mixed)
    holes = [position for position, number in enumerate(static) if number == ir.DYNAMIC]

    def fill(values: Sequence[Any]) -> list[int]:
        numbers = static.copy()
        for hole, value in zip(holes, values, strict=False):
            numbers[hole] = int(value)
        return numbers

    return fill


class Linker(Protocol):
    """What a function needs of its module."""

    watch: Callable[[Structured, Sequence[int]], None] | None

    def symbol(self, user: Operation, key: str) -> Operation: ...
    def function(self, op: Operation) -> Callable[[Sequence[Any]], Sequence[Any]]: ...
    def global_memref(self, op: Operation) -> MemRef: ...


class Code:
    """The decoder of one function. `initial` is the frame that each call starts from, with the constants in place."""

    def __init__(self, program: Linker, function: Operation) -> None:
        self.program = program
        self.initial: Frame = []
        self._slots: dict[SSAValue, int] = {}
        self._positions = {op: position for position, op in enumerate(ir.walk(function))}

    def slot(self, value: SSAValue) -> int:
        if value not in self._slots:
            dtype_of(value)
            self._slots[value] = len(self.initial)
            self.initial.append(None)
        return self._slots[value]

    def reader(self, values: Iterable[SSAValue]) -> Callable[[Frame], Sequence[Any]]:
        slots = [self.slot(value) for value in values]
        if len(slots) > 1:
            return itemgetter(*slots)
        return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))

    def writer(self, values: Iterable[SSAValue]) -> Callable[[Frame, Sequence[Any]], None]:
        slots = [self.slot(value) for value in values]

        def write(frame: Frame, contents: Sequence[Any]) -> None:
            for position, slot in enumerate(slots):
                frame[slot] = contents[position]

        return write

    def block(self, block: Block, without: Sequence[Operation] = (), giving: Sequence[SSAValue] | None = None) -> Body:
        """The block less the ops in `without`. It gives the values in `giving`, if not those that it yields."""
        origins: dict[Instruction, Operation] = {}
        for op in block.ops:
            if op not in without:
                origins |= dict.fromkeys(self._decode(op), op)
        if giving is None:
            giving = block.last_op.operands if block.last_op and block.last_op.has_trait(IsTerminator) else ()
        instructions, enter, leave = list(origins), self.writer(block.args), self.reader(giving)

        def run(frame: Frame, arguments: Sequence[Any]) -> Sequence[Any]:
            enter(frame, arguments)
            try:
                for instruction in instructions:
                    instruction(frame)
            except (Fault, MemoryError, RecursionError) as fault:
                raise located(origins[instruction], fault) from None
            return leave(frame)

        return run

    def _decode(self, op: Operation) -> list[Instruction]:
        instructions: list[Instruction | None] = []
        try:
            if shared := ownership.shared_operands(op, self._positions):
                read = self.reader(shared)
                instructions.append(lambda frame: ownership.freeze(read(frame)))
            instructions.append(RULES.require(op)(op, self))
        except (Fault, MemoryError, RecursionError) as fault:
            raise located(op, fault) from None
        except Error as error:
            error.place = error.place or ir.place(op)
            raise
        return [instruction for instruction in instructions if instruction]

    def applying(self, kernel: Kernel, op: Operation) -> Instruction:
        """The instruction that calls `kernel` on the op's operands and keeps its results."""
        read, write = self.reader(operands(op)), self.writer(op.results)
        if len(op.results) != 1:
            return lambda frame: write(frame, kernel(*read(frame)))
        result = self.slot(op.results[0])

        def run(frame: Frame) -> None:
            frame[result] = kernel(*read(frame))

        return run


def located(op: Operation, fault: Exception) -> Error:
    if isinstance(fault, RecursionError):
        return ir.error(op, f"{op.name} is nested too deeply; check that the recursion ends, or use a loop")
    if isinstance(fault, MemoryError):
        return ir.error(op, f"{op.name} ran out of memory ({str(fault) or 'no more is free'}); use smaller sizes")
    return ir.error(op, f"{op.name} {fault}")
