"""Writes linalg.generic on tensors of dynamic sizes as text."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from gemmc.compiler.front.scalars import Body, Scalar


class Tensor(NamedTuple):
    """A value, with the loop that runs along each of its dimensions."""

    name: str
    element: str
    loops: tuple[Hashable, ...]

    @property
    def type(self) -> str:
        return f"tensor<{'?x' * len(self.loops)}{self.element}>"


def argument(position: int, element: str) -> Scalar:
    """How the body knows the element of an operand. The output comes after the inputs."""
    return Scalar(f"%e{position}", element)


def generic(inputs: Sequence[Tensor], output: Tensor, reduced: Sequence[Hashable], body: Body, value: Scalar) -> str:
    operands, dims = (*inputs, output), {loop: f"d{at}" for at, loop in enumerate((*output.loops, *reduced))}
    used = (", ".join(dims[loop] for loop in operand.loops) for operand in operands)
    maps = ", ".join(f"affine_map<({', '.join(dims.values())}) -> ({indices})>" for indices in used)
    kinds = ", ".join(['"parallel"'] * len(output.loops) + ['"reduction"'] * len(reduced))
    ins = f"ins({', '.join(each.name for each in inputs)} : {', '.join(each.type for each in inputs)}) "
    arguments = ", ".join(": ".join(argument(at, each.element)) for at, each in enumerate(operands))
    lines = [
        f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}",
        f"    {ins * bool(inputs)}outs({output.name} : {output.type}) {{",
        f"^bb0({arguments}):",
        *(f"  {line}" for line in (*body.lines, f"linalg.yield {value.name} : {value.element}")),
        f"}} -> {output.type}",
    ]
    return "\n".join(lines)
