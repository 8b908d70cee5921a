"""A ring of stages that TMA fills: the marks on its code, and a thread's place in it."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from gemmc.dialects.core import ir
from gemmc.passes.analysis.index import Index
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.tma import wait

RING = "gemmc.ring"
"""On the scf.for that takes a stage in each iteration."""
PRODUCER = "gemmc.producer"
"""On each scf.forall that fills stages."""
EMPTY = "gemmc.empty"
"""On the mbarriers by which the consumers give stages back."""
CURSOR = "gemmc.cursor"
"""On the allocation of the consumers' cursor: the number of stages."""
_STAGE, _PARITY, _PREVIOUS = range(3)


@dataclass(frozen=True)
class Cursor:
    """In three registers: a stage, the parity of the round, and the stage before."""

    held: SSAValue
    stages: int

    @staticmethod
    def at_start(b: KernelBuild, stages: int) -> Cursor:
        cursor = Cursor(b.registers("cursor", [3], i32), stages)
        cursor.jump(b, Index(0))
        return cursor

    def jump(self, b: KernelBuild, step: Index) -> None:
        """To a step, counted from the block's first."""
        _, parity, stage = b.digits(step, 2, self.stages)
        for at, number in enumerate((stage, parity, stage)):
            b.store(b.convert(b.ssa(number), i32), self.held, at)

    def _read(self, b: KernelBuild, at: int) -> SSAValue:
        return b.value("arith.index_castui", ir.INDEX, b.load(self.held, at))

    def stage(self, b: KernelBuild) -> SSAValue:
        return self._read(b, _STAGE)

    def previous(self, b: KernelBuild) -> SSAValue:
        return self._read(b, _PREVIOUS)

    def wait(self, b: KernelBuild, barriers: SSAValue, lead: int) -> None:
        """For its stage. With a lead of 1, the first round passes at once."""
        wait(b, barriers, self.stage(b), b.equal(self._read(b, _PARITY), 1 - lead))

    def advance(self, b: KernelBuild) -> None:
        stage, parity = b.load(self.held, _STAGE), b.load(self.held, _PARITY)
        wraps = b.compare("eq", stage, b.constant(self.stages - 1, i32))
        following = b.arith("arith.select", wraps, b.constant(0, i32), b.arith("arith.addi", stage, b.constant(1, i32)))
        for at, value in enumerate((following, b.arith("arith.xori", parity, b.convert(wraps, i32, False)), stage)):
            b.store(value, self.held, at)
