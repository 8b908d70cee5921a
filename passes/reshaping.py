"""Builds expand_shape and collapse_shape, on tensors and on memrefs. A group lists adjacent wide dimensions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from math import prod

from xdsl.ir import SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.builder import array_of
from gemmc.dialects.core.ir import Mixed
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.polynomial import ONE, Polynomial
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


def unit_groups(dims: Sequence[int], rank: int) -> list[range]:
    """Groups that keep these dimensions. Each other joins the one before it, or at the front the one after."""
    return [range(start, end) for start, end in pairwise([0, *dims[1:], rank])] if dims else []


def reshape(b: Build, tensor: SSAValue, sizes: Sequence[Index], own: Sequence[Index] = ()) -> SSAValue | None:
    """The tensor in these sizes, if they can be told to be products of the same factors as its own.

    `own` spells those in the same terms, where its type and its origin do not.
    """
    if (steps := reshape_steps(own or Index.sizes(tensor), sizes)) is None:
        return None
    for groups, wide in steps:
        tensor = collapse(b, tensor, groups) if wide is None else expand(b, tensor, groups, [b.index(n) for n in wide])
    return tensor


def reshape_steps(old: Sequence[Index], new: Sequence[Index]) -> list[tuple[Groups, Sequence[Index] | None]] | None:
    """At most two reshapes, each with its groups and, if it expands, its sizes."""
    before, after = [*map(Polynomial.of, old)], [*map(Polynomial.of, new)]
    if before == after:
        return []
    if (groups := _regrouped(before, after)) is not None:
        return [(groups, None)]
    if (groups := _regrouped(after, before)) is not None:
        return [(groups, new)]
    plain = [size for size in before if size != ONE]
    if (first := _regrouped(before, plain)) is not None and (second := _regrouped(after, plain)) is not None:
        return [(first, None), (second, new)]
    fine = _common_factors(plain, [size for size in after if size != ONE])
    if fine and ONE not in (*before, *after):
        return [
            (_regrouped(fine, before) or [], [size.index() for size in fine]),
            (_regrouped(fine, after) or [], None),
        ]
    if not (before and after) or prod(before, start=ONE) != prod(after, start=ONE):
        return None
    return [(consecutive([len(before)]), None), (consecutive([len(after)]), new)]


def _regrouped(fine: Sequence[Polynomial], coarse: Sequence[Polynomial]) -> Groups | None:
    """The adjacent fine sizes that multiply to each coarse one."""
    counts, at = [], 0
    for size in coarse:
        start, product = at, ONE
        while at < len(fine) and (at == start or product != size):
            product, at = product * fine[at], at + 1
        if at == start or product != size:
            return None
        counts.append(at - start)
    if any(size != ONE for size in fine[at:]):
        return None
    return consecutive([*counts[:-1], counts[-1] + len(fine) - at]) if counts else []


def _common_factors(first: Sequence[Polynomial], second: Sequence[Polynomial]) -> list[Polynomial] | None:
    """Sizes that both lists can be had from by multiplying neighbours."""
    first, second, found = list(first), list(second), []
    while first and second:
        if second[0].divided(first[0]) is None:
            first, second = second, first
        if (rest := second.pop(0).divided(first[0])) is None:
            return None
        found.append(first.pop(0))
        if rest != ONE:
            second.insert(0, rest)
    return None if first or second else found
