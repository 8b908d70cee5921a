"""A builder for kernels. Its `with` blocks move it into the loop, branch or launch that they open."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce

from xdsl.dialects.builtin import IntegerAttr, MemRefType, UnitAttr, i1, i32
from xdsl.ir import Attribute, Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import Property
from gemmc.dialects.gemmc import UNROLL
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.index import Index, Number
from gemmc.passes.build import Build

WARP = 32
WARPGROUP = 4 * WARP


def int32(number: int) -> Attribute:
    return IntegerAttr(number, i32)


class KernelBuild(Build):
    def go_before(self, op: Operation) -> None:
        assert op.parent is not None
        self.block, self.anchor = op.parent, op

    @contextmanager
    def _before(self, op: Operation) -> Iterator[None]:
        outer = self.block, self.anchor
        self.go_before(op)
        yield
        self.block, self.anchor = outer

    @contextmanager
    def threads(self, count: int, unit: str = "thread", mark: str = "") -> Iterator[Index]:
        """A scf.forall that is mapped to so many threads, or warpgroups. Gives the number of one."""
        loop, _ = self.forall([count], [1], (), gpu.linear_mapping(unit, 1))
        if mark:
            loop.op.attributes[mark] = UnitAttr()
        loop.variables[0].name_hint = unit
        with self._before(ir.terminator(loop.op)):
            yield Index.leaf(loop.variables[0])

    @contextmanager
    def each(self, name: str, end: Number, start: Number = 0, step: Number = 1) -> Iterator[Index]:
        loop, _ = self.loop(start, end, step)
        loop.variables[0].name_hint = name
        with self._before(ir.terminator(loop.op)):
            yield Index.leaf(loop.variables[0])

    @contextmanager
    def unrolled(self, name: str, end: int) -> Iterator[Index]:
        with self.each(name, end) as variable:
            loop = self.block.parent_op()
            assert loop is not None
            loop.attributes[UNROLL] = UnitAttr()
            yield variable

    @contextmanager
    def when(self, *conditions: SSAValue) -> Iterator[None]:
        with self._before(ir.terminator(self.branch(self.all(conditions), lambda _: ()))):
            yield

    @contextmanager
    def either(self, condition: SSAValue) -> Iterator[Callable[[], None]]:
        """A branch of two arms. Calling what it gives moves on to the second."""
        branch = self.branch(condition, lambda _: (), lambda _: ())

        def otherwise() -> None:
            self.block, self.anchor = ir.body(branch, 1), ir.terminator(branch, 1)

        with self._before(ir.terminator(branch)):
            yield otherwise

    def all(self, conditions: Sequence[SSAValue]) -> SSAValue:
        return reduce(partial(self.arith, "arith.andi"), conditions) if conditions else self.constant(1, i1)

    def less(self, left: Number, right: Number) -> SSAValue:
        return self.compare("slt", self.ssa(left), self.ssa(right))

    def equal(self, left: Number, right: Number) -> SSAValue:
        return self.compare("eq", self.ssa(left), self.ssa(right))

    def compute(self, name: str, left: Number, right: Number) -> Index:
        """An arith op on two indices."""
        return Index.leaf(self.arith(f"arith.{name}", self.ssa(left), self.ssa(right)))

    def named(self, name: str, number: Number) -> Index:
        """The number, computed here once."""
        if not isinstance(value := self.index(number), int) and not value.name_hint:
            value.name_hint = name
        return Index.leaf(value)

    def digits(self, number: Number, *bases: Number) -> list[Index]:
        """The digits of a number that is not negative, most significant first: one more than there are bases."""
        rest, found = Index.leaf(self.index(number)), list[Index]()
        for base in map(Index.leaf, reversed(bases)):
            found.insert(0, Index(0) if base.static == 1 else self.compute("remui", rest, base))
            rest = rest if base.static == 1 else self.compute("divui", rest, base)
        return [rest, *found]

    def uniform(self, number: Index) -> Index:
        """A small number that a warp's threads agree on, in a form that tells the compiler so."""
        operands = self.convert(self.ssa(number), i32), self.constant(0, i32), self.constant(WARP, i32)
        shuffle = self.op("gpu.shuffle", *operands, results=[i32, i1], mode=gpu.ShuffleMode("idx"))
        return Index.leaf(self.value("arith.index_castui", ir.INDEX, shuffle.results[0]))

    def load(self, array: SSAValue, *indices: Number) -> SSAValue:
        return self.value("memref.load", ir.element(array), array, self.values(indices))

    def store(self, value: SSAValue, array: SSAValue, *indices: Number) -> None:
        self.op("memref.store", value, array, self.values(indices))

    def count_round(self, counter: SSAValue, length: int) -> Index:
        """What an i32 in a register holds. It then holds the next number, or after the last one 0."""
        number = self.load(counter)
        following = self.arith("arith.addi", number, self.constant(1, i32))
        wraps = self.compare("eq", following, self.constant(length, i32))
        self.store(self.arith("arith.select", wraps, self.constant(0, i32), following), counter)
        return Index.leaf(self.value("arith.index_castui", ir.INDEX, number))

    def values(self, numbers: Sequence[Number]) -> list[SSAValue]:
        return [self.ssa(number) for number in numbers]

    def registers(self, name: str, shape: Sequence[int], like: ir.Typed) -> SSAValue:
        """An array of each thread's own, to be indexed by the variables of unrolled loops."""
        array = self.value("memref.alloca", MemRefType(ir.element(like), shape, memory_space=gpu.PRIVATE), (), ())
        array.name_hint = name
        return array

    def shared(self, name: str, shape: Sequence[int], like: ir.Typed, **attributes: Property) -> SSAValue:
        """An array in the block's shared memory."""
        type = MemRefType(ir.element(like), shape, memory_space=gpu.WORKGROUP)
        array = self.value("memref.alloc", type, (), (), **attributes)
        array.name_hint = name
        return array

    def value_if(
        self, conditions: Sequence[SSAValue], compute: Callable[[KernelBuild], SSAValue], other: SSAValue
    ) -> SSAValue:
        """What `compute` gives, which runs only if the conditions hold."""
        if not conditions:
            return compute(self)
        return self.branch(self.all(conditions), lambda b: [compute(b)], lambda _: [other]).results[0]

    def allocate(self, sizes: Sequence[Number], like: ir.Typed) -> SSAValue:
        """A row-major buffer in device memory."""
        mixed = [self.index(size) for size in sizes]
        type = MemRefType(ir.element(like), ir.static_part(mixed))
        return self.value("gpu.alloc", type, (), ir.dynamic_part(mixed), ())

    def release(self, buffer: SSAValue) -> None:
        self.op("gpu.dealloc", (), buffer)
