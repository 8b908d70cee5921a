"""Saves the copy that returns a reshaped buffer.

T = alloc; compute(T); R = alloc; copy(reshape(T), R)    =>    R = alloc; compute(reshape back(R))
"""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.passes.analysis.effects import aliases
from gemmc.passes.analysis.index import Index, Size
from gemmc.passes.build import Build
from gemmc.passes.rewriting import erase, is_available, replace


def compute_in_place(copy: Operation) -> bool:
    """Says whether the copy could go."""
    source, target = copy.operands
    reshape, second = (
        ir.definer(source, "memref.expand_shape", "memref.collapse_shape"),
        ir.definer(target, "memref.alloc"),
    )
    first = reshape and ir.definer(reshape.operands[0], "memref.alloc")
    if not (reshape and first and second and first.parent is second.parent is copy.parent):
        return False
    buffer, sizes = first.results[0], Index.sizes(target)
    frees = [op for op in ir.users(buffer) if op.name == "memref.dealloc"]
    users = {op for view in aliases(buffer) for op in ir.users(view)} - {copy, *frees}
    leaves = (leaf.array if isinstance(leaf, Size) else leaf for size in sizes for leaf in size.leaves())
    if not all(_comes_before(op, copy) for op in users) or not all(is_available(leaf, first) for leaf in leaves):
        return False
    if any(op is not copy and op.name != "func.return" for op in ir.users(target)):
        return False
    b, groups = Build.before(first), reshape.properties["reassociation"]
    dynamic = [b.ssa(size) for size, known in zip(sizes, ir.shape(target), strict=True) if known == ir.DYNAMIC]
    result = b.value("memref.alloc", target.type, dynamic, ())
    if reshape.name == "memref.expand_shape":
        view = b.value("memref.collapse_shape", buffer.type, result, reassociation=groups)
    else:
        view = b.value(
            "memref.expand_shape",
            buffer.type,
            result,
            first.operands,
            reassociation=groups,
            static_output_shape=ir.shape(buffer),
        )
    for op in (copy, *frees):
        erase(op)
    replace(second, [result])
    replace(first, [view])
    return True


def _comes_before(op: Operation, other: Operation) -> bool:
    return any(each.parent is other.parent and each.is_before_in_block(other) for each in (op, *ir.ancestors(op)))
