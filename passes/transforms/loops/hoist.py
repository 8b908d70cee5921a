"""Keeps an accumulator in registers for the whole of a loop.

    for k in range(K):                     v = C[0:6, 0:64]
        v = C[0:6, 0:64]            =>     for k in range(K):
        C[0:6, 0:64] = f(v, k)                 v = f(v, k)
                                           C[0:6, 0:64] = v

A slice of a tensor that each iteration extracts and puts back leaves the loop in the same way.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.views import Loop, Slice, Transfer
from gemmc.passes.analysis.bounds import Range
from gemmc.passes.analysis.boxes import is_safe, is_whole, reads_back, same_box
from gemmc.passes.analysis.effects import accesses, may_alias
from gemmc.passes.analysis.flow import updates_in_turn
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import carry, drop_carried, move
from gemmc.passes.transform_dialect.state import STEPS, Results, State
from gemmc.passes.transforms.loops.licm import licm

_WRITE_OF = {"vector.transfer_read": "vector.transfer_write", "tensor.extract_slice": "tensor.insert_slice"}


def hoist_subsets(root: Operation) -> None:
    """Hoist from each scf.for under `root`, and from `root` if it is one."""
    for loop in reversed(ir.walk(root, "scf.for")):
        while _hoist_one(loop):
            pass


def _hoist_one(loop: Operation) -> bool:
    view = Loop.of(loop)
    for number, carried in enumerate(view.carried):
        if ir.is_tensor(carried) and updates_in_turn(view, number):
            carried.replace_uses_with_if(view.inits[number], lambda use: use.operation.name == "tensor.dim")
    licm(loop)
    for read in ir.body(loop).ops:
        if read.name in _WRITE_OF and (write := _partner(loop, read)):
            _hoist(loop, read, write)
            return True
    return False


def _partner(loop: Operation, read: Operation) -> Operation | None:
    """The write that puts back what `read` takes, if nothing else in the loop touches that array."""
    array, view = read.operands[0], Loop.of(loop)
    writes = [op for op in ir.users(array) if op.name == _WRITE_OF[read.name] and op.parent is read.parent]
    if len(writes) != 1 or (write := writes[0]).operands[1] is not array or not read.is_before_in_block(write):
        return None
    if any(ir.defined_in(value, loop) for value in (*read.operands[1:], *write.operands[2:])):
        return None
    if ir.is_memref(array):
        others = (access for op in ir.body(loop).ops if op not in (read, write) for access in accesses(op))
        alone = not ir.defined_in(array, loop) and not any(may_alias(access.memref, array) for access in others)
    else:
        yielded = array in view.carried and ir.terminator(loop).operands[view.carried.index(array)]
        alone = yielded is write.results[0] and write.results[0].has_one_use() and len(ir.users(array)) == 2
    if not alone:
        return None
    if read.name == "tensor.extract_slice":
        matches, safe = same_box(Slice.of(read), Slice.of(write)), is_whole(Slice.of(read))
    else:
        matches, safe = reads_back(Transfer.of(read), Transfer.of(write)), is_safe(Transfer.of(read))
    checked = bool(ir.walk(loop, "cf.assert"))
    fits = matches and read.results[0].type == write.operands[0].type
    return write if fits and (safe or (Range.all(loop)[0].always_runs and not checked)) else None


def _hoist(loop: Operation, read: Operation, write: Operation) -> None:
    array, view, part = read.operands[0], Loop.of(loop), read.results[0]
    move(read, Build.before(loop))
    uses = list(part.uses)
    inside, after = carry(loop, part)
    for use in uses:
        use.operation.operands[use.index] = inside
    last = ir.terminator(loop)
    last.operands[len(last.operands) - 1] = write.operands[0]
    move(write, Build.after(loop))
    write.operands[0] = after
    if ir.is_tensor(array):
        number = view.carried.index(array)
        last.operands[number] = array
        drop_carried(loop, number, view.inits[number], write.results[0])


@dataclass(frozen=True)
class HoistPass(Pass):
    """Carry a slice or a vector through a loop that takes it out and puts it back in each iteration."""

    name = "gemmc-loop-invariant-subset-hoisting"

    def run(self, root: Operation) -> None:
        hoist_subsets(root)


@STEPS.on("loop.hoist_loop_invariant_subsets")
def _hoist_subsets_step(state: State, step: Operation) -> None:
    for loop in state.targets(step):
        hoist_subsets(loop)


@STEPS.on("structured.hoist_redundant_vector_transfers", consumes=True)
def _hoist_transfers_step(state: State, step: Operation) -> Results:
    for function in state.targets(step):
        hoist_subsets(function)
    return [state.targets(step)]
