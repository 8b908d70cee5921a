"""`matmul` and `gemm` on arrays that are on a GPU. The host's rules pick the kernel, once for each layout.

A kernel takes any sizes, but has the plan that the model picks for those of the call.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from gemmc.compiler.backends.cuda.build import card_architecture
from gemmc.compiler.front.outs import check_out, single_out
from gemmc.compiler.front.product import Product
from gemmc.compiler.front.product_ir import product_module
from gemmc.compiler.front.products import Prepared, signless
from gemmc.compiler.module import compile
from gemmc.dialects import to_text
from gemmc.errors import Error
from gemmc.passes.lowering.gpu.chain import Chain, find_chains
from gemmc.passes.lowering.gpu.place import place_on_gpu
from gemmc.passes.schedule.gpu import print_gpu_schedule
from gemmc.passes.schedule.gpu.model import choose_plan
from gemmc.passes.schedule.gpu.plan import GpuPlan
from gemmc.passes.schedule.gpu.site import Site
from gemmc.runtime.cuda import resident
from gemmc.runtime.cuda.arrays import GpuArray, Strided, stand_in
from gemmc.runtime.cuda.card import card
from gemmc.runtime.cuda.libraries import on_gpu
from gemmc.runtime.cuda.replay import Replays
from gemmc.runtime.dtypes import Array

Layout = tuple[Any, ...]
"""A `Strided` less its address."""
_REPLAYS = Replays()


@cache
def _chain(product: Product) -> Chain:
    place_on_gpu(module := product_module(product), fewer_kernels=True)
    return find_chains(module)[0]


@cache
def _kernel(product: Product, number: int, plan: GpuPlan) -> Any:
    print_gpu_schedule(module := product_module(product), card_architecture(number), lambda *_: plan)
    with card(number):
        return compile(to_text(module), "cuda")["product"].backend


@lru_cache(1024)
def _plan(prepare: Callable[..., Prepared], option: Hashable, number: int, *layouts: Layout) -> tuple[Any, Prepared]:
    """The kernel for the card of that number, and the product of arrays that stand in for the operands."""
    product, arrays, *_ = prepared = prepare(option, *(stand_in(Strided(0, *layout)) for layout in layouts))
    chain = _chain(product)
    sizes = [arrays[at].shape[dim] for loop in chain.anchor.loops for at, dim in chain.anchor.sources(loop)[:1]]
    return _kernel(product, number, choose_plan(Site(chain), card_architecture(number), sizes)), prepared


def multiply(
    prepare: Callable[..., Prepared], option: Hashable, given: Sequence[object], scalars: Sequence[float], out: object
) -> Any:
    """`prepare(option, *arrays)` checks the operands and describes their product, and must read no element."""
    out = single_out(out)
    key, replayed = _REPLAYS.attempt((prepare, option), (*given, *scalars), out)
    if replayed:
        return replayed[0]
    arrays = [array for array in map(on_gpu, given) if array]
    if len(arrays) < len(given):
        raise Error("some operands are on a GPU and some are not; move them all to one side")
    first, target = arrays[0], on_gpu(out)
    kernel, prepared = _plan(prepare, option, first.card, *(array.elements[1:] for array in arrays))
    shape, type = prepared.shape, prepared.type
    if target:
        check_out(target.elements.shape, target.elements.dtype, prepared)
    elif out is not None:
        raise Error(f"out is not on the GPU, but the result is an array of shape {shape} on the GPU")
    is_direct = target and (target.elements.shape, target.elements.dtype) == (shape, type)
    result = target if target and is_direct else first.library.empty(shape, type, first.card)
    operands = [_viewed(array, _layout(view)) for array, view in zip(arrays, prepared.arrays, strict=True)]
    bits = _viewed(result, (*result.elements[1:3], np.dtype(f"i{type.itemsize}"))) if type.kind == "u" else result
    if target and not target.is_writable:
        raise Error("out is an array that its library does not let others change")
    (made,), replay = resident.call(kernel, [*operands, *scalars], [bits])
    if target and result is not target:
        target.library.assign(target.owner, made)
    else:
        _REPLAYS.remember(key, replay)
    return target.owner if target else made


def _layout(array: Array) -> Layout:
    return array.shape, tuple(stride // array.itemsize for stride in array.strides), signless(array).dtype


def _viewed(array: GpuArray, layout: Layout) -> GpuArray:
    return array._replace(elements=Strided(array.elements.address, *layout))
