"""A call on arrays that are on a GPU already. It follows the rules of `arguments.call`, and waits for nothing."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from gemmc.errors import Error, ShapeError
from gemmc.runtime import arguments
from gemmc.runtime.cuda.arrays import ALIGNMENT, GpuArray, Strided
from gemmc.runtime.cuda.kernel import GpuKernel, Queue, upload
from gemmc.runtime.cuda.libraries import on_gpu
from gemmc.runtime.cuda.replay import Replay, Replays
from gemmc.runtime.dtypes import Array, dtype, element_of
from gemmc.runtime.signature import Spec
from gemmc.runtime.tensors import mark_written


def taking_gpu_arrays(general: Callable[..., Any], kernel: Any, bound: Mapping[int, Array]) -> Callable[..., Any]:
    """A function that leaves to `general` the calls with no array on a GPU, and those that are malformed."""
    name, count, results = kernel.signature.name, len(kernel.signature.arguments), len(kernel.signature.results)
    replays = Replays()

    def either(*given: object, out: object = None, **unknown: object) -> Any:
        key, replayed = (None, None) if unknown else replays.attempt(None, given, out)
        if replayed:
            return replayed[0]
        outs = [None] * results if out is None else out if isinstance(out, tuple) else [out]
        values = [on_gpu(value) or value for value in (*given, *outs)]
        if unknown or len(given) + len(bound) != count or GpuArray not in map(type, values):
            return general(*given, out=out, **unknown)
        if len(outs) != results:
            raise Error(f"@{name} gives {results} result(s), but out has {len(outs)}")
        for at, array in bound.items():
            values.insert(at, array)
        made, replay = call(kernel, values[:count], values[count:])
        replays.remember(key, None if bound else replay)
        return made[0] if results == 1 else tuple(made) or None

    return either


def call(kernel: GpuKernel, given: Sequence[object], outs: Sequence[object]) -> tuple[list[Any], Replay | None]:
    """The results, and how to repeat the call if that is simple.

    At least one of the arguments and outs is a GpuArray. An array of the host among the inputs is copied up.
    """
    signature, name = kernel.signature, f"@{kernel.signature.name}"
    first, *others = (value for value in (*given, *outs) if isinstance(value, GpuArray))
    kernel = kernel.for_card(first.card)
    if not kernel.on_device:
        raise Error(f"{name} works on the host's memory; pass it arrays of the host")
    if any(other.card != first.card or other.library is not first.library for other in others):
        raise Error(f"the arrays given to {name} must be on one GPU and of one library")
    specs = signature.arguments
    for value in (*(value for spec, value in zip(specs, given, strict=True) if spec.written), *outs):
        if isinstance(value, GpuArray) and not value.is_writable:
            raise Error(f"{name} writes to an array that its library does not let others change")
    values = [_admit(value, specs[at], at, name) for at, value in enumerate(given)]
    passed = _laid_out(values, specs, name)
    inputs = [value.elements for value in passed if isinstance(value, GpuArray)]
    offers: list[GpuArray | None] = []
    for spec, out in zip(signature.results, outs, strict=True):
        offers.append(offer := _offer(spec, out, first, inputs, passed))
        inputs += [offer.elements] if offer else []

    with kernel.device.queue(first.card, first.library.stream(first.card)) as queue, ExitStack() as cleanup:
        moved = [
            value.elements if isinstance(value, GpuArray) else upload(queue, value, cleanup) if spec.is_array else value
            for spec, value in zip(specs, passed, strict=True)
        ]
        found = kernel.run(queue, moved, [offer and offer.elements for offer in offers], cleanup)
        moved = kernel.with_held(queue, moved)
        results = [_owned(queue, result, offer, first, name) for result, offer in zip(found, offers, strict=True)]
    for value in (*(value for spec, value in zip(specs, values, strict=True) if spec.written), *outs):
        if isinstance(value, GpuArray):
            mark_written(value.owner)
    offer = offers[0] if offers else None
    in_place = all(copy is value for spec, copy, value in zip(specs, passed, given, strict=True) if spec.is_array)
    direct = not results or (offer and len(results) == 1 and results[0] is offer.owner and (outs[0] or offer) is offer)
    replay = Replay(kernel, moved, offer, first) if in_place and direct and first.library.glance(first.owner) else None
    for result, out in zip(results, outs, strict=True):
        if isinstance(out, GpuArray) and (shape := tuple(result.shape)) != out.elements.shape:
            raise ShapeError(f"out has the shape {out.elements.shape}, but {name} gives {shape}")
    for spec, value, copy in zip(specs, values, passed, strict=True):
        if spec.written and copy is not value:
            value.library.assign(value.owner, copy.owner)
    for at, out in enumerate(outs):
        if isinstance(out, GpuArray) and results[at] is not out.owner:
            out.library.assign(out.owner, results[at])
            results[at] = out.owner
    return first.library.hand_over(results, first), replay


def _fits(elements: Strided, spec: Spec) -> bool:
    if len(elements.shape) != len(spec.shape) or elements.dtype != dtype(spec.element):
        return False
    return all(wanted is None or wanted == size for wanted, size in zip(spec.shape, elements.shape, strict=True))


def _describe(elements: Strided) -> str:
    return "".join(f"{size}x" for size in elements.shape) + element_of(elements.dtype)


def _admit(value: object, spec: Spec, at: int, name: str) -> Any:
    if isinstance(value, GpuArray) and spec.is_array and _fits(value.elements, spec):
        return value
    what = f"argument {at} of {name}"
    if isinstance(value, GpuArray):
        raise Error(f"{what} must be {spec}{' on the host' * (not spec.is_array)}, not {_describe(value.elements)}")
    if spec.written:
        raise Error(f"{what} is written to, so it must be on the GPU like the other arrays")
    array = arguments.admit(value, spec, what)
    return arguments.laid_out(array, spec) if spec.is_array else array


def _has_layout(elements: Strided, spec: Spec) -> bool:
    if spec.strides is None:
        return elements.address % ALIGNMENT == 0 and elements.is_dense
    steps = zip(spec.strides, elements.strides, elements.shape, strict=True)
    return all(wanted is None or wanted == step or size < 2 for wanted, step, size in steps) or 0 in elements.shape


def _laid_out(values: Sequence[GpuArray | Array], specs: Sequence[Spec], name: str) -> list[Any]:
    """Copy each array that lacks its spec's layout, or that is read while one that it overlaps is written."""
    passed = list(values)
    written = {at: value for at, value in enumerate(values) if specs[at].written and isinstance(value, GpuArray)}
    for at, (value, spec) in enumerate(zip(values, specs, strict=True)):
        if not isinstance(value, GpuArray):
            continue
        clash = [
            other for other, array in written.items() if other != at and array.elements.may_overlap(value.elements)
        ]
        if clash and spec.written:
            raise Error(f"arguments {at} and {clash[0]} of {name} overlap, and it writes both; pass separate arrays")
        if clash or not _has_layout(value.elements, spec):
            passed[at] = copy = value.library.copy(value)
            if not _has_layout(copy.elements, spec):
                raise Error(f"argument {at} of {name} needs the strides {spec.strides}; pass such a view")
    return passed


def _offer(spec: Spec, out: object, like: GpuArray, taken: Sequence[Strided], passed: Sequence[Any]) -> GpuArray | None:
    """Memory for a result: `out` if it will do, or else a new array if the shape is known beforehand."""
    if out is not None:
        if not (isinstance(out, GpuArray) and spec.is_array and _fits(out.elements, spec)):
            raise Error(f"out must be an array of {spec} on the GPU, like the arguments")
        dense = _has_layout(out.elements, spec._replace(strides=None))
        if dense and not any(map(out.elements.may_overlap, taken)):
            return out
    if not spec.is_array:
        return None
    shape = list(spec.shape)
    for dim, source in enumerate(spec.like):
        if source and shape[dim] is None:
            array = passed[source[0]]
            shape[dim] = (array.elements if isinstance(array, GpuArray) else array).shape[source[1]]
    known = [size for size in shape if size is not None]
    return like.library.empty(known, dtype(spec.element), like.card) if len(known) == len(shape) else None


def _owned(queue: Queue, result: object, offer: GpuArray | None, like: GpuArray, name: str) -> Any:
    """A result as an array of the caller's library."""
    if not isinstance(result, Strided):
        return result
    if offer and (result.address, result.shape) == offer.elements[:2] and result.is_dense:
        return offer.owner
    if not result.is_dense:
        raise Error(f"{name} returns a view with gaps, which cannot be handed to a GPU's library; return a copy")
    array, (low, high) = like.library.empty(result.shape, result.dtype, like.card), result.span
    if high > low:
        queue.copy(array.elements.address, low, high - low)
    return array.owner
