"""A builder for kernels. Its `with` blocks move it into the loop, branch or launch that they open."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import count

from xdsl.dialects.builtin import IntegerAttr, MemRefType, StringAttr, SymbolRefAttr, UnitAttr, i1, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.gemmc import UNROLL
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.index import Index, Number
from gemmc.passes.build import Build

WARP = 32


def int32(number: int) -> Attribute:
    return IntegerAttr(number, i32)


class KernelBuild(Build):
    @contextmanager
    def _before(self, op: Operation) -> Iterator[None]:
        assert op.parent is not None
        outer = self.block, self.anchor
        self.block, self.anchor = op.parent, op
        yield
        self.block, self.anchor = outer

    @contextmanager
    def launch(self, name: str, blocks: Number, threads: int, cluster: int = 1) -> Iterator[tuple[Index, Index]]:
        """A kernel on a row of blocks. Gives the numbers of the block and of the thread."""
        one = self.constant(1)
        grid, block = ([self.ssa(size), one, one] for size in (blocks, threads))
        op = gpu.launch(self, grid, block, [self.ssa(cluster), one, one] if cluster > 1 else ())
        op.attributes["gemmc.name"] = StringAttr(name)
        ids = gpu.Launch.of(op).ids
        ids[0].name_hint, ids[3].name_hint = "block", "thread"
        with self._before(ir.terminator(op)):
            yield Index.leaf(ids[0]), Index.leaf(ids[3])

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

    def values(self, numbers: Sequence[Number]) -> list[SSAValue]:
        return [self.ssa(number) for number in numbers]

    def registers(self, name: str, shape: Sequence[int], like: ir.Typed) -> SSAValue:
        """An array of each thread's own, to be indexed by the variables of unrolled loops."""
        array = self.value("memref.alloca", MemRefType(ir.element(like), shape), (), ())
        array.name_hint = name
        return array

    def shared(self, name: str, shape: Sequence[int], like: ir.Typed, alignment: int) -> SSAValue:
        """An array in the block's shared memory."""
        assert self.anchor is not None
        function = next(op for op in ir.ancestors(self.anchor) if op.name == "func.func")
        assert function.parent is not None
        taken = {ir.word(op, "sym_name", "") for op in function.parent.ops}
        symbol = next(symbol for number in count() if (symbol := f"{name}_{number}") not in taken)
        type = MemRefType(ir.element(like), shape, memory_space=IntegerAttr(3, i64))
        Build.before(function).op(
            "memref.global",
            sym_name=symbol,
            sym_visibility="private",
            type=type,
            initial_value=UnitAttr(),
            alignment=alignment,
        )
        array = self.value("memref.get_global", type, name=SymbolRefAttr(symbol))
        array.name_hint = name
        return array

    def allocate(self, sizes: Sequence[Number], like: ir.Typed) -> SSAValue:
        """A row-major buffer in device memory."""
        mixed = [self.index(size) for size in sizes]
        type = MemRefType(ir.element(like), ir.static_part(mixed))
        return self.value("gpu.alloc", type, (), ir.dynamic_part(mixed), ())

    def release(self, buffer: SSAValue) -> None:
        self.op("gpu.dealloc", (), buffer)
