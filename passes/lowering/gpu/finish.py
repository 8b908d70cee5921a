"""What ends the lowering of kernels, whatever steps they have had."""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.passes.canonicalize import canonicalize
from gemmc.passes.canonicalize.cse import cse
from gemmc.passes.lowering.gpu.barriers import is_shared_out
from gemmc.passes.lowering.gpu.buffers import lower_swizzles, place_buffers
from gemmc.passes.lowering.gpu.kernel import INDEPENDENT, ONCE
from gemmc.passes.lowering.gpu.map_blocks import block_loops, map_to_blocks
from gemmc.passes.lowering.gpu.map_threads import map_to_threads
from gemmc.passes.lowering.gpu.place import allocate_on_device, enter_device
from gemmc.passes.lowering.gpu.resident import TURNS
from gemmc.passes.lowering.gpu.ring import CURSOR, EMPTY, RING
from gemmc.passes.lowering.to_loops import convert_linalg_to_loops
from gemmc.passes.transforms.loops.forall import forall_to_for
from gemmc.target import Gpu


def finish_kernels(root: Operation, gpu: Gpu) -> None:
    """Map what is not mapped yet, make loops of the structured ops that are left, and give the buffers their memory."""
    for loop in block_loops(root):
        map_to_blocks(loop)
    for launch in (launches := ir.walk(root, "gpu.launch")):
        enter_device(launch)
        if any(map(is_shared_out, ir.walk(launch))):
            map_to_threads(launch, is_last=True)
        for loop in ir.walk(launch, "scf.forall"):
            forall_to_for(loop)
    convert_linalg_to_loops(root)
    for launch in launches:
        lower_swizzles(launch)
        place_buffers(launch, gpu.shared_bytes)
        for op in ir.walk(launch)[1:]:
            for mark in (ONCE, INDEPENDENT, RING, TURNS, EMPTY, CURSOR):
                op.attributes.pop(mark, None)
    canonicalize(root)
    cse(root)
    allocate_on_device(root)
