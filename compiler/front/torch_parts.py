"""A part of a PyTorch graph as a compiled function, whose weights are bound, and bound again when they change."""

from __future__ import annotations

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from gemmc.compiler.front.products import signless
from gemmc.compiler.front.torch_export import exported
from gemmc.compiler.module import Function, compile, compile_bound
from gemmc.errors import Error
from gemmc.runtime.cuda.kernel import GpuKernel
from gemmc.runtime.dtypes import Array
from gemmc.runtime.tensors import as_array, as_tensor

_SAMPLES = 32
_SIGNED = {torch.uint8: torch.int8, torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def tensors_in(values: object) -> Iterator[Any]:
    return (value for value in tree_leaves(values) if isinstance(value, torch.Tensor))


class _Bound(NamedTuple):
    function: Function
    stamps: list[tuple[int, int]]
    samples: list[Array]
    """Views of a few elements of each weight. A write through `.data` or NumPy leaves the stamps as they are."""
    seen: bytes


class Part(ABC):
    def __init__(self, module: GraphModule) -> None:
        (self._returned,) = module.graph.output_node().args
        self._is_single = isinstance(self._returned, Node)
        results = [self._returned] if self._is_single else self._returned
        self._types = [getattr(result.meta["val"], "dtype", None) for result in results]
        self._module, self._source = module, exported(module)

    def run(self, *given: Any) -> Any:
        returned = self._call(given)
        values = returned if isinstance(returned, tuple) else (returned,)
        results = [self._result(value, type) for value, type in zip(values, self._types, strict=True)]
        return results[0] if self._is_single else results

    def _result(self, value: Any, type: Any) -> Any:
        if type is None:
            return value.item()
        tensor = self._tensor(value)
        return tensor if tensor.dtype == type else tensor.view(type)

    @abstractmethod
    def _call(self, given: Sequence[Any]) -> Any: ...
    @abstractmethod
    def _tensor(self, value: Any) -> Any: ...


class GpuPart(Part):
    """Its weights are on the card already, and its kernels read them in place."""

    def __init__(self, module: GraphModule, device: Any) -> None:
        super().__init__(module)
        self._device, self._function = device, compile(self._source, "cuda")["main"]
        if not cast(GpuKernel, self._function.backend).on_device:
            raise Error("this graph needs the host's memory")

    def _call(self, given: Sequence[Any]) -> Any:
        return self._function(
            *(_signless(value.detach()) if isinstance(value, torch.Tensor) else value for value in given)
        )

    def _tensor(self, value: Any) -> Any:
        """A part that takes no tensor gives its results on the host."""
        return value if isinstance(value, torch.Tensor) else as_tensor(value).to(self._device)


class CpuPart(Part):
    def __init__(self, module: GraphModule, weights: Sequence[int]) -> None:
        """`weights` are the positions of the arguments that seldom change."""
        super().__init__(module)
        self._weights = list(weights)
        self._bound: dict[tuple[int, ...], _Bound] = {}
        """By the identities of the weights, as equal layers share a graph."""

    def _call(self, given: Sequence[Any]) -> Any:
        free = [_argument(value) for at, value in enumerate(given) if at not in self._weights]
        return self._function([given[at] for at in self._weights])(*free)

    def _tensor(self, value: Any) -> Any:
        return as_tensor(value)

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


def _signless(tensor: Any) -> Any:
    return tensor.view(_SIGNED[tensor.dtype]) if tensor.dtype in _SIGNED else tensor


def _sample(array: Array) -> Array:
    """A view of elements from all over it."""
    if array.flags.c_contiguous:
        return array.reshape(-1)[:: array.size // _SAMPLES | 1]
    return array[tuple(slice(None, None, size // 3 | 1) for size in array.shape)]


def _bytes(arrays: Sequence[Array]) -> bytes:
    return b"".join([array.tobytes() for array in arrays])
