"""The kernels behind `matmul` and `gemm`: one for each mix of types, ranks and layouts, and none for a shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from textwrap import indent
from typing import Any, Literal, NamedTuple

import numpy as np

from gemmc.compiler.front.generics import Tensor, argument, generic
from gemmc.compiler.front.scalars import ACTIVATIONS, Body, Scalar
from gemmc.compiler.module import Function, compile
from gemmc.errors import Error
from gemmc.forks import delaying_forks
from gemmc.runtime.cpu.dispatch import Dispatcher
from gemmc.runtime.cpu.native import Kernel
from gemmc.runtime.dtypes import ELEMENTS, Array, element_of

Loops = tuple[str, ...]


class Operand(NamedTuple):
    element: str
    signed: bool
    loops: Loops
    unit: int | None
    """The dimension whose elements are adjacent in memory."""

    @staticmethod
    def of(array: Array, loops: Sequence[str]) -> Operand:
        dims = range(array.ndim)[-2:][::-1]
        adjacent = (
            dim for dim in dims if array.strides[dim] == array.itemsize or array.shape[dim] < 2 or not array.size
        )
        return Operand(element(array.dtype), array.dtype.kind != "u", tuple(loops), next(adjacent, None))

    @property
    def not_unit(self) -> range:
        """The dimensions that `of` has passed over. It would pick one of them if its elements were adjacent."""
        return range(len(self.loops))[-2:] if self.unit is None else range(self.unit + 1, len(self.loops))

    @property
    def memref(self) -> str:
        strides = ", ".join("1" if dim == self.unit else "?" for dim in range(len(self.loops)))
        return f"memref<{'?x' * len(self.loops)}{self.element}, strided<[{strides}]>>"


@cache
def element(type: np.dtype[Any]) -> str:
    """MLIR's integers have no sign."""
    if (name := element_of(np.dtype(f"i{type.itemsize}") if type.kind == "u" else type)) not in ELEMENTS:
        raise Error(f"cannot multiply arrays of {type}; use a float, integer or bool type")
    return name


def signless(array: Array) -> Array:
    return array.view(array.dtype.str.replace("u", "i")) if array.dtype.kind == "u" else array


def promote(*types: Any) -> np.dtype[Any]:
    try:
        return np.result_type(*types).newbyteorder("=")
    except TypeError:
        names = " and ".join(str(getattr(type, "dtype", type)) for type in types)
        raise Error(f"{names} have no common type; convert one with astype") from None


class Epilogue(NamedTuple):
    activation: str | None = None
    reads_c: bool = True
    """Not when beta is 0. The kernel then takes c for its type and shape alone, so that NaN in it cannot spread."""


@dataclass(frozen=True)
class Product:
    """`result[loops] = activation(alpha * sum over k of a * b + beta * c)`; without `epilogue`, the bare sum."""

    a: Operand
    b: Operand
    loops: Loops
    result: str
    epilogue: Epilogue | None = None
    c: Operand | None = None

    @property
    def operands(self) -> dict[str, Operand]:
        return {"a": self.a, "b": self.b} | ({"c": self.c} if self.c else {})

    @property
    def accumulator(self) -> str:
        return {"f16": "f32", "bf16": "f32", "i8": "i32", "i16": "i32"}.get(self.result, self.result)

    def function(self, backend: str, threads: int | None = None) -> Function:
        return _compiled(self, backend, threads)

    def shared_sizes(self) -> list[list[tuple[int, int] | None]]:
        """For each dimension of each array, the first other that runs over the same loop."""
        places = [[(at, dim) for dim in range(len(operand.loops))] for at, operand in enumerate(self.operands.values())]
        return [
            [first if (first := self._source(operand.loops[place[1]])) != place else None for place in row]
            for operand, row in zip(self.operands.values(), places, strict=True)
        ]

    def _source(self, loop: str) -> tuple[int, int]:
        return next(
            (at, each.loops.index(loop)) for at, each in enumerate(self.operands.values()) if loop in each.loops
        )

    def text(self) -> str:
        operands, total = self.operands, self.accumulator
        tensors = [Tensor(f"%{name}", operand.element, operand.loops) for name, operand in operands.items()]
        sums, room = Tensor("%sums", total, self.loops), Tensor("%room", self.result, self.loops)
        lines = [
            f"{tensor.name} = bufferization.to_tensor {tensor.name}_view restrict : {operand.memref} to {tensor.type}"
            for tensor, operand in zip(tensors, operands.values(), strict=True)
        ]
        for loop in self.loops:
            at, dim = self._source(loop)
            lines.append(f"%{loop}_dim = arith.constant {dim} : index")
            lines.append(f"%{loop} = tensor.dim {tensors[at].name}, %{loop}_dim : {tensors[at].type}")
        empty = f"tensor.empty({', '.join(f'%{loop}' for loop in self.loops)})"
        lines += [
            f"%zero = arith.constant {'0.0' if 'f' in total else 0} : {total}",
            f"%empty = {empty} : {sums.type}",
            f"%start = linalg.fill ins(%zero : {total}) outs(%empty : {sums.type}) -> {sums.type}",
            "%sums = " + generic(tensors[:2], sums._replace(name="%start"), ["k"], *self._multiply()),
        ]
        if narrows := total != self.result:
            lines.append(f"%room = {empty} : {room.type}")
        if self.epilogue or narrows:
            addends = tensors[2:] if self.epilogue and self.epilogue.reads_c else []
            output = room if narrows else room._replace(name="%empty")
            lines.append("%result = " + generic([sums, *addends], output, [], *self._finish()))
        lines.append(f"return {'%result' if self.epilogue or narrows else '%sums'} : {room.type}")
        parameters = [f"%{name}_view: {operand.memref}" for name, operand in operands.items()]
        parameters += [f"%{name}: {total}" for name in ("alpha", "beta") if self.epilogue]
        body = indent("\n".join(lines), "  ")
        return f"func.func @product({', '.join(parameters)}) -> {room.type} {{\n{body}\n}}\n"

    def _multiply(self) -> tuple[Body, Scalar]:
        body = Body()
        left, right = self._widen(body, 0, self.a), self._widen(body, 1, self.b)
        return body, body.add(argument(2, self.accumulator), body.multiply(left, right))

    def _widen(self, body: Body, position: int, operand: Operand) -> Scalar:
        value = argument(position, operand.element)
        if "f" in self.result:  # An operand is rounded to the result's type first; integers wrap alike either way.
            value = body.convert(value, self.result, operand.signed)
        return body.convert(value, self.accumulator, operand.signed)

    def _finish(self) -> tuple[Body, Scalar]:
        body, value = Body(), argument(0, self.accumulator)
        if epilogue := self.epilogue:
            value = body.multiply(Scalar("%alpha", value.element), value)
            if self.c and epilogue.reads_c:
                value = body.add(value, body.multiply(Scalar("%beta", value.element), self._widen(body, 1, self.c)))
            if epilogue.activation:
                value = ACTIVATIONS[epilogue.activation](body, value)
        return body, body.convert(value, self.result)


@cache
def _compiled(product: Product, backend: str, threads: int | None) -> Function:
    return compile(product.text(), backend, threads)["product"]


class Prepared(NamedTuple):
    product: Product
    arrays: Sequence[Array]
    """Views that start where the given arrays do."""
    shape: tuple[int, ...]
    type: np.dtype[Any]


def is_lazy(array: object) -> bool:
    return type(array).__module__.startswith("dask.array.")


@cache
def products_on(kind: Literal["gpu", "dask"]) -> Any:
    """The module for such arrays. It is loaded on first use, which spares other programs the time."""
    with delaying_forks():
        return import_module(f"gemmc.compiler.front.{kind}_products")


class Router(Dispatcher):
    """Remembers the kernels that its general function has used, so that the next such call goes straight to one.

    A kernel serves only the calls for which the general function would pick it. One for another layout may accept the
    same arrays, but it adds in another order, so the bits of a result would depend on which calls came before.
    """

    def __init__(self, general: Callable[..., Any], native: bool) -> None:
        super().__init__(general, native)
        self._known: set[Product] = set()

    def learn(self, product: Product, function: Function) -> None:
        plain = all(operand.signed for operand in product.operands.values())
        if product in self._known or not (plain and product.loops and isinstance(kernel := function.backend, Kernel)):
            return
        self._known.add(product)
        # Sizes that differ are no error yet: they may broadcast.
        specs = zip(kernel.signature.arguments, (*product.shared_sizes(), (), ()), strict=False)
        signature = kernel.signature._replace(arguments=[spec._replace(like=like) for spec, like in specs])
        not_unit = [(at, dim) for at, operand in enumerate(product.operands.values()) for dim in operand.not_unit]
        self.add(replace(kernel, signature=signature), {}, not_unit)
