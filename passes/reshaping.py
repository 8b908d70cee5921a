"""Builds expand_shape and collapse_shape, on tensors and on memrefs. A group lists adjacent wide dimensions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from math import prod

from xdsl.ir import SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.builder import array_of
from gemmc.dialects.core.ir import Mixed
from gemmc.passes.build import Build

Groups = Sequence[Sequence[int]]


def consecutive(counts: Iterable[int]) -> list[list[int]]:
    """Groups of these lengths."""
    return [list(range(start, end)) for start, end in pairwise(accumulate(counts, initial=0))]


def _merged(sizes: Sequence[int], groups: Groups) -> list[int]:
    parts = ([sizes[dim] for dim in group] for group in groups)
    return [ir.DYNAMIC if ir.DYNAMIC in part else prod(part) for part in parts]


def collapse(b: Build, array: SSAValue, groups: Groups) -> SSAValue:
    """In a memref, the elements of each group must be evenly spaced."""
    if len(groups) == ir.rank(array):
        return array
    shape, reassociation = _merged(ir.shape(array), groups), array_of(map(array_of, groups))
    if ir.is_tensor(array):
        return b.value("tensor.collapse_shape", ir.tensor_type(shape, array), array, reassociation=reassociation)
    if views.has_identity_layout(array):
        type = views.memref_type(shape, array)
    else:
        strides, offset = views.layout(array)
        inner = [[group[0], *(dim for dim in group if ir.shape(array)[dim] != 1)][-1] for group in groups]
        type = views.memref_type(shape, array, [strides[dim] for dim in inner], offset)
    return b.value("memref.collapse_shape", type, array, reassociation=reassociation)


def expand(b: Build, tensor: SSAValue, groups: Groups, sizes: Sequence[Mixed]) -> SSAValue:
    if len(groups) == len(sizes):
        return tensor
    wide, reassociation = ir.static_part(sizes), array_of(map(array_of, groups))
    operands = b.cast(tensor, ir.tensor_type(_merged(wide, groups), tensor)), ir.dynamic_part(sizes)
    type = ir.tensor_type(wide, tensor)
    return b.value("tensor.expand_shape", type, *operands, reassociation=reassociation, static_output_shape=wide)
