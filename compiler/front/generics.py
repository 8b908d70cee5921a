"""Builds a function of linalg.generic ops on tensors of dynamic sizes, whose loops have names."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

from xdsl.dialects.builtin import FunctionType, ModuleOp, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap

from gemmc.compiler.front.scalars import scalar_type
from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import to_attribute
from gemmc.dialects.core.ir import Mixed
from gemmc.passes.build import Build
from gemmc.passes.graph.version import EXPECTED


class Indexed(NamedTuple):
    """A tensor, with the loop that runs along each of its dimensions."""

    value: SSAValue
    loops: tuple[Hashable, ...]


class Window(NamedTuple):
    """In place of a loop along a dimension: `offset` plus each loop times its stride."""

    terms: tuple[tuple[Hashable, int], ...]
    offset: int


def dynamic_tensor(rank: int, element: str) -> Attribute:
    return ir.tensor_type([ir.DYNAMIC] * rank, scalar_type(element))


def named(value: SSAValue, name: str) -> SSAValue:
    if SSAValue.is_valid_name_spelling(name):
        value.name_hint = name
    return value


def expect_sizes(result: Indexed, sizes: Sequence[int]) -> None:
    """Have the generic that gives it planned for loops of these lengths, in place of versions for all."""
    generic = ir.definer(result.value)
    assert generic is not None
    generic.attributes[EXPECTED] = to_attribute(sizes)


class FunctionBuilder(Build):
    def parameter(self, name: str, type: Attribute) -> SSAValue:
        return named(self.block.insert_arg(type, len(self.block.args)), name)

    def dim(self, tensor: SSAValue, dim: int, name: str) -> SSAValue:
        return named(self.value("tensor.dim", ir.INDEX, tensor, self.constant(dim)), name)

    def unwritten(self, loops: tuple[Hashable, ...], sizes: Sequence[Mixed], element: str) -> Indexed:
        type = ir.tensor_type(ir.static_part(sizes), scalar_type(element))
        return Indexed(named(self.value("tensor.empty", type, ir.dynamic_part(sizes)), "empty"), loops)

    def filled(self, output: Indexed, number: SSAValue) -> Indexed:
        (start,) = self.linalg("linalg.fill", [number], [output.value]).results
        return Indexed(named(start, "start"), output.loops)

    def module(self, name: str, results: Sequence[SSAValue]) -> Operation:
        """A module of this one function, which returns `results`."""
        returned = self.op("func.return", results)
        type = FunctionType.from_lists(self.block.arg_types, returned.operand_types)
        module = ModuleOp([])
        Build(ir.body(module)).op("func.func", blocks=[self.block], sym_name=name, function_type=type)
        return module


class Body(Build):
    """The body of a generic, which gains an input for each tensor that it reads."""

    def __init__(self) -> None:
        super().__init__(Block())
        self.inputs: list[Indexed] = []
        self._positions: list[tuple[Operation, Hashable]] = []

    def position(self, loop: Hashable) -> SSAValue:
        """A loop's index, as an i64."""
        self._positions.append((index := self.op("linalg.index", results=[ir.INDEX], dim=0), loop))
        return self.convert(index.results[0], i64)

    def element(self, tensor: Indexed) -> SSAValue:
        if tensor not in self.inputs:
            self.block.insert_arg(ir.element(tensor.value), len(self.inputs))
            self.inputs.append(tensor)
        return self.block.args[self.inputs.index(tensor)]

    def finish(
        self, b: Build, output: Indexed, value: SSAValue, reduced: Sequence[Hashable] = (), combine: str = ""
    ) -> Indexed:
        """Insert the generic at `b`. It stores `value`, or adds it up along `reduced` with the op `combine`."""
        total = self.block.insert_arg(value.type, len(self.inputs))
        self.op("linalg.yield", self.arith(combine, total, value) if combine else value)
        loops = [*output.loops, *reduced]
        for index, loop in self._positions:
            index.properties["dim"] = to_attribute(loops.index(loop))
        maps = [
            AffineMap(len(loops), 0, tuple(_index(loop, loops) for loop in operand.loops))
            for operand in (*self.inputs, output)
        ]
        inputs, reductions = [each.value for each in self.inputs], range(len(output.loops), len(loops))
        (result,) = b.generic(inputs, [output.value], maps, self.block, reductions).results
        return Indexed(result, output.loops)


def _index(along: Hashable, loops: Sequence[Hashable]) -> AffineExpr:
    if not isinstance(along, Window):
        return AffineDimExpr(loops.index(along))
    terms = (AffineDimExpr(loops.index(loop)) * stride for loop, stride in along.terms)
    return reduce(add, (*terms, AffineConstantExpr(along.offset)))
