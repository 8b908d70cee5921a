"""What the tiling driver asks of an op: its loops, and a copy of it that computes one tile.

pad(A, low=1)[4:8]    =>    pad(A[3:7], low=0)
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import partial

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.builder import set_operands, to_attribute
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured
from gemmc.dialects.core.table import RuleTable
from gemmc.dialects.core.views import Layout
from gemmc.errors import Error
from gemmc.passes.analysis.bounds import at_most, divides
from gemmc.passes.analysis.effects import only_reads
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
from gemmc.passes.analysis.overlap import may_overlap
from gemmc.passes.build import Build
from gemmc.passes.rewriting import retype, wrap
from gemmc.passes.transforms.cut import Box, Piece, Span, Window, cut, cut_refusal


class Domain(ABC):
    """Unless it is a structured op, its loops are the leading dimensions of its result."""

    reductions: Sequence[int] = ()

    def __init__(self, op: Operation, sizes: Sequence[Index]) -> None:
        self.op, self._sizes, self.loops = op, sizes, range(len(sizes))
        self.loop_names: Sequence[str] = [f"d{loop}" for loop in self.loops]

    def extent(self, loop: int) -> Index:
        return self._sizes[loop]

    def outputs(self, b: Build) -> Sequence[SSAValue]:
        """The arrays that the tiles are written into."""
        return self.op.operands[1:2]

    def refusal(self, loops: Collection[int]) -> Error | None:
        """Why cutting these loops could change the result, if it could."""
        return None

    def require_cut(self, loops: Collection[int]) -> None:
        if refusal := self.refusal(loops):
            raise refusal

    @abstractmethod
    def cut(self, b: Build, window: Window, outputs: Sequence[SSAValue]) -> Piece:
        """A copy of the op on slices of its inputs and of `outputs`, which stand for its own."""

    def _box(self, b: Build, window: Window, array: SSAValue) -> Box:
        spans = [window.get(dim) or Span(0, b.size(array, dim)) for dim in range(ir.rank(array))]
        return Box([span.offset for span in spans], [span.size for span in spans])

    def _copy(self, b: Build, source: SSAValue, output: SSAValue) -> Operation:
        copy = b.insert(self.op.clone())
        copy.set_operands([source, output, *self.op.operands[2:]])
        for result in copy.results:
            retype(result, output.type)
        return copy


class _Structured(Domain):
    def __init__(self, op: Operation) -> None:
        self._view = view = Structured.of(op)
        self.op, self.loops, self.loop_names, self.reductions = op, view.loops, view.loop_names, view.reductions

    def extent(self, loop: int) -> Index:
        return extent(self._view, loop)

    def outputs(self, b: Build) -> Sequence[SSAValue]:
        return self._view.outputs

    def refusal(self, loops: Collection[int]) -> Error | None:
        return cut_refusal(self._view, loops)

    def cut(self, b: Build, window: Window, outputs: Sequence[SSAValue]) -> Piece:
        return cut(b, self._view, window, outputs)


class _Softmax(Domain):
    def __init__(self, op: Operation) -> None:
        super().__init__(op, Index.sizes(op.operands[1]))

    def refusal(self, loops: Collection[int]) -> Error | None:
        source, output = self.op.operands
        if (dim := ir.integer(self.op, "dimension")) in loops:
            return ir.error(self.op, f"cannot cut d{dim}, as each element depends on its whole row; leave d{dim} whole")
        if loops and ir.is_memref(source) and source is not output and may_overlap(source, output):
            return ir.error(self.op, "the output of linalg.softmax may overlap its input; write to a buffer of its own")
        return None

    def cut(self, b: Build, window: Window, outputs: Sequence[SSAValue]) -> Piece:
        box = self._box(b, window, outputs[0])
        copy = self._copy(b, b.slice(self.op.operands[0], *box), b.slice(outputs[0], *box))
        return Piece(copy, [box], copy.results)


class _Pack(Domain):
    def __init__(self, op: Operation) -> None:
        self._layout = layout = Layout.of(op)
        super().__init__(op, Index.sizes(layout.packed)[: len(layout.order)])

    def cut(self, b: Build, window: Window, outputs: Sequence[SSAValue]) -> Piece:
        layout, spans = self._layout, {}
        tiles = dict(zip(layout.dims, layout.tiles, strict=True))
        for loop, (offset, size) in window.items():
            dim = layout.order[loop]
            start, length = (Index.leaf(number) * tiles.get(dim, 1) for number in (offset, size))
            if layout.padding and dim in tiles:  # The last block may be short, and a tile after it is empty.
                whole = Index.size(layout.plain, dim)
                start = Index.leaf(b.minimum(start, whole))
                length = Index.leaf(b.minimum(length, whole - start))
            is_empty = at_most(self.extent(loop), 0) or at_most(length, 0)  # Its static sizes would not fit the tile's.
            spans[dim] = Span(b.index(start), b.ssa(length) if is_empty else b.index(length))
        box = self._box(b, window, outputs[0])
        copy = self._copy(b, b.slice(layout.plain, *self._box(b, spans, layout.plain)), b.slice(outputs[0], *box))
        return Piece(copy, [box], copy.results)


class _Unpack(Domain):
    def __init__(self, op: Operation) -> None:
        self._layout = layout = Layout.of(op)
        super().__init__(op, Index.sizes(layout.plain))

    def cut(self, b: Build, window: Window, outputs: Sequence[SSAValue]) -> Piece:
        """A tile that begins inside a block is cut out of the blocks that it touches."""
        layout, blocks, box = self._layout, {}, self._box(b, window, outputs[0])
        tiles = dict(zip(layout.dims, layout.tiles, strict=True))
        skipped = [Index(0)] * len(self.loops)
        for dim, (offset, size) in window.items():
            tile = tiles.get(dim, 1)
            if not (isinstance(tile, int) and divides(tile, offset)):
                skipped[dim] = Index.leaf(offset) % tile
            count = (skipped[dim] + size).ceildiv(tile)
            blocks[layout.order.index(dim)] = Span(b.index(Index.leaf(offset) // tile), b.index(count))
        source = b.slice(layout.packed, *self._box(b, blocks, layout.packed))
        if all(skip.static == 0 for skip in skipped):
            copy = self._copy(b, source, b.slice(outputs[0], *box))
            return Piece(copy, [box], copy.results)
        copy = self._copy(b, source, b.empty([skip + n for skip, n in zip(skipped, box.sizes, strict=True)], source))
        return Piece(copy, [box], [b.slice(copy.results[0], [b.index(skip) for skip in skipped], box.sizes)])


class _Pad(Domain):
    def __init__(self, op: Operation) -> None:
        super().__init__(op, Index.sizes(op.results[0]))

    def outputs(self, b: Build) -> Sequence[SSAValue]:
        return [b.cast(b.empty(self._sizes, self.op.results[0]), self.op.results[0].type)]

    def refusal(self, loops: Collection[int]) -> Error | None:
        if loops and not only_reads(self.op):
            return ir.error(self.op, "the body of tensor.pad has side effects, whose order would change")
        return None

    def cut(self, b: Build, window: Window, outputs: Sequence[SSAValue]) -> Piece:
        source, (low, high), spans = self.op.operands[0], views.padding_widths(self.op), {}
        for dim, (offset, size) in window.items():
            start, length = Index.leaf(offset) - low[dim], Index.size(source, dim)
            first, last = (b.minimum(b.maximum(0, at), length) for at in (start, start + size))
            spans[dim] = Span(first, b.index(Index.leaf(last) - first))
            low[dim] = b.minimum(b.maximum(0, -start), size)
            high[dim] = b.index(Index.leaf(size) - low[dim] - spans[dim].size)
        box, part = self._box(b, window, outputs[0]), b.slice(source, *self._box(b, spans, source))
        copy = b.insert(self.op.clone())
        set_operands(copy, part, ir.dynamic_part(low), ir.dynamic_part(high))
        copy.properties["static_low"], copy.properties["static_high"] = (
            to_attribute(ir.static_part(w)) for w in (low, high)
        )
        sums = zip(ir.static_part(low), ir.shape(part), ir.static_part(high), ir.static_part(box.sizes), strict=True)
        retype(
            copy.results[0],
            ir.tensor_type([size if ir.DYNAMIC in terms else sum(terms) for *terms, size in sums], part),
        )
        inner = Build(ir.body(copy), ir.body(copy).first_op, copy.location)
        for dim, span in window.items():
            if (index := ir.body(copy).args[dim]).uses:
                wrap(index, partial(lambda offset, value: inner.ssa(Index.leaf(value) + offset), span.offset))
        return Piece(copy, [box], [b.cast(copy.results[0], ir.tensor_type(ir.static_part(box.sizes), part))])


_DOMAINS = RuleTable[Callable[[Operation], Domain]](
    "{} is not a structured op", "apply this step to a linalg op such as a matmul"
)
_DOMAINS.rules |= {
    Trait.STRUCTURED: _Structured,
    "linalg.softmax": _Softmax,
    "linalg.pack": _Pack,
    "linalg.unpack": _Unpack,
    "tensor.pad": _Pad,
}


def domain_of(op: Operation) -> Domain:
    return _DOMAINS.require(op)(op)
