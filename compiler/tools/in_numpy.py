"""A function as the NumPy calls that a user would write: `np.matmul` and ufuncs, into arrays that exist already."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured, projected_dims
from gemmc.runtime.dtypes import Array, dtype
from gemmc.runtime.interpreter.reductions import aligned

_UFUNCS: dict[str, np.ufunc] = {
    **{"arith.addf": np.add, "arith.subf": np.subtract, "arith.mulf": np.multiply, "arith.divf": np.divide},
    **{"arith.maximumf": np.maximum, "arith.minimumf": np.minimum, "arith.negf": np.negative},
    **{"math.exp": np.exp, "math.tanh": np.tanh, "math.sqrt": np.sqrt},
}


class _Beyond(Exception):
    """NumPy has no direct way to do this."""


def in_numpy(function: Operation, inputs: Sequence[Array]) -> tuple[Callable[[], Any], list[Array]] | None:
    """A call and the arrays that it fills, for f32 and f64 products and elementwise ops on tensors."""
    if any(map(ir.is_memref, ir.body(function).args)):
        return None
    tape = _Tape(dict(zip(ir.body(function).args, inputs, strict=True)))
    try:
        results = list(map(tape.value, ir.terminator(function).operands))
    except _Beyond:
        return None
    return (tape.steps[0] if len(tape.steps) == 1 else tape.play, results) if tape.steps else None


class _Tape:
    """Computes values, and keeps the calls that did. A fill stays a scalar, which NumPy broadcasts."""

    def __init__(self, values: dict[SSAValue, Array]) -> None:
        self.values = values
        self.steps: list[Callable[[], Any]] = []

    def play(self) -> None:
        for step in self.steps:
            step()

    def value(self, value: SSAValue) -> Array:
        if value not in self.values:
            op = ir.definer(value)
            if op is None or len(op.results) != 1 or str(ir.element(value)) not in ("f32", "f64"):
                raise _Beyond
            self.values[value] = self._result(op)
        return self.values[value]

    def _result(self, op: Operation) -> Array:
        if (number := ir.constant(op.results[0])) is not None:
            return np.array(number, dtype(str(ir.element(op.results[0]))))
        if op.name in _UFUNCS:
            return self._call(_UFUNCS[op.name], *map(self.value, op.operands))
        if not ir.is_a(op, Trait.STRUCTURED):
            raise _Beyond
        view = Structured.of(op)
        if view.reductions:
            return self._product(view)
        loops = projected_dims(view.maps[-1]) or ()
        for number, argument in enumerate(view.body.args):
            if argument.first_use is not None:
                self.values[argument] = self._operand(view, number, loops)
        return self.value(view.yielded[0])

    def _operand(self, view: Structured, number: int, loops: Sequence[int]) -> Array:
        array, dims = self.value(view.operands[number]), projected_dims(view.maps[number])
        if dims is None or not set(dims) <= set(loops):
            raise _Beyond
        return aligned(array, dims, loops) if array.ndim else array

    def _product(self, view: Structured) -> Array:
        if not view.factors or len(view.reductions) > 1 or set(view.factors) != set(view.body.args[:2]):
            raise _Beyond
        (k,), (left, right, out) = view.reductions, (projected_dims(map) or () for map in view.maps)
        m = next((loop for loop in out[::-1] if loop not in right), -1)  # A vector gets an axis of one element.
        n = next((loop for loop in out[::-1] if loop not in left and loop != m), -2)
        batch = [loop for loop in out if loop not in (m, n)]
        a, b = self._operand(view, 0, [*batch, m, k]), self._operand(view, 1, [*batch, k, n])
        if not (a.ndim and b.ndim and a.shape[-1] == b.shape[-2]):
            raise _Beyond
        product = aligned(self._call(np.matmul, a, b), [*batch, m, n], [*out, *{m, n}.difference(out)])
        product, start = product.reshape(product.shape[: len(out)]), self.value(view.outputs[0])
        if start.ndim or start:
            return self._call(np.add, product, start, into=product)
        return product

    def _call(self, ufunc: np.ufunc, *operands: Array, into: Array | None = None) -> Array:
        result = np.asarray(ufunc(*operands))
        if into is not None and into.shape == result.shape:
            into[...], result = result, into
        self.steps.append(partial(ufunc, *operands, out=result))
        return result
