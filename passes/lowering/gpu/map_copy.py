"""Tiles a copy for threads, so that each moves whole vectors and as many as possible take part.

copy(A: 64 x 32, a)    =>    forall i, j in 16 x 8 threads: copy(A[4 rows, 4 columns], a[the same])
"""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd, prod

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.bounds import highest
from gemmc.passes.transform_dialect.state import STEPS, Results, State, columns
from gemmc.passes.transforms.domain import domain_of
from gemmc.passes.transforms.tile import Tiled, tile_using_forall
from gemmc.target import BLOCK_THREADS

_WIDEST_BITS = 128


def map_copy_to_threads(op: Operation, threads: int, alignment: int) -> Tiled:
    """`alignment` is in bits."""
    if op.name not in ("linalg.copy", "tensor.pad"):
        raise ir.error(op, f"this step applies to a linalg.copy or a tensor.pad, not to {op.name}")
    view, bits = domain_of(op), ir.bits(op.operands[0])
    sizes = [size for loop in view.loops if (size := highest(view.extent(loop))) is not None and size > 0]
    if not sizes or len(sizes) < len(view.loops):
        raise ir.error(op, f"each size of {op.name} needs a bound; tile it first")
    if not 0 < threads <= BLOCK_THREADS or alignment < 1:
        raise ir.error(op, f"a copy needs 1 to {BLOCK_THREADS} threads, and a positive alignment")
    widest = gcd(sizes[-1], max(1, gcd(alignment, _WIDEST_BITS) // bits))
    # Narrower vectors are taken only where they keep all threads busy.
    choices = [_counts([*sizes[:-1], sizes[-1] // (widest >> shift)], threads) for shift in range(widest.bit_length())]
    counts = next((each for each in choices if prod(each) == threads), choices[0])
    return tile_using_forall(op, threads=counts, mapping=gpu.linear_mapping("thread", len(counts)))


def _counts(sizes: Sequence[int], most: int) -> list[int]:
    """A divisor of each size, with the greatest product up to `most`. Later ones are preferred."""
    if not sizes:
        return []
    lasts = (count for count in range(min(sizes[-1], most), 0, -1) if sizes[-1] % count == 0)
    return max(([*_counts(sizes[:-1], most // last), last] for last in lasts), key=prod)


@STEPS.on("structured.gpu.map_copy_to_threads", consumes=True)
def _map_copy_step(state: State, step: Operation) -> Results:
    threads, alignment = ir.integer(step, "total_num_threads"), ir.integer(step, "desired_bit_alignment")
    tiled = (map_copy_to_threads(op, threads, alignment) for op in state.targets(step))
    return columns(((each.loops, each.op) for each in tiled), 2)
