"""Builds a function of linalg.generic ops on tensors of dynamic sizes, whose loops have names."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from gemmc.compiler.front.scalars import scalar_type
from gemmc.dialects.core import ir
from gemmc.passes.build import Build


class Indexed(NamedTuple):
    """A tensor, with the loop that runs along each of its dimensions."""

    value: SSAValue
    loops: tuple[Hashable, ...]


def dynamic_tensor(rank: int, element: str) -> Attribute:
    return ir.tensor_type([ir.DYNAMIC] * rank, scalar_type(element))


def named(value: SSAValue, name: str) -> SSAValue:
    if SSAValue.is_valid_name_spelling(name):
        value.name_hint = name
    return value


class FunctionBuilder(Build):
    def parameter(self, name: str, type: Attribute) -> SSAValue:
        return named(self.block.insert_arg(type, len(self.block.args)), name)

    def dim(self, tensor: SSAValue, dim: int, name: str) -> SSAValue:
        return named(self.value("tensor.dim", ir.INDEX, tensor, self.constant(dim)), name)

    def unwritten(self, loops: tuple[Hashable, ...], sizes: Sequence[SSAValue], element: str) -> Indexed:
        return Indexed(named(self.value("tensor.empty", dynamic_tensor(len(loops), element), sizes), "empty"), loops)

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
        maps = [
            AffineMap(len(loops), 0, tuple(AffineDimExpr(loops.index(loop)) for loop in operand.loops))
            for operand in (*self.inputs, output)
        ]
        inputs, reductions = [each.value for each in self.inputs], range(len(output.loops), len(loops))
        (result,) = b.generic(inputs, [output.value], maps, self.block, reductions).results
        return Indexed(result, output.loops)
