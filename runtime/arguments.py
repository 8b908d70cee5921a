"""Checks the arguments of a call, and gives every back end arrays with the layout that it was compiled for."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gemmc.errors import Error, ShapeError
from gemmc.runtime.dtypes import Array, dtype, element_of
from gemmc.runtime.signature import Signature, Spec
from gemmc.runtime.tensors import as_array, is_tensor, like_inputs, mark_written

Backend = Callable[[Sequence[Array], Sequence[Array | None]], Sequence[Any]]
"""Takes the arguments, and for each result memory that it may use."""


def call(signature: Signature, backend: Backend, given: Sequence[object], out: object) -> Any:
    """Inputs are read as they were when the call began, whatever they overlap."""
    specs, name = signature.arguments, f"@{signature.name}"
    if len(given) != len(specs):
        raise Error(f"{name} takes {len(specs)} argument(s), but got {len(given)}")
    arrays = [
        admit(value, spec, f"argument {at} of {name}")
        for at, (value, spec) in enumerate(zip(given, specs, strict=True))
    ]
    outs = _outs(signature, out)
    written = {at: arrays[at] for at, spec in enumerate(specs) if spec.written}
    for at, array in written.items():
        if clash := [other for other in written if other > at and np.shares_memory(array, written[other])]:
            raise Error(f"arguments {at} and {clash[0]} of {name} overlap, and it writes both; pass separate arrays")
    passed = [
        laid_out(
            array, spec, copy=not spec.written and any(np.may_share_memory(array, other) for other in written.values())
        )
        for array, spec in zip(arrays, specs, strict=True)
    ]
    offers = [_offer(array, [*passed, *outs[:at], *outs[at + 1 :]]) for at, array in enumerate(outs)]
    for value in (*(given[at] for at in written), *(out if isinstance(out, tuple) else [out])):
        mark_written(value)
    results = list(backend(passed, offers))
    for result, target in zip(results, outs, strict=True):
        if target is not None and target.shape != result.shape:
            raise ShapeError(f"out is {describe(target)}, but {name} gives {describe(result)}")
    for at, array in written.items():
        if passed[at] is not array:
            array[...] = passed[at]
    for at, target in enumerate(outs):
        if target is not None:
            if results[at] is not target:
                target[...] = results[at]
            results[at] = out[at] if isinstance(out, tuple) else out
    return like_inputs(results[0] if len(results) == 1 else tuple(results) or None, given, out)


def describe(array: Array) -> str:
    return "".join(f"{size}x" for size in array.shape) + element_of(array.dtype)


def view(value: object, what: str) -> Array:
    """A NumPy view of an array of any library."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ma.MaskedArray):
        raise Error(f"{what} is a masked array, whose mask would be ignored; fill it first")
    try:
        if is_tensor(value):
            return as_array(value)
        return (
            np.asarray(value)
            if hasattr(value, "__array__") or not hasattr(value, "__dlpack__")
            else np.from_dlpack(value)
        )
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise Error(f"{what} cannot be read as an array: {error}") from None


def admit(value: object, spec: Spec, what: str) -> Array:
    wanted = dtype(spec.element)
    if spec.kind == "scalar" and type(value) in (bool, int, float):
        return _number(value, spec, what)
    if not (hasattr(value, "__array__") or hasattr(value, "__dlpack__")):
        raise Error(f"{what} must be {'an array of ' * (spec.kind != 'scalar')}{spec}, not {type(value).__name__}")
    array = view(value, what)
    sizes = array.ndim == len(spec.shape) and all(n in (None, m) for n, m in zip(spec.shape, array.shape, strict=True))
    if not sizes:
        raise ShapeError(f"{what} must be {spec}, not {describe(array)}")
    if array.dtype.newbyteorder("=") != wanted:
        raise Error(f"{what} must be {spec}, not {describe(array)}; convert it with astype({wanted.name})")
    if spec.written and not array.flags.writeable:
        raise Error(f"{what} is written to, but the array is read-only")
    return array


def _number(value: Any, spec: Spec, what: str) -> Array:
    try:
        with np.errstate(over="raise"):
            array = np.array(value, dtype(spec.element))
        if spec.element[0] != "i" or (type(value) is not float and array == value):
            return array
    except (OverflowError, FloatingPointError, ValueError):
        pass
    raise Error(f"{what} must be {spec}, which cannot hold {reprlib.repr(value)}")


def laid_out(array: Array, spec: Spec, copy: bool = False) -> Array:
    """The array itself if its strides are those of the spec, and otherwise a copy whose strides are."""
    usable = not copy and array.flags.aligned and array.dtype.isnative
    if spec.strides is None:
        return array if usable and array.flags.c_contiguous else np.array(array, dtype(spec.element), order="C")
    steps = zip(spec.strides, array.strides, array.shape, strict=True)
    if usable and all(wanted is None or size < 2 or wanted * array.itemsize == step for wanted, step, size in steps):
        return array
    strides, reach = list(spec.strides), 1
    for dim in sorted(reversed(range(array.ndim)), key=lambda dim: (strides[dim] is None, abs(strides[dim] or 0))):
        strides[dim] = stride = reach if (static := strides[dim]) is None else static
        if abs(stride) < reach and array.shape[dim] > 1:
            raise Error(f"cannot lay out {describe(array)} with the strides {list(spec.strides)}; pass such a view")
        reach += abs(stride) * max(0, array.shape[dim] - 1)
    pitches = [(stride or 0) * array.itemsize for stride in strides]
    start = -sum(min(0, pitch) * max(0, size - 1) for pitch, size in zip(pitches, array.shape, strict=True))
    room = np.zeros(reach, dtype(spec.element))
    copied: Array = np.ndarray(array.shape, room.dtype, room, start, pitches)
    copied[...] = array
    return copied


def _outs(signature: Signature, out: object) -> list[Array | None]:
    specs = signature.results
    given = [None] * len(specs) if out is None else list(out) if isinstance(out, tuple) else [out]
    if len(given) != len(specs):
        raise Error(f"@{signature.name} gives {len(specs)} result(s), but out has {len(given)}")
    pairs = zip(given, specs, strict=True)
    return [None if to is None else admit(to, spec._replace(kind="tensor", written=True), "out") for to, spec in pairs]


def _offer(array: Array | None, others: Sequence[Array | None]) -> Array | None:
    plain = array is not None and array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative
    return array if plain and not any(o is not None and np.may_share_memory(array, o) for o in others) else None
