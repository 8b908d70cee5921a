"""A part of a PyTorch graph as a compiled function, whose weights are bound, and bound again when they change."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stderr
from io import StringIO
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves
from torch_mlir.fx import stateless_fx_import

from gemmc.compiler.front.products import signless
from gemmc.compiler.module import Function, compile_bound
from gemmc.compiler.pipeline import require_runnable
from gemmc.dialects import parse
from gemmc.errors import Error, Source
from gemmc.runtime.dtypes import Array
from gemmc.runtime.tensors import as_array, as_tensor

_SAMPLES = 32


def tensors_in(values: object) -> Iterator[Any]:
    return (value for value in tree_leaves(values) if isinstance(value, torch.Tensor))


def exported(module: GraphModule) -> Source:
    """Its linalg, once gemmc is known to take that."""
    _flatten_by_name(module)
    try:
        with redirect_stderr(StringIO()):
            text = str(stateless_fx_import(module, output_type="linalg-on-tensors"))
    except Exception as error:  # torch-mlir refuses with exceptions of many kinds.
        raise Error(f"torch-mlir cannot export this graph: {error}") from None
    source = Source.of(text, "<torch>")
    require_runnable(parse(source))
    return source


def _flatten_by_name(module: GraphModule) -> None:
    """torch-mlir takes a view that merges two dynamic dimensions to have a 1 for the second. A flatten is safe."""
    for node in module.graph.nodes:
        if node.target not in (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default):
            continue
        old, new = ([*map(str, each.meta["val"].shape)] for each in (node.args[0], node))
        merged = len(old) - len(new)
        for start in range(len(new)) if merged > 0 else ():
            is_dynamic = sum(not size.isdecimal() for size in old[start : start + merged + 1]) > 1
            if is_dynamic and old[:start] == new[:start] and old[start + merged + 1 :] == new[start + 1 :]:
                node.target, node.args = torch.ops.aten.flatten.using_ints, (node.args[0], start, start + merged)
                break
    module.recompile()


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
        results = [
            as_tensor(array).view(type) if type else array.item()
            for array, type in zip(arrays, self._types, strict=True)
        ]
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
    return signless(as_array(value.detach())) if isinstance(value, torch.Tensor) else value


def _sample(array: Array) -> Array:
    """A view of elements from all over it."""
    if array.flags.c_contiguous:
        return array.reshape(-1)[:: array.size // _SAMPLES | 1]
    return array[tuple(slice(None, None, size // 3 | 1) for size in array.shape)]


def _bytes(arrays: Sequence[Array]) -> bytes:
    return b"".join([array.tobytes() for array in arrays])
