"""Every transform as a function on xDSL ops. A refusal raises gemmc.Error and leaves the IR as it was."""

from gemmc.passes.bufferize import bufferize
from gemmc.passes.canonicalize import canonicalize
from gemmc.passes.continuous import continuous_tile, continuous_tile_sizes
from gemmc.passes.cse import cse
from gemmc.passes.fuse import fuse_into, tile_and_fuse
from gemmc.passes.generalize import generalize
from gemmc.passes.hoist import hoist_subsets
from gemmc.passes.interchange import interchange
from gemmc.passes.licm import licm
from gemmc.passes.multitile import multitile_sizes
from gemmc.passes.pack import pack
from gemmc.passes.pack_operand import pack_operand
from gemmc.passes.pad import pad
from gemmc.passes.peel import peel
from gemmc.passes.promote import promote
from gemmc.passes.specialize import specialize
from gemmc.passes.split import split
from gemmc.passes.split_reduction import split_reduction
from gemmc.passes.tile import contractions, tile_using_for, tile_using_forall
from gemmc.passes.tile_reduction import tile_reduction_using_for
from gemmc.passes.transform import apply_schedule
from gemmc.passes.unroll import unroll
from gemmc.passes.vectorize import vectorize, vectorize_all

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
