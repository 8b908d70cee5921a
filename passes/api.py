"""Every transform as a function on xDSL ops. A refusal raises gemmc.Error and leaves the IR as it was."""

from gemmc.passes.canonicalize import canonicalize
from gemmc.passes.canonicalize.cse import cse
from gemmc.passes.lowering.bufferize import bufferize
from gemmc.passes.transform_dialect import apply_schedule
from gemmc.passes.transforms.continuous import continuous_tile, continuous_tile_sizes
from gemmc.passes.transforms.fuse import fuse_into, tile_and_fuse
from gemmc.passes.transforms.generalize import generalize
from gemmc.passes.transforms.hoist import hoist_subsets
from gemmc.passes.transforms.interchange import interchange
from gemmc.passes.transforms.licm import licm
from gemmc.passes.transforms.multitile import multitile_sizes
from gemmc.passes.transforms.pack import pack
from gemmc.passes.transforms.pack_operand import pack_operand
from gemmc.passes.transforms.pad import pad
from gemmc.passes.transforms.peel import peel
from gemmc.passes.transforms.promote import promote
from gemmc.passes.transforms.specialize import specialize
from gemmc.passes.transforms.split import split
from gemmc.passes.transforms.split_reduction import split_reduction
from gemmc.passes.transforms.tile import contractions, tile_using_for, tile_using_forall
from gemmc.passes.transforms.tile_reduction import tile_reduction_using_for
from gemmc.passes.transforms.unroll import unroll
from gemmc.passes.transforms.vectorize import vectorize, vectorize_all

__all__ = [
    "apply_schedule",
    "bufferize",
    "canonicalize",
    "continuous_tile",
    "continuous_tile_sizes",
    "contractions",
    "cse",
    "fuse_into",
    "generalize",
    "hoist_subsets",
    "interchange",
    "licm",
    "multitile_sizes",
    "pack",
    "pack_operand",
    "pad",
    "peel",
    "promote",
    "specialize",
    "split",
    "split_reduction",
    "tile_and_fuse",
    "tile_reduction_using_for",
    "tile_using_for",
    "tile_using_forall",
    "unroll",
    "vectorize",
    "vectorize_all",
]
