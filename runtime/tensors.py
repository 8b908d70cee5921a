"""PyTorch's tensors on the CPU as NumPy arrays, and back. Nothing here imports PyTorch unless the caller has."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from gemmc.runtime.dtypes import Array, dtype, element_of


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def as_array(tensor: Any) -> Array:
    """A view. NumPy has no bf16 of its own, so those go by their bits."""
    torch = sys.modules["torch"]
    if tensor.dtype == torch.bfloat16 and not tensor.requires_grad:
        return as_array(tensor.view(torch.int16)).view(dtype("bf16"))
    array: Array = tensor.numpy()
    return array


def as_tensor(value: Any) -> Any:
    torch, array = sys.modules["torch"], np.asarray(value)
    if element_of(array.dtype) == "bf16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array) if array.dtype.type.__module__ == "numpy" else value


def like_inputs(results: Any, inputs: Iterable[object], out: object) -> Any:
    """Fresh results as tensors, if an input is one."""
    if out is not None or results is None or not any(map(is_tensor, inputs)):
        return results
    return tuple(map(as_tensor, results)) if isinstance(results, tuple) else as_tensor(results)


def mark_written(value: object) -> None:
    """PyTorch counts the writes to a tensor, so that autograd can refuse a saved value that has since changed."""
    if is_tensor(value):
        sys.modules["torch"].autograd.graph.increment_version(value)
