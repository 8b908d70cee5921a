"""Reads an operand whose indices add loops, as a convolution's input does.

x[w + s], for w < 8 and s < 2    =>    [x[0:8], x[1:9]]
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import product

from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineMap

from gemmc.dialects.core import ir
from gemmc.passes.analysis.loops import coefficient
from gemmc.passes.build import Build


def is_window(map: AffineMap) -> bool:
    """Whether each index is a sum of rising multiples of loops, and no loop is in two indices."""
    terms = [(loop, coefficient(expr, loop)) for expr in map.results for loop in expr.used_dims()]
    return len(dict(terms)) == len(terms) and all(factor is not None and factor > 0 for _, factor in terms)


def read_window(
    b: Build, array: SSAValue, map: AffineMap, loops: Sequence[int], sizes: Sequence[int], ragged: Collection[int]
) -> SSAValue:
    """A vector with an axis for each of `loops`.

    In each index, one loop with a stride of 1 is read at once. The others take a read for each of their iterations.
    """
    axes: dict[int, int] = {}  # The dimension of the array that a loop's axis runs along.
    lengths = dict.fromkeys(loops, 1)
    for dim, expr in enumerate(map.results):
        members = [loop for loop in loops if loop in expr.used_dims()]
        adjacent = [loop for loop in members if coefficient(expr, loop) == 1]
        if adjacent:
            loop = max(reversed(adjacent), key=sizes.__getitem__)
            axes[loop], lengths[loop] = dim, sizes[loop]
        elif members:  # Its axis has one lane, which may be masked.
            axes[members[-1]] = dim
    results = (AffineDimExpr(axes[loop]) if loop in axes else AffineConstantExpr(0) for loop in loops)
    layout = AffineMap(ir.rank(array), 0, tuple(results))
    inside = [loop not in axes or map.results[axes[loop]].used_dims().isdisjoint(ragged) for loop in loops]

    def read(corner: Sequence[int]) -> SSAValue:
        point = [corner[loops.index(loop)] if loop in loops else 0 for loop in range(map.num_dims)]
        return b.read(array, map.eval(point, ()), list(lengths.values()), layout, inside)

    corners = list(product(*(range(0, sizes[loop], lengths[loop]) for loop in loops)))
    if len(corners) == 1:
        return read(corners[0])
    vector = b.like(0, ir.vector_type([sizes[loop] for loop in loops], array))
    for corner in corners:
        vector = b.insert_lanes(read(corner), vector, corner)
    return vector
