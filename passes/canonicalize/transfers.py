"""Folds of vector ops. They keep values in registers from a write to the next read."""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import array_of
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.views import Transfer
from gemmc.passes.analysis.bounds import at_most
from gemmc.passes.analysis.boxes import reads_back, same_lanes
from gemmc.passes.analysis.index import Index
from gemmc.passes.build import Build
from gemmc.passes.canonicalize.folds import Folds, become
from gemmc.passes.rewriting import move, retype

FOLDS = Folds()


@FOLDS.on(Trait.TRANSFER)
def _in_bounds(op: Operation) -> bool:
    view = Transfer.of(op)
    flags = tuple(
        inside or dim is None or at_most(Index.leaf(view.indices[dim]) + length, Index.size(view.array, dim))
        for inside, dim, length in zip(view.in_bounds, view.dims, ir.shape(view.vector), strict=True)
    )
    op.properties["in_bounds"] = array_of(flags)
    return flags != view.in_bounds


@FOLDS.on("vector.transfer_read")
def _read_after_write(op: Operation) -> bool:
    view = Transfer.of(op)
    write = ir.definer(view.array, "vector.transfer_write")
    return write is not None and reads_back(view, Transfer.of(write)) and become(op, write.operands[0])


@FOLDS.on("vector.transfer_read")
def _read_after_branch(op: Operation) -> bool:
    """A tile's first values go straight to its registers. A load would wait for a masked store to reach the cache.

    if c: T[i] = v                  x = v if c else T[i]
    x = T[i]                =>      T[i] = f(x)
    T[i] = f(x)
    """
    view, branch = Transfer.of(op), op.prev_op
    if branch is None or branch.name != "scf.if" or list(branch.results) != [view.array]:
        return False
    ends = [ir.terminator(branch, region) for region in range(2)]
    write, plain = ir.definer(ends[0].operands[0], "vector.transfer_write"), ends[1].operands[0]
    others = (user for user in ir.users(view.array) if user is not op and user.name != "tensor.dim")
    overwritten = all(user.name == "vector.transfer_write" and same_lanes(view, Transfer.of(user)) for user in others)
    if not (write and write.operands[1] is plain and reads_back(view, Transfer.of(write)) and overwritten):
        return False
    view.array.replace_all_uses_with(plain)
    view.vector.replace_all_uses_with(retype(view.array, view.vector.type))
    move(op, Build.before(ends[1]))
    ends[0].set_operands([write.operands[0]])
    ends[1].set_operands([view.vector])
    return True


@FOLDS.on("vector.transfer_write")
def _redundant_write(op: Operation) -> bool:
    view = Transfer.of(op)
    if (earlier := ir.definer(view.array, "vector.transfer_write")) and same_lanes(view, Transfer.of(earlier)):
        op.operands[1] = earlier.operands[1]
        return True
    read = ir.definer(view.vector, "vector.transfer_read")
    unchanged = read is not None and read.operands[0] is view.array and same_lanes(view, Transfer.of(read))
    return unchanged and bool(op.results) and become(op, view.array)


@FOLDS.on("vector.shape_cast", "vector.broadcast")
def _reshape(op: Operation) -> bool:
    if earlier := ir.definer(op.operands[0], op.name):
        op.set_operands(earlier.operands)
        return True
    return become(op, op.operands[0])
