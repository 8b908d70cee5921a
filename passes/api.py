"""Every transform as a function on xDSL ops. A refusal raises gemmc.Error and leaves the IR as it was."""

from gemmc.passes.canonicalize import canonicalize
from gemmc.passes.canonicalize.cse import cse
from gemmc.passes.graph.fuse_elementwise import fuse_elementwise_ops
from gemmc.passes.graph.inline import inline_calls, symbol_dce
from gemmc.passes.graph.unit_dims import fold_unit_extent_dims
from gemmc.passes.lowering.bufferize import bufferize
from gemmc.passes.lowering.bufferize.destinations import (
    eliminate_empty_tensors,
    reuse_outputs,
    rewrite_in_destination_passing_style,
)
from gemmc.passes.lowering.bufferize.to_allocation import bufferize_to_allocation, promote_tensor
from gemmc.passes.lowering.to_loops import convert_to_loops
from gemmc.passes.patterns import apply_patterns
from gemmc.passes.transform_dialect import apply_schedule
from gemmc.passes.transforms.continuous import continuous_tile, continuous_tile_sizes
from gemmc.passes.transforms.decompose import decompose
from gemmc.passes.transforms.fuse import fuse_into, tile_and_fuse
from gemmc.passes.transforms.generalize import generalize
from gemmc.passes.transforms.interchange import interchange
from gemmc.passes.transforms.layout.flatten import flatten_elementwise
from gemmc.passes.transforms.layout.hoist_pad import hoist_pad
from gemmc.passes.transforms.layout.img2col import img2col
from gemmc.passes.transforms.layout.lower_pack import lower_pack, lower_unpack
from gemmc.passes.transforms.layout.pack import pack
from gemmc.passes.transforms.layout.pack_matmul import pack_greedily
from gemmc.passes.transforms.layout.pack_operand import pack_operand
from gemmc.passes.transforms.layout.pack_transpose import pack_transpose
from gemmc.passes.transforms.layout.pad import pad
from gemmc.passes.transforms.layout.promote import promote
from gemmc.passes.transforms.loops.affine import tile_affine_loops
from gemmc.passes.transforms.loops.coalesce import coalesce
from gemmc.passes.transforms.loops.forall import forall_to_for, forall_to_parallel
from gemmc.passes.transforms.loops.fuse_sibling import fuse_sibling
from gemmc.passes.transforms.loops.hoist import hoist_subsets
from gemmc.passes.transforms.loops.licm import licm
from gemmc.passes.transforms.loops.multibuffer import multibuffer
from gemmc.passes.transforms.loops.outline import outline
from gemmc.passes.transforms.loops.peel import peel
from gemmc.passes.transforms.loops.pipeline import pipeline
from gemmc.passes.transforms.loops.unroll import unroll
from gemmc.passes.transforms.multitile import multitile_sizes
from gemmc.passes.transforms.softmax import decompose_softmax
from gemmc.passes.transforms.specialize import specialize
from gemmc.passes.transforms.split import split
from gemmc.passes.transforms.split_reduction import split_reduction
from gemmc.passes.transforms.tile import contractions, scalarize, tile_using_for, tile_using_forall
from gemmc.passes.transforms.tile_reduction import tile_reduction_using_for, tile_reduction_using_forall
from gemmc.passes.transforms.vectorize import vectorize, vectorize_all

__all__ = [
    "apply_patterns",
    "apply_schedule",
    "bufferize",
    "bufferize_to_allocation",
    "canonicalize",
    "coalesce",
    "continuous_tile",
    "continuous_tile_sizes",
    "contractions",
    "convert_to_loops",
    "cse",
    "decompose",
    "decompose_softmax",
    "eliminate_empty_tensors",
    "flatten_elementwise",
    "fold_unit_extent_dims",
    "forall_to_for",
    "forall_to_parallel",
    "fuse_elementwise_ops",
    "fuse_into",
    "fuse_sibling",
    "generalize",
    "hoist_pad",
    "hoist_subsets",
    "img2col",
    "inline_calls",
    "interchange",
    "licm",
    "lower_pack",
    "lower_unpack",
    "multibuffer",
    "multitile_sizes",
    "outline",
    "pack",
    "pack_greedily",
    "pack_operand",
    "pack_transpose",
    "pad",
    "peel",
    "pipeline",
    "promote",
    "promote_tensor",
    "reuse_outputs",
    "rewrite_in_destination_passing_style",
    "scalarize",
    "specialize",
    "split",
    "split_reduction",
    "symbol_dce",
    "tile_affine_loops",
    "tile_and_fuse",
    "tile_reduction_using_for",
    "tile_reduction_using_forall",
    "tile_using_for",
    "tile_using_forall",
    "unroll",
    "vectorize",
    "vectorize_all",
]
