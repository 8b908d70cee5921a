"""Turns a convolution into a matmul, by copying each window of the image into a row of its own.

Y[n, h, w, f] += X[n, h + r, w + s, c] * W[r, s, c, f]    =>    P[n, h, w, r, s, c] = X[n, h + r, w + s, c]
                                                                Y[n, hw, f] += P[n, hw, rsc] * W[rsc, f]
"""

from __future__ import annotations

from xdsl.ir import Block, Operation, OpResult
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, projection
from gemmc.passes.analysis.loops import extent
from gemmc.passes.build import Build
from gemmc.passes.reshaping import collapse, consecutive, expand
from gemmc.passes.rewriting import replace
from gemmc.passes.transform_dialect.state import STEPS, Results, State, columns
from gemmc.passes.transforms.cut import require_tensors
from gemmc.passes.transforms.generalize import generic_like, renumbered_maps

_LAYOUTS = {
    "linalg.conv_2d_nhwc_hwcf": ("n hw rsc", "rsc f", "n hw f"),
    "linalg.conv_2d_nhwc_fhwc": ("n hw rsc", "f rsc", "n hw f"),
    "linalg.conv_2d_nchw_fchw": ("n crs hw", "f crs", "n f hw"),
}
"""The dimensions of the patches, the filter and the output, each as the loops that it joins."""


def img2col(op: Operation) -> tuple[Operation, Operation]:
    """Returns the op that copies the patches, and the one that gives the result."""
    if op.name not in _LAYOUTS:
        raise ir.error(op, f"cannot turn {op.name} into a matmul; this step takes {', '.join(_LAYOUTS)}")
    view, b = Structured.of(op), Build.before(op)
    require_tensors(view, "rewrite")
    patches, filter, output = layouts = [layout.split() for layout in _LAYOUTS[op.name]]
    loops = [view.loop_names.index(name) for name in "".join(patches)]
    old_loops = [AffineDimExpr(loops.index(loop)) if loop in loops else AffineConstantExpr(0) for loop in view.loops]
    maps = [*renumbered_maps(view.maps[:1], old_loops, len(loops)), projection(len(loops), range(len(loops)))]
    body = Block(arg_types=[ir.element(view.inputs[0])] * 2)
    b.inside(body).op("linalg.yield", body.args[0])
    copy = b.generic(view.inputs[:1], [b.empty([extent(view, loop) for loop in loops], view.inputs[0])], maps, body)

    arrays = copy.results[0], *view.operands[1:]
    flat = [collapse(b, array, consecutive(map(len, layout))) for array, layout in zip(arrays, layouts, strict=True)]
    nest = [*output, *(group for group in filter if group not in output)]
    maps = [projection(len(nest), [nest.index(group) for group in layout]) for layout in layouts]
    (product,) = generic_like(b, view, flat[:2], flat[2:], maps, [len(nest) - 1]).results
    result = expand(b, product, consecutive(map(len, output)), b.sizes(view.outputs[0]))
    replace(op, [b.cast(result, view.outputs[0].type)])
    assert isinstance(result, OpResult)
    return copy, result.op


@STEPS.on("structured.convert_conv2d_to_img2col", consumes=True)
def _img2col_step(state: State, step: Operation) -> Results:
    return columns(map(img2col, state.targets(step)), 2)
