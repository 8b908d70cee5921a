"""Bufferization: every tensor becomes a memref, updated in place wherever no one still needs the old contents.

    t = C[i : i + 4]                    t = view(C, i, 4)
    u = matmul(a, B, t)         =>      matmul(a, B, t)
    C2 = insert(u, C, i)

Tensor arguments are never written. Tensor results are fresh row-major buffers that the caller frees.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.passes.base import Pass
from gemmc.passes.lowering.bufferize.borrowing import drop_broken_promises
from gemmc.passes.lowering.bufferize.conflicts import insert_copies
from gemmc.passes.lowering.bufferize.convert import convert, convert_signature
from gemmc.passes.lowering.bufferize.lifetimes import free_buffers, hoist_scratch
from gemmc.passes.transforms.basic_ops import decompose


def bufferize(root: Operation) -> None:
    if root.name == "func.func" and (module := root.parent_op()):
        calls = ir.walk(module, "func.call")
        if any(ir.word(call, "callee") == ir.word(root, "sym_name") or root.is_ancestor(call) for call in calls):
            raise ir.error(root, "cannot bufferize a function apart from its callers and callees; bufferize the module")
    constants: dict[Operation, dict[object, str]] = {}
    for function in ir.walk(root, "func.func"):
        if len(function.regions[0].blocks) > 1:  # Only a host's module has such a function.
            blocks = function.regions[0].blocks
            values = [*(v for op in ir.walk(function) for v in op.results), *(v for each in blocks for v in each.args)]
            if any(map(ir.is_tensor, values)):
                raise ir.error(function, "cannot bufferize a function of several blocks; use scf ops to branch")
        elif function.regions[0].first_block:
            drop_broken_promises(function)
            decompose(function)
            owned = convert(function, insert_copies(function), constants)
            hoist_scratch(owned)
            free_buffers(owned)
        convert_signature(function)


@dataclass(frozen=True)
class BufferizePass(Pass):
    """Replace every tensor by a memref, in place wherever that is safe."""

    name = "gemmc-bufferize"

    def run(self, root: Operation) -> None:
        bufferize(root)
