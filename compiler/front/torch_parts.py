"""A part of a PyTorch graph as a compiled function, whose weights are bound, and bound again when they change."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from gemmc.compiler.front.products import signless
from gemmc.compiler.front.torch_export import exported
from gemmc.compiler.module import Function, compile_bound
from gemmc.runtime.dtypes import Array
from gemmc.runtime.tensors import as_array, as_tensor

_SAMPLES = 32


def tensors_in(values: object) -> Iterator[Any]:
    return (value for value in tree_leaves(values) if isinstance(value, torch.Tensor))


class _Bound(NamedTuple):
    function: Function
    stamps: list[tuple[int, int]]
    samples: list[Array]
    """Views of a few elements of each weight. A write through `.data` or NumPy leaves the stamps as they are."""
    seen: bytes


class Part:
    def __init__(self, module: GraphModule, weights: Sequence[int]) -> None:
        """`weights` are the positions of the arguments that seldom change."""
        (self._returned,) = module.graph.output_node().args
        self._is_single = isinstance(self._returned, Node)
        results = [self._returned] if self._is_single else self._returned
        self._types = [getattr(result.meta["val"], "dtype", None) for result in results]
        self._module, self._source, self._weights = module, exported(module), list(weights)
        self._bound: dict[tuple[int, ...], _Bound] = {}
        """By the identities of the weights, as equal layers share a graph."""

    def run(self, *given: Any) -> Any:
        free = [_argument(value) for at, value in enumerate(given) if at not in self._weights]
        returned = self._function([given[at] for at in self._weights])(*free)
        arrays = returned if isinstance(returned, tuple) else (returned,)
        results = [_result(array, type) for array, type in zip(arrays, self._types, strict=True)]
        return results[0] if self._is_single else results

    def _function(self, weights: Sequence[Any]) -> Callable[..., Any]:
        key = (torch.get_num_threads(), *map(id, weights))
        stamps = [(weight.data_ptr(), 0 if weight.is_inference() else weight._version) for weight in weights]
        known = self._bound.get(key)
        if known and known.stamps == stamps and known.seen == _bytes(known.samples):
            return known.function
        if known is None:
            for weight in weights:
                weakref.finalize(weight, self._bound.pop, key, None).atexit = False
        arrays = [_argument(weight) for weight in weights]
        bound = {at: np.asarray(array, order="C") for at, array in zip(self._weights, arrays, strict=True)}
        samples = [_sample(array) for array in arrays]
        function = compile_bound(self._source, "main", bound, torch.get_num_threads())
        self._bound[key] = _Bound(function, stamps, samples, _bytes(samples))
        return function


def _argument(value: Any) -> Any:
    return (
        signless(as_array(value.detach() if value.requires_grad else value))
        if isinstance(value, torch.Tensor)
        else value
    )


def _result(array: Any, type: Any) -> Any:
    if type is None:
        return array.item()
    tensor = as_tensor(array)
    return tensor if tensor.dtype == type else tensor.view(type)


def _sample(array: Array) -> Array:
    """A view of elements from all over it."""
    if array.flags.c_contiguous:
        return array.reshape(-1)[:: array.size // _SAMPLES | 1]
    return array[tuple(slice(None, None, size // 3 | 1) for size in array.shape)]


def _bytes(arrays: Sequence[Array]) -> bytes:
    return b"".join([array.tobytes() for array in arrays])
