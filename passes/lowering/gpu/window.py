"""Follows a view of a memref back to the whole."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.views import Slice
from gemmc.passes.analysis.bounds import Range, all_equal, at_most, divides, equal
from gemmc.passes.analysis.index import Index, Size, map_results
from gemmc.passes.build import Build


@dataclass(frozen=True)
class Window:
    """Where a view lies in `whole`."""

    whole: SSAValue
    offsets: Sequence[Index]
    """For each dimension of the whole."""
    dims: Sequence[int]
    """For each dimension of the view, the whole's."""

    @staticmethod
    def of(view: SSAValue, scope: Operation | None = None) -> Window:
        """Looks through the casts and the subviews without gaps, or through those that are in `scope`."""
        op = ir.definer(view, "memref.subview", "memref.cast")
        is_open = op and ir.is_array(op.operands[0]) and (scope is None or ir.defined_in(view, scope))
        if op and is_open and op.name == "memref.cast":
            return Window.of(op.operands[0], scope)
        if not (op and is_open and all(equal(stride, 1) for stride in Slice.of(op).strides)):
            return Window(view, [Index(0)] * ir.rank(view), range(ir.rank(view)))
        part = Slice.of(op)
        outer = Window.of(part.whole, scope)
        return Window(outer.whole, outer.at([*map(Index.leaf, part.offsets)]), [outer.dims[dim] for dim in part.kept])

    def at(self, indices: Sequence[Index]) -> list[Index]:
        """The whole's indices for those of the view."""
        moves = dict(zip(self.dims, indices, strict=True))
        return [offset + moves.get(dim, 0) for dim, offset in enumerate(self.offsets)]


def is_tiled_whole(view: SSAValue, loops: Sequence[Operation]) -> bool:
    """Whether the view is a tile, and these loops, the outermost first, give each tile of the whole once."""
    window = Window.of(view, loops[0])
    unused = {each.variable for loop in loops for each in Range.all(loop)}
    sizes = dict(zip(window.dims, Index.sizes(view), strict=True))
    for dim, (offset, length) in enumerate(zip(window.offsets, Index.sizes(window.whole), strict=True)):
        size, atom = sizes.get(dim, Index(1)), Index.of(offset).atom
        if atom is not None and (counter := Range.of(atom)) and counter.variable in unused:
            unused.remove(counter.variable)
            is_tile = equal(counter.lower, 0) and equal(counter.upper, length) and at_most(size, counter.step)
            if not (is_tile and reaches(size, Index.of(counter.step), length - offset)):
                return False
        elif not equal(size, length):
            return False
    return not unused


def is_invariant(number: Index, scope: Operation) -> bool:
    return not any(ir.defined_in(leaf.array if isinstance(leaf, Size) else leaf, scope) for leaf in number.leaves())


def _choices(size: Index) -> list[Index]:
    """The numbers of which it is the least."""
    form = Index.of(size)
    for atom, factor in form.terms.items():
        if factor == 1 and isinstance(atom, SSAValue) and (op := ir.definer(atom, "affine.min")):
            arguments = map_results(op, [*map(Index.of, op.operands)])
            return [choice for argument in arguments for choice in _choices(form - atom + argument)]
    return [form]


def reaches(size: Index, length: Index, rest: Index) -> bool:
    """Whether the size is at least the lesser of the other two, as that of a tile is which only an array's end cuts."""

    def is_long(choice: Index) -> bool:
        is_multiple = length.static and divides(length.static, choice) and at_most(1, choice)
        return at_most(length, choice) or at_most(rest, choice) or bool(is_multiple)

    return is_long(size) or all(map(is_long, _choices(size)))


def end_of_tiles(window: Window, dim: int, size: Index, length: int, kernel: Operation) -> Index | None:
    """In a dimension of the whole, an index that the host knows, and that alone makes a tile shorter than `length`."""
    offset = Index.of(window.offsets[dim])
    ends = [Index.size(window.whole, dim), *(choice + offset for choice in _choices(size))]
    return next((end for end in ends if is_invariant(end, kernel) and reaches(size, Index(length), end - offset)), None)


def up_to(kernel: Operation, array: SSAValue, ends: Mapping[int, Index | None]) -> SSAValue:
    """On the host, the array as far as these ends, by dimension."""
    b, sizes = Build.before(kernel), Index.sizes(array)
    kept = [
        size if (end := ends.get(dim)) is None else b.maximum(0, b.minimum(size, end)) for dim, size in enumerate(sizes)
    ]
    return array if all_equal(kept, sizes) else b.slice(array, [0] * len(kept), [*map(b.index, kept)])
