"""Moves reshapes out from between the ops that could be fused.

    T = f(A); U = expand(T); g(U)    =>    U = f(expand(A)); g(U)

Loops are first split as finely as any reshape asks, but for those that give a product its speed. Once ops are fused,
loops are merged again where that takes a reshape away from behind a product.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.structured import Structured, plain_dims, projected_dims, projection
from gemmc.dialects.core.views import Slice
from gemmc.limits import MAX_RANK
from gemmc.passes.analysis.factors import factors_of, is_product
from gemmc.passes.analysis.index import Index, Size
from gemmc.passes.build import Build
from gemmc.passes.graph.generics import (
    Input,
    counted_loops,
    elementwise,
    is_copy,
    is_decoding,
    is_node,
    is_uniform,
    node_of,
    supersede,
    uniform_like,
    window_loops,
)
from gemmc.passes.reshaping import collapse, consecutive, expand, reshape, reshape_steps, unit_groups
from gemmc.passes.rewriting import is_available, is_erased
from gemmc.passes.transforms.cut import is_reorderable
from gemmc.passes.transforms.generalize import generic_like, renumber_indices, renumbered_maps

RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape")
_MOST_STACKED = 4


def drop_unit_dims(op: Operation) -> None:
    """Of a slice, a pad or a concat: have it work on its operands without the dimensions of 1 that it leaves alone."""
    result, b = op.results[0], Build.before(op)
    sources = op.operands if op.name == "tensor.concat" else op.operands[:1]
    whole = ir.shape(result) if op.name != "tensor.extract_slice" else ir.shape(sources[0])
    kept = [dim for dim, size in enumerate(whole) if size != 1 or any(ir.shape(each)[dim] != 1 for each in sources)]
    is_extract = op.name == "tensor.extract_slice"
    if not kept or (len(kept) == len(whole) and not (is_extract and 1 in ir.shape(result))) or 0 in ir.shape(result):
        return
    if is_extract and ir.DYNAMIC in ir.static_part(
        Slice.of(op).sizes[dim] for dim in range(len(whole)) if dim not in kept
    ):
        return
    if op.name == "tensor.concat" and ir.integer(op, "dim") not in kept:
        return
    if (
        made := along_dims(b, op, [collapse(b, each, unit_groups(kept, len(whole))) for each in sources], kept)
    ) is None:
        return
    if (reshaped := reshape(b, made, Index.sizes(result))) is not None:
        supersede(op, [reshaped])


def along_dims(b: Build, op: Operation, sources: Sequence[SSAValue], dims: Sequence[int]) -> SSAValue | None:
    """A slice, a pad or a concat again, on sources that have these dimensions of the old ones.

    A slice comes without its dimensions of 1.
    """
    if op.name == "tensor.extract_slice":
        view = Slice.of(op)
        offsets, sizes, strides = (
            [numbers[dim] for dim in dims] for numbers in (view.offsets, view.sizes, view.strides)
        )
        return b.slice(sources[0], offsets, sizes, strides, [dim for dim, size in enumerate(sizes) if size != 1])
    type = ir.tensor_type([ir.shape(op.results[0])[dim] for dim in dims], op.results[0])
    if op.name == "tensor.concat":
        return b.value(op.name, type, list(sources), dim=dims.index(ir.integer(op, "dim")))
    (value,) = ir.terminator(op).operands
    if ir.defined_in(value, op):
        return None
    low, high = ([widths[dim] for dim in dims] for widths in views.padding_widths(op))
    return b.cast(b.pad(sources[0], low, high, value), type)


def compose_reshapes(op: Operation) -> bool:
    """Replace a chain of reshapes that ends in this one by the shortest that does the same."""
    source: SSAValue = op.results[0]
    length, ranks = 0, {_long_rank(source)}
    while (earlier := ir.definer(source, *RESHAPES, "tensor.cast")) and ir.is_array(earlier.operands[0]):
        source, length = earlier.operands[0], length + (earlier.name != "tensor.cast")
        ranks.add(_long_rank(source))
    b, sizes = Build.before(op), Index.sizes(op.results[0])
    own = Index.sizes(source)
    if len(ranks) == 1:  # Only dimensions of 1 come and go, so the others are equal however they are spelled.
        long = (size for size, static in zip(sizes, ir.shape(op.results[0]), strict=True) if static != 1)
        own = [Index(1) if static == 1 else next(long) for static in ir.shape(source)]
    if is_uniform(source):
        made = uniform_like(b, source, sizes)
    elif (steps := reshape_steps(own, sizes)) is not None and len(steps) < length:
        made = reshape(b, source, sizes, own) or source
    else:
        return False
    supersede(op, [made])
    return True


def _long_rank(tensor: SSAValue) -> int:
    return ir.rank(tensor) - ir.shape(tensor).count(1)


def merge_copy(op: Operation) -> bool:
    """A product cannot split its loops to absorb a copy from behind a collapse_shape, so the copy merges its own."""
    copy = node_of(op.operands[0]) if op.name == "tensor.collapse_shape" else None
    users = ir.users(op.results[0])
    if not (copy and is_copy(copy) and all(is_node(user) and is_product(Structured.of(user)) for user in users)):
        return False
    loops = projected_dims(copy.maps[1]) or ()
    runs = [[loops[dim] for dim in group] for group in views.reassociation(op) if len(group) > 1]
    return merge(copy, [run for run in runs if can_merge(copy, run)]) is not None


def stack(concat: Operation) -> bool:
    """Write a concat of a few equal parts as an op that picks one by a new loop, so that it can be fused."""
    dim, parts = ir.integer(concat, "dim"), concat.operands
    lengths = {ir.shape(part)[dim] for part in parts}
    if len(lengths) != 1 or min(lengths) < 1 or not 1 < len(parts) <= _MOST_STACKED:
        return False
    readers = _readers(concat.results[0])
    if not readers or not all(is_node(op) and not Structured.of(op).reductions for op in readers):
        return False
    b, sizes = Build.before(concat), Index.sizes(parts[0])
    sizes.insert(dim, Index(len(parts)))
    map = projection(len(sizes), [loop for loop in range(len(sizes)) if loop != dim])

    def pick(b: Build, *elements: SSAValue) -> SSAValue:
        index, picked = b.value("linalg.index", ir.INDEX, dim=dim), elements[0]
        for number, element in enumerate(elements[1:], 1):
            picked = b.arith("arith.select", b.compare("eq", index, b.constant(number)), element, picked)
        return picked

    stacked = elementwise(b, [Input(part, map) for part in parts], sizes, pick)
    supersede(concat, [collapse(b, stacked, consecutive(1 + (at == dim) for at in range(len(sizes) - 1)))])
    return True


def _readers(value: SSAValue) -> list[Operation]:
    users = ir.users(value)
    return [op for user in users for op in (_readers(user.results[0]) if ir.is_a(user, *RESHAPES) else [user])]


def split_loops(view: Structured) -> bool:
    """Split the loops of a node as a reshape next to it does, if there is a node on its other side."""
    for number, operand in enumerate(view.inputs):
        op = ir.definer(operand, "tensor.collapse_shape")
        producer = node_of(op.operands[0]) if op else None
        if op and producer and _split(view, number, op, op.operands[0], is_decoding(producer)):
            return True
    for number, result in enumerate(view.op.results, len(view.inputs)):
        for op in (op for op in ir.users(result) if op.name == "tensor.expand_shape"):
            if any(map(is_node, ir.users(op.results[0]))) and _split(view, number, op, op.results[0], False):
                return True
    return False


def _split(view: Structured, number: int, op: Operation, fine: SSAValue, even_products: bool) -> bool:
    sizes, loops = Index.sizes(fine), plain_dims(view.maps[number])
    groups = zip(loops, views.reassociation(op), strict=False)
    parts = {loop: [sizes[dim] for dim in group] for loop, group in groups if len(group) > 1 and loop is not None}
    free = set(view.loops) - window_loops(view)
    if (factors := factors_of(view)) and is_product(view) and not even_products:
        free &= factors[0].loops & factors[1].loops & set(view.parallels)
    parts = {loop: each for loop, each in parts.items() if loop in free and Index(1) not in each}
    dynamic = {loop for loop, each in parts.items() if any(size.static is None for size in each[1:])}
    leaves = (leaf for each in parts.values() for size in each for leaf in size.leaves())
    if not all(is_available(leaf.array if isinstance(leaf, Size) else leaf, view.op) for leaf in leaves):
        return False
    if (
        not parts
        or dynamic & counted_loops(view)
        or len(view.loops) + sum(len(each) for each in parts.values()) > MAX_RANK
    ):
        return False
    b, new_loops = Build.before(view.op), consecutive(len(parts.get(loop, [1])) for loop in view.loops)
    old_loops = [_linearized(new, parts.get(loop, [])) for loop, new in enumerate(new_loops)]
    operands, maps, reassociations = [], [], []
    for operand, map in zip(view.operands, view.maps, strict=True):
        indices: list[list[AffineExpr]] = []
        wide: list[Index] = []
        for expr, loop, size in zip(map.results, plain_dims(map), Index.sizes(operand), strict=True):
            if loop is not None and loop in parts:
                indices.append([AffineDimExpr(new) for new in new_loops[loop]])
                wide += parts[loop]
            else:
                indices.append([expr.replace_dims_and_symbols(old_loops, ())])
                wide.append(size)
        reassociations.append(consecutive(len(each) for each in indices))
        operands.append(expand(b, operand, reassociations[-1], [b.index(size) for size in wide]))
        maps.append(AffineMap(new_loops[-1][-1] + 1, 0, tuple(expr for each in indices for expr in each)))
    count, reductions = len(view.inputs), [new for loop in view.reductions for new in new_loops[loop]]
    made = generic_like(b, view, operands[:count], operands[count:], maps, reductions)
    renumber_indices(made, old_loops)
    _replace(view, [collapse(b, *each) for each in zip(made.results, reassociations[count:], strict=True)], made)
    return True


def _linearized(loops: Sequence[int], sizes: Sequence[Index]) -> AffineExpr:
    index: AffineExpr = AffineDimExpr(loops[0])
    for loop, size in zip(loops[1:], sizes[1:], strict=True):
        index = index * (size.static or 1) + AffineDimExpr(loop)
    return index


def merge_loops(view: Structured) -> bool:
    """Undo the expand_shape between a node and this one, if all of this one's operands allow it."""
    for operand, map in zip(view.inputs, view.maps, strict=False):
        op, loops = ir.definer(operand, "tensor.expand_shape"), projected_dims(map)
        if op and loops and node_of(op.operands[0]):
            runs = [[loops[dim] for dim in group] for group in views.reassociation(op) if len(group) > 1]
            if merge(view, runs):
                return True
    return False


def can_merge(view: Structured, loops: Sequence[int]) -> bool:
    """Whether each operand has all of these loops, side by side and in this order, or none."""
    is_ordered = set(loops).isdisjoint(view.reductions) or (set(loops) <= set(view.reductions) and is_reorderable(view))
    if not is_ordered or not (window_loops(view) | counted_loops(view)).isdisjoint(loops):
        return False
    for operand, dims in zip(view.operands, map(plain_dims, view.maps), strict=True):
        found = [dim for dim, loop in enumerate(dims) if loop in loops]
        is_sliced = ir.definer(ir.through(operand, *RESHAPES), "tensor.extract_slice") is not None
        if found and (is_sliced or dims[found[0] : found[-1] + 1] != tuple(loops)):
            return False
    return True


def merge(view: Structured, runs: Sequence[Sequence[int]]) -> Operation | None:
    """Make one loop of each run, if they can be, and return the new op."""
    if not runs or not all(can_merge(view, run) for run in runs):
        return None
    b, gone = Build.before(view.op), {loop for run in runs for loop in run[1:]}
    kept = [loop for loop in view.loops if loop not in gone]
    old_loops = [AffineDimExpr(kept.index(loop)) if loop in kept else AffineConstantExpr(0) for loop in view.loops]
    operands, maps, reassociations = [], [], []
    for operand, old, map in zip(
        view.operands, view.maps, renumbered_maps(view.maps, old_loops, len(kept)), strict=True
    ):
        dims = [dim for dim, loop in enumerate(plain_dims(old)) if loop not in gone]
        reassociations.append(unit_groups(dims, len(old.results)))
        operands.append(collapse(b, operand, reassociations[-1]))
        maps.append(AffineMap(len(kept), 0, tuple(map.results[dim] for dim in dims)))
    count, reductions = len(view.inputs), [kept.index(loop) for loop in view.reductions if loop in kept]
    made = generic_like(b, view, operands[:count], operands[count:], maps, reductions)
    renumber_indices(made, old_loops)
    results = zip(made.results, reassociations[count:], view.outputs, strict=True)
    _replace(view, [expand(b, result, groups, b.sizes(output)) for result, groups, output in results], made)
    return made


def _replace(view: Structured, results: Sequence[SSAValue], made: Operation) -> None:
    """The reshapes on both sides of the new node join their neighbours at once."""
    users = [user for result in view.op.results for user in ir.users(result)]
    supersede(view.op, results)
    for op in (*map(ir.definer, made.operands), *users):
        if op and not is_erased(op) and ir.is_a(op, *RESHAPES):
            compose_reshapes(op)
