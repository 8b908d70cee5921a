"""The kernel for any chain: one thread for each element of the output, which runs the reductions in order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.ir import SSAValue

from gemmc.dialects import ir
from gemmc.dialects.structured import Structured, projected_dims
from gemmc.passes.analysis.index import Index, product_of
from gemmc.passes.cut import extent
from gemmc.passes.gpu.build import KernelBuild
from gemmc.passes.gpu.chain import Chain, Point, iteration

_THREADS = 256
_MOST_BLOCKS = 1 << 16


@contextmanager
def each_element(b: KernelBuild, name: str, sizes: Sequence[Index]) -> Iterator[list[Index]]:
    """A kernel that visits each point of a box that is not empty. Neighbouring threads take the last dimension."""
    sizes = [b.named("size", size) for size in sizes]
    total = b.named("total", product_of(sizes))
    blocks = b.named("blocks", b.minimum(total.ceildiv(_THREADS), _MOST_BLOCKS))
    with (
        b.launch(name, blocks, _THREADS) as (block, thread),
        b.each("element", total, block * _THREADS + thread, blocks * _THREADS) as element,
    ):
        yield b.digits(element, *sizes[1:])[: len(sizes)]


def launch_threads(b: KernelBuild, chain: Chain) -> None:
    view = chain.anchor
    sizes = [b.named(name, extent(view, loop)) for loop, name in enumerate(view.loop_names)]
    with each_element(b, view.op.name.removeprefix("linalg."), [sizes[loop] for loop in chain.loops]) as indices:
        point = dict(zip(chain.loops, indices, strict=True))
        places = [[point[loop] for loop in projected_dims(map) or ()] for map in view.output_maps]
        others = list(zip(view.outputs, places, strict=True))[1:]
        starts = [chain.start(b, point), *(b.load(output, *place) for output, place in others)]
        first, *rest = _reduce(b, view, sizes, point, starts)
        b.store(chain.finish(b, point, first), chain.result, *indices)
        for value, (output, place) in zip(rest, others, strict=True):
            b.store(value, output, *place)


def _reduce(
    b: KernelBuild, view: Structured, sizes: Sequence[Index], point: Point, totals: Sequence[SSAValue]
) -> Sequence[SSAValue]:
    """The outputs' elements after all the iterations that agree with a point."""
    for number in (loop for loop in view.loops if loop not in point):
        loop, inside = b.loop(0, sizes[number], 1, totals)
        loop.variables[0].name_hint = view.loop_names[number]
        deeper = {**point, number: Index.leaf(loop.variables[0])}
        ir.terminator(loop.op).operands = _reduce(inside, view, sizes, deeper, loop.carried)
        return loop.op.results
    held = dict(zip(view.outputs, totals, strict=True))
    return iteration(b, view, point, [held.get(operand) for operand in view.operands])
