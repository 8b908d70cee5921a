"""Lays out the tensors between convolutions with their channels last, which is what registers run along.

    Y[f, h, w] += X[c, h + r, w + s] * W[f, c, r, s]    =>    Y[h, w, f] += X[c, h + r, w + s] * W[f, c, r, s]

Each op gives its result in the layout that suits it, and its readers absorb the transpose.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, plain_dims, projected_dims
from gemmc.passes.analysis.bounds import at_most
from gemmc.passes.analysis.factors import factors_of
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.graph.bind import fixed_values
from gemmc.passes.graph.generics import (
    Input,
    graphs,
    has_free_output,
    inputs_of,
    is_copy,
    is_node,
    node_of,
    nodes,
    set_inputs,
    window_loops,
    with_output,
)
from gemmc.passes.graph.groups import output_loops
from gemmc.passes.graph.reshapes import along_dims
from gemmc.passes.graph.simplify import absorb_inputs, clean, fold_copies, fuse, sink_copy
from gemmc.passes.rewriting import is_erased
from gemmc.passes.transforms.generalize import generalize

_FEWEST_CHANNELS = 8


def choose_layouts(function: Operation) -> None:
    if not has_windows(function):
        return
    fixed = fixed_values(function)
    for op in list(ir.body(function).ops):
        if is_erased(op):
            continue
        if op.name == "tensor.pad":
            sink_copy(op)
        elif is_node(op):
            while absorb_inputs(Structured.of(op)):
                pass
            _lay_out(Structured.of(op), fixed)
    fold_copies(function)
    for op in list(ir.body(function).ops):
        if op.name == "linalg.transpose" and op.results:
            generalize(op)
    fuse(function)
    clean(function)


def has_windows(function: Operation) -> bool:
    return any(window_loops(view) for view in nodes(function))


def _lay_out(view: Structured, fixed: set[SSAValue]) -> None:
    if not has_free_output(view) or is_copy(view):
        return
    order = list(output_loops(view))
    if (channel := _channel(view, fixed)) is not None:
        if factors_of(view) is None or all(channel in factor.loops for factor in factors_of(view) or ()):
            _read_along(view, channel)
        order.sort(key=lambda loop: loop == channel)
    elif not view.reductions:
        whole = (projected_dims(each.map) or () for each in inputs_of(view) if _is_computed(each.value))
        order = next((list(loops) for loops in whole if len(loops) == len(order)), order)
    if order != list(output_loops(view)):
        with_output(Structured.of(view.op), order)


def _is_computed(value: SSAValue) -> bool:
    return node_of(value) is not None


def _channel(view: Structured, fixed: set[SSAValue]) -> int | None:
    """The loop of a convolution's features, or of the channels that a window keeps apart."""
    loops, factors = [loop for loop in view.parallels if loop not in window_loops(view)], factors_of(view)
    if factors:
        windows = [factor for factor in factors if any(projected_dims(view.maps[at]) is None for at in factor.inputs)]
        weights = [factor for factor in factors if view.inputs[factor.inputs[0]] in fixed and factor not in windows]
        filters = weights or [factor for factor in factors if windows and factor not in windows]
        if len(filters) != 1:
            return None
        loops = [loop for loop in loops if loop in filters[0].loops]
        other = factors[1 - factors.index(filters[0])]
        loops = [loop for loop in loops if loop not in other.loops and _is_long(view, loop)] or loops
    elif not (view.reductions and window_loops(view)):
        return None
    return next((loop for loop in reversed(loops) if _is_long(view, loop)), None)


def _is_long(view: Structured, loop: int) -> bool:
    return not at_most(extent(view, loop), _FEWEST_CHANNELS - 1)


def _read_along(view: Structured, channel: int) -> None:
    """Transpose each input that the body reads, and in which the channels are not adjacent."""
    inputs = inputs_of(view)
    for number, (value, map) in enumerate(inputs):
        loops = plain_dims(map)
        if channel in loops[:-1] and view.reads(number):
            dims = sorted(range(len(loops)), key=lambda dim: loops[dim] == channel)
            inputs[number] = Input(
                _transposed(value, dims, view.op), AffineMap(map.num_dims, 0, tuple(map.results[dim] for dim in dims))
            )
    set_inputs(view.op, inputs)


def _transposed(value: SSAValue, dims: Sequence[int], user: Operation) -> SSAValue:
    """As a linalg.transpose, which its reader does not absorb again."""
    b, pad = Build.before(user), ir.definer(value, "tensor.pad")
    if pad and not ir.defined_in(ir.terminator(pad).operands[0], pad):
        return along_dims(b, pad, [_transposed(pad.operands[0], dims, user)], dims) or value
    room = b.empty([Index.size(value, dim) for dim in dims], value)
    return b.linalg("linalg.transpose", [value], [room], permutation=dims).results[0]


@dataclass(frozen=True)
class ChooseLayoutsPass(Pass):
    """Put the channels last in the tensors that convolutions and poolings pass on."""

    name = "gemmc-choose-layouts"

    def run(self, root: Operation) -> None:
        for function in graphs(root):
            choose_layouts(function)
