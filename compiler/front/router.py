"""Runs a product on the host, and has the next call of that geometry go straight to its kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from math import prod
from typing import Any

import numpy as np

from gemmc.compiler.front.copies import with_copies
from gemmc.compiler.front.folding import folded
from gemmc.compiler.front.outs import deliver
from gemmc.compiler.front.products import Prepared, compiled, signless
from gemmc.runtime.cpu.dispatch import WHILE_BUILDING, Memo, plan_of
from gemmc.runtime.cpu.native import Kernel
from gemmc.runtime.dtypes import Array

# A cache that lacks the dispatcher lacks the kernel too.
WHILE_BUILDING.append(partial(import_module, "gemmc.compiler.pipeline"))


class Router(Memo):
    def __init__(self, general: Callable[[bytes | None, tuple[Any, ...], Any], Any], backend: str | None) -> None:
        self.backend = "c" if backend is None else backend
        super().__init__(general, native=self.backend == "c")

    def run(
        self, geometry: bytes | None, given: Sequence[Any], call: Prepared, out: Any, axes: Sequence[int] | None = None
    ) -> Any:
        """`call` has views of the first of `given`; the rest are numbers. The result is transposed by `axes`."""
        arrays, numbers = given[: len(call.arrays)], given[len(call.arrays) :]
        types = [getattr(array, "dtype", None) for array in (*arrays, out)]
        if not all(map(_is_readable, call.arrays)):
            plan = partial(_on_readable, self.call, types)
            if geometry:
                self.remember(geometry, plan)
            return plan(*given, out=out)
        target = out if axes is None or out is None else out.transpose(np.argsort(axes))

        def compute(to: Array | None) -> Array:
            is_empty = not all(array.size for array in call.arrays)
            staged = with_copies(call)
            simplest = _without_terms(call) if is_empty else folded(staged)
            function, views = compiled(simplest.product, self.backend), [*map(signless, simplest.arrays)]
            offer = to.reshape(simplest.shape) if to is not None and to.flags.c_contiguous else None
            result: Array = function(*views, *numbers, out=offer)
            is_direct = out is None or (offer is not None and type(out) is np.ndarray and out.flags.aligned)
            if geometry and is_direct and not is_empty and isinstance(function.backend, Kernel):
                pairs = enumerate(zip(call.arrays, staged.arrays, strict=True))
                copies = {at: pair for at, pair in pairs if pair[0] is not pair[1]}
                plan = plan_of(function.backend, views, result, _allocator(call, axes), copies, types)
                self.remember(geometry, plan)
            if to is not None and offer is None:
                to[...] = result.reshape(call.shape)
            return result.reshape(call.shape)

        result = deliver(compute, call, target)
        if axes is None:
            return result
        return out if out is not None else result.transpose(axes) if call.shape else result


def _is_readable(value: object) -> bool:
    return not isinstance(value, np.ndarray) or (value.flags.aligned and value.dtype.isnative)


def _on_readable(call: Callable[..., Any], kept: object, *given: Any, out: Any = None) -> Any:
    return call(*(each if _is_readable(each) else each.astype(each.dtype.newbyteorder("=")) for each in given), out=out)


def _without_terms(call: Prepared) -> Prepared:
    """A product whose sums are empty, as one whose sums are 0 * 0."""
    sizes = dict(zip(call.product.loops, call.shape, strict=True))
    arrays = [
        np.broadcast_to(np.zeros((), array.dtype), [sizes.get(loop, 1) for loop in operand.loops]) if at < 2 else array
        for at, (operand, array) in enumerate(zip(call.product.operands.values(), call.arrays, strict=True))
    ]
    return folded(call._replace(arrays=arrays))


def _allocator(call: Prepared, axes: Sequence[int] | None) -> Callable[[], Array]:
    if axes is None or list(axes) == sorted(axes):
        return partial(np.empty, call.shape, call.type)
    strides = [prod(call.shape[axis + 1 :]) * call.type.itemsize for axis in axes]
    return partial(np.ndarray, tuple(call.shape[axis] for axis in axes), call.type, None, 0, tuple(strides))
