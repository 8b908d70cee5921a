"""The loops, the indexing maps and the kind of body of linalg's named products, convolutions and poolings.

A row lists the op's loops, then those that index each operand, with `-` for a scalar. Loops d, h and w run over the
output's depth, height and width, and t, r and s over the window's. `H` is the index `h * stride + r * dilation`, and
`D` and `W` are alike.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap
from xdsl.ir.affine import AffineBinaryOpKind as Kind

WINDOW_LOOPS = {"D": "dt", "H": "hr", "W": "ws"}
_PRODUCTS = {
    "matmul": "mnk: mk kn mn",
    "batch_matmul": "bmnk: bmk bkn bmn",
    "batch_reduce_matmul": "bmnk: bmk bkn mn",
    "matvec": "mk: mk k m",
    "vecmat": "nk: k kn n",
    "batch_matvec": "bmk: bmk bk bm",
    "batch_vecmat": "bnk: bk bkn bn",
    "dot": "k: k k -",
    "mmt4d": "MNKmnk: MKmk NKnk MNmn",
    "batch_mmt4d": "bMNKmnk: bMKmk bNKnk bMNmn",
    "conv_1d": "ws: W s w",
    "conv_2d": "hwrs: HW rs hw",
    "conv_3d": "dhwtrs: DHW trs dhw",
    "conv_1d_nwc_wcf": "nwfsc: nWc scf nwf",
    "conv_1d_ncw_fcw": "nfwcs: ncW fcs nfw",
    "conv_2d_nhwc_hwcf": "nhwfrsc: nHWc rscf nhwf",
    "conv_2d_nhwc_fhwc": "nhwfrsc: nHWc frsc nhwf",
    "conv_2d_nchw_fchw": "nfhwcrs: ncHW fcrs nfhw",
    "conv_2d_ngchw_fgchw": "ngfhwcrs: ngcHW fgcrs ngfhw",
    "conv_2d_ngchw_gfchw": "ngfhwcrs: ngcHW gfcrs ngfhw",
    "conv_2d_nhwgc_gfhwc": "nhwgfrsc: nHWgc gfrsc nhwgf",
    "conv_3d_ndhwc_dhwcf": "ndhwftrsc: nDHWc trscf ndhwf",
    "conv_3d_ncdhw_fcdhw": "nfdhwctrs: ncDHW fctrs nfdhw",
    "depthwise_conv_1d_nwc_wc": "nwcs: nWc sc nwc",
    "depthwise_conv_1d_ncw_cw": "nwcs: ncW cs ncw",
    "depthwise_conv_1d_nwc_wcm": "nwcms: nWc scm nwcm",
    "depthwise_conv_2d_nhwc_hwc": "nhwcrs: nHWc rsc nhwc",
    "depthwise_conv_2d_nchw_chw": "nhwcrs: ncHW crs nchw",
    "depthwise_conv_2d_nhwc_hwcm": "nhwcmrs: nHWc rscm nhwcm",
    "depthwise_conv_3d_ndhwc_dhwc": "ndhwtrsc: nDHWc trsc ndhwc",
    "depthwise_conv_3d_ncdhw_cdhw": "ndhwtrsc: ncDHW ctrs ncdhw",
    "depthwise_conv_3d_ndhwc_dhwcm": "ndhwmtrsc: nDHWc trscm ndhwcm",
}
_QUANTIZED = (
    *("conv_2d_nhwc_hwcf", "conv_2d_nhwc_fhwc", "conv_2d_nchw_fchw", "conv_2d_ngchw_gfchw", "conv_2d_nhwgc_gfhwc"),
    *("conv_3d_ndhwc_dhwcf", "depthwise_conv_2d_nhwc_hwc", "depthwise_conv_2d_nhwc_hwcm", "matmul", "batch_matmul"),
)
"""These have a twin that first subtracts a zero point from each factor."""
_POOLINGS = {
    "nwc": ("nwcs: nWc s nwc", "sum max min max_unsigned min_unsigned"),
    "ncw": ("ncws: ncW s ncw", "sum max"),
    "nhwc": ("nhwcrs: nHWc rs nhwc", "sum max min max_unsigned min_unsigned"),
    "nchw": ("nchwrs: ncHW rs nchw", "sum max"),
    "ndhwc": ("ndhwctrs: nDHWc trs ndhwc", "sum max min"),
}
"""The second operand gives only the window's shape."""


class NamedOp(NamedTuple):
    loops: str
    operands: tuple[str, ...]
    body: str
    """One of product, quantized and random, or the function with which a pooling combines."""

    @staticmethod
    def of(row: str, body: str) -> NamedOp:
        loops, operands = row.split(": ")
        return NamedOp(loops, tuple(operand.strip("-") for operand in operands.split()), body)

    @property
    def windows(self) -> list[str]:
        """In the order in which `strides` and `dilations` list them."""
        return [index for index in self.operands[0] if index in WINDOW_LOOPS]


def _table() -> dict[str, NamedOp]:
    table = {name: NamedOp.of(row, "product") for name, row in _PRODUCTS.items()}
    for name in _QUANTIZED:
        loops, (left, right, output), _ = table[name]
        twin = f"{name}_q" if "conv" in name else f"quantized_{name}"
        table[twin] = NamedOp(loops, (left, right, "", "", output), "quantized")
    for layout, (row, functions) in _POOLINGS.items():
        table |= {f"pooling_{layout}_{function}": NamedOp.of(row, function) for function in functions.split()}
    table["fill_rng_2d"] = NamedOp.of("mn: - - - mn", "random")
    return {f"linalg.{name}": row for name, row in table.items()}


NAMED_OPS = _table()
CONTRACTIONS = [name for name, row in NAMED_OPS.items() if row.body == "product" and not row.windows]


@cache
def named_maps(name: str, strides: tuple[int, ...] = (), dilations: tuple[int, ...] = ()) -> tuple[AffineMap, ...]:
    """Strides and dilations are 1 unless they are given."""
    row = NAMED_OPS[name]
    ones = (1,) * len(row.windows)
    indices: dict[str, AffineExpr] = {loop: AffineDimExpr(at) for at, loop in enumerate(row.loops)}
    for window, stride, dilation in zip(row.windows, strides or ones, dilations or ones, strict=True):
        position, offset = tuple(WINDOW_LOOPS[window])
        terms = _scaled(indices[position], stride), _scaled(indices[offset], dilation)
        indices[window] = AffineBinaryOpExpr(Kind.Add, *terms)
    return tuple(AffineMap(len(row.loops), 0, tuple(indices[index] for index in operand)) for operand in row.operands)


def _scaled(loop: AffineExpr, factor: int) -> AffineExpr:
    return loop if factor == 1 else AffineBinaryOpExpr(Kind.Mul, loop, AffineConstantExpr(factor))
