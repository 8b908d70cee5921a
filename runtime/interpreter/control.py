"""Loops, branches and assertions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.views import Loop
from gemmc.runtime.interpreter.affine import evaluator
from gemmc.runtime.interpreter.code import Body, Code, Frame, Instruction, Kernel, filler, instruction, kernel
from gemmc.runtime.interpreter.storage import Fault, dtype_of


@instruction(Trait.TERMINATOR)
def _terminator(op: Operation, code: Code) -> None:
    """The op around it takes its operands."""


@instruction("transform")
def _schedule(op: Operation, code: Code) -> None:
    """A schedule is no part of the program."""


@kernel("cf.assert")
def _assert(op: Operation) -> Kernel:
    def run(condition: Any) -> None:
        if not condition:
            raise Fault(f"failed: {ir.word(op, 'msg')}")

    return run


def _trips(lower: Any, upper: Any, stride: Any) -> range:
    if stride <= 0:
        raise Fault(f"needs a positive step, not {stride}")
    return range(lower, upper, stride)


def points(ranges: Sequence[range]) -> Iterator[tuple[np.int64, ...]]:
    """Every combination in lexicographic order. Unlike itertools.product, it holds no range in memory."""
    if not ranges:
        yield ()
    elif all(ranges):
        for outer in points(ranges[:-1]):
            for index in ranges[-1]:
                yield (*outer, np.int64(index))


def _counted(op: Operation, code: Code, trips: Callable[[Frame], range]) -> Instruction:
    inits = code.reader(op.operands[len(op.operands) - len(op.results) :])
    body, write, index = code.block(ir.body(op)), code.writer(op.results), dtype_of(ir.body(op).args[0]).type

    def run(frame: Frame) -> None:
        carried = inits(frame)
        for position in trips(frame):
            carried = body(frame, (index(position), *carried))
        write(frame, carried)

    return run


@instruction("scf.for")
def _for(op: Operation, code: Code) -> Instruction:
    if ir.flag(op, "unsignedCmp"):
        raise Fault("with an unsigned comparison is not supported; use a signed one")
    bounds = code.reader(op.operands[:3])
    return _counted(op, code, lambda frame: _trips(*bounds(frame)))


@instruction("affine.for")
def _affine_for(op: Operation, code: Code) -> Instruction:
    lowers, uppers = (code.reader(group) for group in ir.segments(op)[:2])
    lower, upper = (evaluator(ir.affine_map(op, name)) for name in ("lowerBoundMap", "upperBoundMap"))
    stride = ir.integer(op, "step")
    return _counted(op, code, lambda frame: _trips(max(lower(lowers(frame))), min(upper(uppers(frame))), stride))


def _space(code: Code, *lists: Sequence[ir.Mixed]) -> Callable[[Frame], Iterator[tuple[np.int64, ...]]]:
    """The points of a loop nest, from its lower bounds, upper bounds and steps."""
    parts = [(filler(mixed), code.reader(ir.dynamic_part(mixed))) for mixed in lists]
    return lambda frame: points(list(map(_trips, *(fill(read(frame)) for fill, read in parts))))


@instruction("scf.forall")
def _forall(op: Operation, code: Code) -> Instruction:
    loop = Loop.of(op)
    space, inits = _space(code, loop.lowers, loop.uppers, loop.steps), code.reader(loop.inits)
    body, write = code.block(ir.body(op), giving=loop.carried), code.writer(op.results)

    def run(frame: Frame) -> None:
        shared = inits(frame)
        for point in space(frame):
            shared = body(frame, (*point, *shared))
        write(frame, shared)

    return run


@instruction("scf.parallel")
def _parallel(op: Operation, code: Code) -> Instruction:
    *bounds, initial = ir.segments(op)
    space, inits = _space(code, *bounds), code.reader(initial)
    body, write = code.block(ir.body(op)), code.writer(op.results)
    reducers = [code.block(region.block) for region in ir.terminator(op).regions]

    def run(frame: Frame) -> None:
        totals = inits(frame)
        for point in space(frame):
            pairs = zip(totals, body(frame, point), strict=True)
            totals = [reduce(frame, pair)[0] for reduce, pair in zip(reducers, pairs, strict=True)]
        write(frame, totals)

    return run


@instruction("scf.while")
def _while(op: Operation, code: Code) -> Instruction:
    before, after = _regions(op, code)
    inits, write = code.reader(op.operands), code.writer(op.results)

    def run(frame: Frame) -> None:
        goes_on, *values = before(frame, inits(frame))
        while goes_on:
            goes_on, *values = before(frame, after(frame, values))
        write(frame, values)

    return run


def _regions(op: Operation, code: Code) -> list[Body]:
    return [code.block(region.block) if region.first_block else lambda frame, arguments: () for region in op.regions]


def _branching(op: Operation, code: Code, choose: Kernel) -> Instruction:
    """Runs the region whose number `choose` gives for the operands."""
    regions, read, write = _regions(op, code), code.reader(op.operands), code.writer(op.results)
    return lambda frame: write(frame, regions[choose(*read(frame))](frame, ()))


@instruction("scf.if")
def _if(op: Operation, code: Code) -> Instruction:
    return _branching(op, code, lambda condition: 0 if condition else 1)


@instruction("scf.index_switch")
def _switch(op: Operation, code: Code) -> Instruction:
    regions = {case: number for number, case in enumerate(ir.ints(op, "cases"), 1)}
    return _branching(op, code, lambda index: regions.get(index, 0))


@instruction("scf.execute_region", "scf.forall.in_parallel", "memref.alloca_scope")
def _scope(op: Operation, code: Code) -> Instruction:
    return _branching(op, code, lambda: 0)
