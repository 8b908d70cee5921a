"""Spells a pack or an unpack out as simpler ops.

pack(A)      =>    transpose(expand_shape(pad(A)))
unpack(A)    =>    copy(collapse_shape(transpose(A))[0:M, 0:N])
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.views import Layout
from gemmc.passes.analysis.index import product_of
from gemmc.passes.build import Build
from gemmc.passes.reshaping import collapse, consecutive, expand
from gemmc.passes.rewriting import replace
from gemmc.passes.transform_dialect.state import STEPS, Results, State, columns
from gemmc.passes.transforms.layout.pad import pad_to


def lower_pack(op: Operation) -> list[Operation | None]:
    """Returns the pad, the expand_shape if there are tiles, and the transpose."""
    _require(op, "linalg.pack")
    layout, b = Layout.of(op), Build.before(op)
    sizes, order = b.sizes(layout.packed), layout.split_order
    wanted = {dim: product_of(sizes[part] for part in layout.strips[dim]) for dim in layout.dims if layout.padding}
    padded = pad_to(b, layout.plain, wanted, layout.padding or 0, always=True)
    pad = ir.definer(padded)
    assert pad is not None
    del pad.properties["nofold"]
    split = expand(b, padded, consecutive(map(len, layout.strips)), [sizes[dim] for dim in order])
    transpose = _transposed(b, split, layout.packed, [order.index(dim) for dim in range(len(order))])
    replace(op, [b.cast(transpose.results[0], op.results[0].type)])
    return [pad, ir.definer(split, "tensor.expand_shape"), transpose]


def lower_unpack(op: Operation) -> list[Operation | None]:
    """Returns the empty tensor, the transpose, the collapse_shape if there are tiles, and the slice."""
    _require(op, "linalg.unpack")
    layout, b = Layout.of(op), Build.before(op)
    sizes = b.sizes(layout.packed)
    room = b.empty([sizes[dim] for dim in layout.split_order], layout.packed)
    transpose = _transposed(b, layout.packed, room, layout.split_order)
    padded = collapse(b, transpose.results[0], consecutive(map(len, layout.strips)))
    part = b.slice(padded, [0] * len(layout.order), b.sizes(layout.plain))
    replace(op, b.linalg("linalg.copy", [part], [layout.plain]).results)
    return [ir.definer(room), transpose, ir.definer(padded, "tensor.collapse_shape"), ir.definer(part)]


def _require(op: Operation, name: str) -> None:
    if op.name != name:
        raise ir.error(op, f"this step applies to {name}, not to {op.name}")


def _transposed(b: Build, source: SSAValue, output: SSAValue, order: Sequence[int]) -> Operation:
    """The output is cast, as a transpose needs each size to be static in both operands or in neither."""
    output = b.cast(output, ir.tensor_type([ir.shape(source)[dim] for dim in order], output))
    return b.linalg("linalg.transpose", [source], [output], permutation=order)


@STEPS.on("structured.lower_pack", consumes=True)
def _lower_pack_step(state: State, step: Operation) -> Results:
    return columns(map(lower_pack, state.targets(step)), 3)


@STEPS.on("structured.lower_unpack", consumes=True)
def _lower_unpack_step(state: State, step: Operation) -> Results:
    return columns(map(lower_unpack, state.targets(step)), 4)
