"""The state of one function's translation, and the table of how each op is rendered."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from gemmc.compiler.backends.c.types import Type, element_name, register
from gemmc.compiler.backends.c.values import (
    Buffer,
    Chunk,
    Integer,
    Lane,
    Lanes,
    Register,
    bare,
    chunks,
    filled,
    registers,
    row_axis,
    splat,
)
from gemmc.compiler.backends.c.writer import Writer
from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Bounds, Trait
from gemmc.dialects.core.registry import GPU
from gemmc.dialects.core.table import RuleTable
from gemmc.errors import Diagnostic, Error
from gemmc.limits import MAX_LANES
from gemmc.target import Target

Value = Lanes | Buffer
Rule = Callable[["Emitter", Operation], Value | Sequence[Value] | None]
RULES = RuleTable[Rule]("the C back end cannot run {}", "docs/ir.md lists the ops that it can")
RULES.refuse(*GPU, remedy="use the back end cuda or simulator")
RULES.refuse("tensor", "bufferization", remedy="bufferize it first")
RULES.refuse(
    "linalg", Trait.AFFINE_STATEMENT, Trait.EXPANDED, Bounds.WHEN_LOWERED, "vector.mask", remedy="lower it first"
)
RULES.refuse(Trait.TOP_LEVEL, remedy="move it out of the function")
RULES.refuse(Trait.TERMINATOR, remedy="it must end a block")
renders = RULES.on


@dataclass
class Shared:
    """What the functions of one file have in common."""

    target: Target
    names: dict[Operation, str] = field(default_factory=dict)
    """Each function's and global's name in C."""
    definitions: dict[str, str] = field(default_factory=dict)
    """Types and helper functions by name, each after those that it uses."""
    failures: list[Diagnostic] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)
    """The functions that threads run."""
    nests: list[str] = field(default_factory=list)
    """The functions that hold a nest of tiles."""
    spares: dict[Operation, str] = field(default_factory=dict)
    """For each arena, the variable that keeps its memory."""
    timed: Sequence[Operation] = ()
    """The functions whose calls are timed."""
    has_serials: bool = False
    """Whether buffers carry their serial numbers, which only gemmc.assert_live needs."""

    def type(self, type: Type) -> Type:
        if type.width > 1 and str(type) not in self.definitions:
            size = type.width * type.bits // 8
            self.definitions[str(type)] = f"typedef {type.lane} {type} __attribute__((vector_size({size})));"
        return type

    def provided(self, name: str, type: Type) -> str | None:
        """The function that another language has for one of helpers.py's."""
        return None

    def helper(self, name: str, result: object, parameters: str, body: str, inline: bool = True) -> str:
        if name not in self.definitions:
            lines = body.strip().split("\n")
            indented = "".join(f"{line}\n" if line.startswith("#") else f"  {line}\n" for line in lines)
            text = f" {lines[0]} " if len(lines) == 1 else f"\n{indented}"
            self.definitions[name] = (
                f"GEMMC_{'INLINE' if inline else 'CALLED'} {result} {name}({parameters}) {{{text}}}"
            )
        return name


class Emitter(Writer):
    is_for_cpu = True

    def __init__(self, shared: Shared) -> None:
        super().__init__()
        self.shared = shared
        self.values: dict[SSAValue, Value] = {}
        self.in_team = False
        self.trips: dict[tuple[Integer, Integer], str] = {}
        """By a loop's variable and step, the variable that counts its iterations and so saves a division."""
        self.done: set[Operation] = set()
        """Ops that an enclosing op has taken care of."""
        self.as_stored: set[str] = set()
        """The variables that hold a plain copy of memory, which GCC may therefore load again."""
        self.on_stack: set[Operation] = set()
        """The allocations that are local arrays."""

    def body(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        """Render a block, and return what it yields."""
        self.values.update(zip(block.args, arguments, strict=True))
        *ops, last = block.ops
        for op in ops:
            if op not in self.done:
                self.op(op)
        return [self.values[value] for value in last.operands]

    def rule(self, op: Operation) -> Rule:
        return RULES.require(op)

    def held(self, value: SSAValue) -> ir.Typed:
        """The type that a value has in variables."""
        return value

    def op(self, op: Operation) -> None:
        rule = self.rule(op)
        if any(ir.is_vector(result) and prod(ir.shape(result)) > MAX_LANES for result in op.results):
            raise ir.error(op, f"a vector may have at most {MAX_LANES} elements; tile before vectorizing")
        self.hint = next((result.name_hint for result in op.results), None) or "v"
        try:
            made = rule(self, op)
        except Error as error:
            error.place = error.place or ir.place(op)
            raise
        results = made if isinstance(made, list | tuple) else [made] * len(op.results)
        self.values.update(zip(op.results, results, strict=True))  # type: ignore[arg-type]

    def lanes(self, value: SSAValue) -> Lanes:
        lanes = self.values[value]
        assert isinstance(lanes, np.ndarray)
        return lanes

    def buffer(self, value: SSAValue) -> Buffer:
        buffer = self.values[value]
        assert isinstance(buffer, Buffer)
        return buffer

    def integer(self, value: ir.Mixed) -> Integer:
        text = str(value if isinstance(value, int) else self.lanes(value).item())
        return int(number) if (number := text.strip("()")).lstrip("-").isdecimal() else text

    def integers(self, values: Sequence[ir.Mixed]) -> list[Integer]:
        return [self.integer(value) for value in values]

    def index(self, number: Integer, hint: str | None = None) -> Integer:
        """The index as a number or a variable."""
        return number if isinstance(number, int) or number.isidentifier() else self.let("int64_t", bare(number), hint)

    def scalar(self, number: Integer) -> Lanes:
        named = self.index(number)
        return splat(f"({text})" if (text := bare(named))[0] == "-" else text)

    def failure(self, op: Operation, message: str) -> int:
        self.shared.failures.append(Diagnostic("error", message, ir.place(op)))
        return len(self.shared.failures)

    def fail_if(self, condition: str, op: Operation, message: str) -> None:
        self.line(f"if ({condition}) {{ gemmc_fail(call, {self.failure(op, message)}); return; }}")

    def type(self, element: str, width: int = 1) -> Type:
        return self.shared.type(register(element, width))

    def chunks(self, shape: Sequence[int], *elements: str) -> list[Chunk]:
        """How to cut a vector so that a chunk of each of these elements fits in a register."""
        size = max(4, *(register(element).bits // 8 for element in elements))
        return chunks(shape, self.shared.target.lanes(size), 16 // size)

    def registers(self, shape: Sequence[int], *elements: str) -> list[Register]:
        return registers(self.chunks(shape, *elements), self.shared.target.pairs_rows)

    def pack(self, lanes: Lanes, type: Type) -> str:
        """A C value of this type that starts with these lanes."""
        first: Lane = lanes[0]
        if type.width == 1:
            return str(first) if first.width == 1 else self.let(type, str(first))
        sources, indices = list(dict.fromkeys([lane.variable for lane in lanes])), [lane.index for lane in lanes]
        if len(sources) == 1 and first.width == type.width and indices == list(range(len(lanes))):
            return first.variable
        if len(sources) == 1 and len(set(indices)) == 1:
            body = f"return ({type}){{{', '.join('x' * type.width)}}};"
            return self.let(type, f"{self.shared.helper(f'splat_{type}', type, f'{type.lane} x', body)}({first})")
        if first.width > 1 and all(lane.width == first.width for lane in lanes):
            if len(sources) <= 2:
                picks = [sources.index(lane.variable) * first.width + lane.index for lane in lanes]
                return self._shuffle(type, sources[0], sources[-1], picks)
            if len(set(indices)) == 1 and first.width <= type.width:
                return self._column([lane.variable for lane in lanes], first, type)
            if first.width == type.width and 2 * len(sources) <= len(lanes):
                return self._merge(lanes, sources, type)
        if len(sources) == 2 and self.shared.target.pairs_rows and all(lane.width == 1 for lane in lanes):
            return self._blend(lanes, sources, type)
        return self.let(type, f"({type}){{{', '.join(map(str, lanes))}}}")

    def _merge(self, lanes: Lanes, sources: Sequence[str], type: Type) -> str:
        """Lanes of several registers, which each shuffle takes one more of."""
        merged, places = sources[0], [lane.index if lane.variable == sources[0] else 0 for lane in lanes]
        for source in sources[1:]:
            picks = [
                type.width + lane.index if lane.variable == source else at
                for lane, at in zip(lanes, places, strict=True)
            ]
            merged, places = self._shuffle(type, merged, source, picks), list(range(len(lanes)))
        return merged

    def _blend(self, lanes: Lanes, scalars: Sequence[str], type: Type) -> str:
        """By a mask, as GCC would rebuild a shuffle of two broadcasts lane by lane."""
        bits, mask = self.shared.type(type.signed), ", ".join(str(-(lane.variable == scalars[1])) for lane in lanes)
        first, second = (f"({bits}){self.pack(splat(scalar, [1]), type)}" for scalar in scalars)
        return self.let(type, f"({type})({first} ^ (({first} ^ {second}) & ({bits}){{{mask}}}))")

    def _shuffle(self, type: Type, first: str, second: str, picks: Sequence[int]) -> str:
        listed = ", ".join(map(str, [*picks, *[0] * (type.width - len(picks))]))
        return self.let(self.shared.type(type), f"GEMMC_SHUFFLE({type}, {first}, {second}, {listed})")

    def _column(self, rows: list[str], lane: Lane, type: Type) -> str:
        """One lane of each row. The columns of one block share their shuffles, and so make a fast transpose."""
        rows, width = rows + rows[-1:] * (type.width - len(rows)), lane.width
        while width < type.width:
            width *= 2
            joined = Type(type.scalar, width)
            rows = [self._shuffle(joined, a, b, range(width)) for a, b in zip(rows[::2], rows[1::2], strict=True)]
        # x86 moves elements quickly within blocks of 128 bits, and such blocks as wholes.
        block = min(width, 128 // type.bits) if type.bits >= 32 and width == lane.width else width
        for bit in range(lane.width.bit_length() - 1):
            side = lane.index >> bit & 1
            if 1 << bit < block:
                starts = (source + start for start in range(0, width, block) for source in (0, width))
                picks = [start + at for start in starts for at in range(side, block, 2)]
            else:
                picks = [start + at for start in range(side * block, 2 * width, 2 * block) for at in range(block)]
            rows = [self._shuffle(type, a, b, picks) for a, b in zip(rows[::2], rows[1::2], strict=True)]
        return rows[0]

    def map(self, render: Callable[..., str], result: str, *operands: tuple[Lanes, str], scalar: bool = False) -> Lanes:
        """Apply `render(width, *values)` chunk by chunk, or lane by lane, to operands with their elements."""
        shape = np.broadcast_shapes(*(lanes.shape for lanes, _ in operands))
        axis = row_axis(shape)
        if axis is not None and not any(np.broadcast_to(lanes, shape).strides[axis] for lanes, _ in operands):
            firsts = ((np.broadcast_to(lanes, shape).take([0], axis), element) for lanes, element in operands)
            if scalar or all(
                lane.width == 1 for lanes, _ in operands for lane in lanes.flat
            ):  # Each row is one scalar.
                return np.broadcast_to(self.map(render, result, *firsts, scalar=True), shape)
        flat = [(np.broadcast_to(lanes, shape).ravel(), element) for lanes, element in operands]
        short = axis is None or shape[axis] <= 2
        scalar = scalar or all(_is_loose(lanes, short) for lanes, _ in operands)

        def compute(held: Register) -> str:
            values = [self.pack(lanes[held.places], self.type(element, held.width)) for lanes, element in flat]
            return self.let(self.type(result, held.width), render(held.width, *values))

        elements = result, *(element for _, element in flat)
        return filled(shape, registers(chunks(shape, 1, 1)) if scalar else self.registers(shape, *elements), compute)

    def typed(self, value: SSAValue) -> tuple[Lanes, str]:
        return self.lanes(value), element_name(value)


def _is_loose(lanes: Lanes, short: bool) -> bool:
    """Whether a vector would not pay: its lanes are scalars, and either all one or in short rows."""
    first = lanes.flat[0]
    return all(lane.width == 1 and (short or lane.variable == first.variable) for lane in lanes.flat)
