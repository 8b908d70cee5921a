"""Tiles a group of ops by the loops that they share, so that only a tile of each result is ever stored.

    S = Q @ K.T                    for i in range(0, M, 16):
    P = softmax(S)        =>           s = K @ Q[i : i + 16].T
    O = P @ V                          O[i : i + 16] = (V.T @ softmax(s)).T

One of the loops may run `across`: it then comes last in each tile, which is padded to its full size. A reduction over
a row then combines whole vectors, and a product needs no packed operand but the tile.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, projected_dims, projection
from gemmc.passes.analysis.bounds import all_equal
from gemmc.passes.analysis.factors import is_product
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.graph.generics import is_node, supersede, uniform_like
from gemmc.passes.graph.masks import find_mask, narrow_tests
from gemmc.passes.graph.rows import RowLoops, can_share, group_behind
from gemmc.passes.graph.version import EXPECTED
from gemmc.passes.rewriting import move
from gemmc.passes.transforms.basic_ops import filled
from gemmc.passes.transforms.cut import Window, box, shift_indices
from gemmc.passes.transforms.domain import domain_of
from gemmc.passes.transforms.generalize import generic_like
from gemmc.passes.transforms.tile import loop_nest, parallel_nest, tile_steps


def tile_group(
    op: Operation,
    sizes: Sequence[int],
    across: int | None = None,
    parallel: bool = False,
    skips: bool = False,
    products: int | None = None,
) -> Operation:
    """Tile a node, with the nodes that only it needs, and return the outermost loop.

    With `skips`, each tile leaves out the columns that a mask rules out. With `products`, only so many of those
    join the group, the latest first.
    """
    if not is_node(op):
        raise ir.error(op, "a group ends in a linalg.generic on tensors, outside all loops; simplify the graph first")
    last = Structured.of(op)
    steps = tile_steps(domain_of(op), sizes)
    if not steps or not can_share(last, steps) or across not in (None, *steps):
        raise ir.error(
            op, "a group shares parallel loops of an op that starts empty or filled; give some of those a size"
        )
    members, b = group_behind(last, tuple(steps)), Build.before(op)
    if products is not None:
        left_out = [member for member in reversed(members) if is_product(Structured.of(member))][max(0, products) :]
        members = group_behind(last, tuple(steps), lambda view: view.op not in left_out)
    lanes = None if across is None else (list(steps).index(across), sizes[across])
    mask = find_mask(members, lanes[0]) if skips and lanes else None
    if skips and mask is None:
        raise ir.error(op, "no mask of this group rules out the columns beyond a tile of rows; drop 'skips'")
    for member in members:  # A tile has sizes of its own.
        member.attributes.pop(EXPECTED, None)
    is_safe = mask.check(b) if mask else None
    output = b.empty_like(last.outputs[0])
    if parallel:
        loop, inner, window = parallel_nest(b, domain_of(op), steps, False, [output], None)
        loops = [loop]
    else:
        loops, inner, window = loop_nest(b, domain_of(op), steps, [output])
    tile = _Tile(inner, lanes)
    columns = mask.kept(inner, is_safe, window[across]) if mask and is_safe and across is not None else None
    for member, own in members.items():
        spans = {loop: window[shared] for loop, shared in zip(own, steps, strict=True)}
        if mask and columns and member in mask.columns:
            spans[mask.columns[member]] = columns
        tile.add(Structured.of(member), own, spans)
    place = box(inner, last, window, output, last.maps[-1])
    assert place is not None
    part = tile.finished(last, inner.slice(loops[-1].carried[0], *place))
    if parallel:
        inner.inside(ir.body(ir.terminator(loops[0].op))).parallel_insert(part, loops[0].carried[0], *place)
    else:
        ir.terminator(loops[-1].op).set_operands([inner.insert_slice(part, loops[-1].carried[0], *place)])
    supersede(op, loops[0].op.results)
    return loops[0].op


class _Held(NamedTuple):
    """A tile of a tensor."""

    value: SSAValue
    dims: list[int]
    """The tensor's dimension for each of the tile's."""


class _Tile:
    """Builds the body of the loops."""

    def __init__(self, b: Build, lanes: tuple[int, int] | None) -> None:
        """`lanes` says which of the shared loops runs across, and its size."""
        self.b, self.lanes = b, lanes
        self.results: dict[SSAValue, _Held] = {}
        self.staged: dict[Hashable, _Held] = {}
        self.unread: dict[SSAValue, int] = {}

    def add(self, view: Structured, shared: RowLoops, window: Window) -> None:
        b, across = self.b, shared[self.lanes[0]] if self.lanes else None
        held = [self._input(view, number, window, across) for number in range(len(view.inputs))]
        loops = [
            [output_dims[dim] for dim in each.dims]
            for each, output_dims in zip(held, map(_loops, view.maps), strict=False)
        ]
        dims = _last(_loops(view.maps[-1]), across)
        written = [_loops(view.maps[-1])[dim] for dim in dims]
        sizes = [window[loop].size if loop in window else extent(view, loop) for loop in written]
        if self.lanes:
            sizes[-1] = self.lanes[1]
        for value in view.inputs:
            self.unread[value] = self.unread.get(value, 0) - 1
        spent = (
            each.value
            for value, each, read in zip(view.inputs, held, loops, strict=True)
            if value in self.results
            and not self.unread[value]
            and not value.has_one_use()
            and read == written
            and not view.reads(len(view.inputs))
        )
        output = next((value for value in spent if ir.element(value) == ir.element(view.outputs[0])), None)
        output = output or uniform_like(b, view.outputs[0], sizes)
        maps = [projection(len(view.loops), each) for each in (*loops, written)]
        made = generic_like(b, view, [each.value for each in held], [output], maps, view.reductions)
        if self.lanes and across is not None:
            narrow_tests(made, across, self.lanes[1], window[across].offset)
        shift_indices(made, window)
        self.results[view.op.results[0]] = _Held(made.results[0], dims)
        self.unread[view.op.results[0]] = len(list(view.op.results[0].uses))

    def _input(self, view: Structured, number: int, window: Window, across: int | None) -> _Held:
        value, loops = view.inputs[number], _loops(view.maps[number])
        if value in self.results:
            return self.results[value]
        key = value, tuple(window.get(loop) for loop in loops), across in loops and loops.index(across)
        if key not in self.staged:
            place = box(self.b, view, window, value, view.maps[number])
            part = self.b.slice(value, *place) if place else value
            self.staged[key] = (
                self._turned(part, _last(loops, across)) if across in loops else _Held(part, _last(loops))
            )
        return self.staged[key]

    def _turned(self, part: SSAValue, dims: list[int]) -> _Held:
        """With the loop that runs across last, and zeros in its spare lanes."""
        assert self.lanes is not None
        b, sizes = self.b, [self.b.size(part, dim) for dim in dims]
        is_whole = sizes[-1] == self.lanes[1]
        if is_whole and dims == sorted(dims):
            return _Held(part, dims)
        if is_whole:
            return _Held(_copy(b, part, dims, b.empty(sizes, part)), dims)
        room, corner = filled(b, b.constant(0, ir.element(part)), [*sizes[:-1], self.lanes[1]]), [0] * len(dims)
        return _Held(b.insert_slice(_copy(b, part, dims, b.slice(room, corner, sizes)), room, corner, sizes), dims)

    def finished(self, last: Structured, target: SSAValue) -> SSAValue:
        """The last op's tile, written to its place in the result."""
        b, (value, dims) = self.b, self.results[last.op.results[0]]
        op = ir.definer(value)
        if op and dims == sorted(dims) and value.type == target.type and not last.reads(len(last.inputs)):
            op.operands[len(op.operands) - 1] = target
            move(op, b)
            return value
        sizes = [b.size(target, dim) for dim in dims]
        part = value if all_equal(sizes, Index.sizes(value)) else b.slice(value, [0] * len(dims), sizes)
        return _copy(b, part, sorted(range(len(dims)), key=dims.__getitem__), target)


def _loops(map: AffineMap) -> Sequence[int]:
    return projected_dims(map) or ()


def _last(loops: Sequence[int], across: int | None = None) -> list[int]:
    """The dimensions that these loops index, with that of `across` last."""
    return sorted(range(len(loops)), key=lambda dim: loops[dim] == across)


def _copy(b: Build, source: SSAValue, dims: Sequence[int], target: SSAValue) -> SSAValue:
    return b.linalg("linalg.transpose", [source], [target], permutation=dims).results[0]


@dataclass(frozen=True)
class TileGroupPass(Pass):
    """As a schedule step on a generic: tile it together with the generics that only it needs."""

    name = "gemmc-tile-group"
    sizes: tuple[int, ...]
    across: int | None = None
    parallel: bool = False
    skips: bool = False
    products: int | None = None

    def run(self, root: Operation) -> None:
        tile_group(root, self.sizes, self.across, self.parallel, self.skips, self.products)
