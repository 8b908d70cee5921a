"""Adds a long floating-point sum in blocks, so that no term is rounded against a total that dwarfs it.

for k in range(K):                 for block in range(0, K, 1024):
    s += a[k]               =>         part = 0
                                       for k in range(block, min(block + 1024, K)):
                                           part += a[k]
                                       s += part
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from math import prod

from xdsl.ir import Operation, SSAValue, Use

from gemmc.dialects.core import ir
from gemmc.dialects.core.views import Loop
from gemmc.passes.analysis.bounds import Range, at_most, highest
from gemmc.passes.analysis.effects import accesses, may_change
from gemmc.passes.analysis.index import Index, Size
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import erase, move, wrap
from gemmc.passes.transforms.cut import require_positive
from gemmc.passes.transforms.loops.licm import require_loop


def block_sum(loop: Operation, size: int) -> None:
    """Add each sum that the loop carries in blocks of at most `size` iterations, counting those of inner loops.

    The loop stays, and runs over one block. If its length has no bound, a copy takes the sums that fit one block, which
    so pay nothing.
    """
    require_loop(loop, "scf.for")
    require_positive(loop, "block size", size)
    (counter,) = Range.all(loop)
    if counter.variable.type != ir.INDEX:
        raise ir.error(loop, f"cannot block a loop that counts in {counter.variable.type}; count in index")
    inner = _inner_trips(loop, size)
    bounds = [highest(trips) for trips in (counter.trips, *inner)]
    if not _carried_sums(loop) or (None not in bounds and prod(filter(None, bounds)) <= size):
        return

    b, length = Build.before(loop), Index(size)
    for trips in inner:
        length = length // b.maximum(1, trips)
    if None in bounds and not at_most(length * counter.step + 1, counter.span):
        _copy_unless(b.compare("sgt", b.ssa(counter.span), b.ssa(length * counter.step)), loop)
        b = Build.before(loop)
    stride = b.index(Index.leaf(b.maximum(1, length)) * counter.step)
    blocks, inside = b.loop(counter.lower, counter.upper, stride, Loop.of(loop).inits)
    for old, new in zip(loop.results, blocks.op.results, strict=True):
        old.replace_all_uses_with(new)
    (start,) = blocks.variables
    end = inside.ssa(inside.minimum(Index.leaf(start) + stride, counter.upper))
    move(loop, inside)
    loop.set_operands([start, end, loop.operands[2], *blocks.carried])
    ir.terminator(blocks.op).set_operands(loop.results)
    sum_from_zero(loop)
    for nested in _nested(loop):
        block_sum(nested, size)


def sum_from_zero(loop: Operation) -> None:
    """Make the whole loop one block: each sum that it carries starts from zero, and its initial value is added last."""
    require_loop(loop, "scf.for")
    view = Loop.of(loop)
    for number in _carried_sums(loop):
        start = view.inits[number]
        if not _is_zero(start):
            loop.operands[view.init_position(number)] = _zero_like(Build.before(loop), start)
            wrap(loop.results[number], partial(_add_after, loop, start))


def _add_after(loop: Operation, start: SSAValue, block: SSAValue) -> SSAValue:
    """`start + block`. If a branch chooses the start, each arm adds its own, so that one which gives zero adds none."""
    total = Build.after(loop).arith("arith.addf", start, block)
    _sink(start, loop)
    branch = ir.definer(start, "scf.if")
    if not (branch and branch.parent is loop.parent and loop.is_before_in_block(branch) and start.has_one_use()):
        return total
    erase(ir.users(start)[0])
    number = branch.results.index(start)
    for end in (ir.terminator(branch, region) for region in range(2)):
        chosen = end.operands[number]
        end.operands[number] = block if _is_zero(chosen) else Build.before(end).arith("arith.addf", chosen, block)
    return start


def _copy_unless(condition: SSAValue, loop: Operation) -> None:
    """Run the loop only if the condition holds, and otherwise a copy of it."""
    branch = Build.before(loop).branch(condition, lambda _: loop.results, lambda b: b.insert(loop.clone()).results)
    end = ir.terminator(branch)
    for old, new in zip(loop.results, branch.results, strict=True):
        old.replace_uses_with_if(new, lambda use: use.operation is not end)
    move(loop, Build.before(end))


def _sink(value: SSAValue, loop: Operation) -> None:
    """Compute a value after the loop, if only later ops need it, so that it holds no register meanwhile."""
    op, block = ir.definer(value), loop.parent
    if op is None or block is None or op.parent is not block or not op.is_before_in_block(loop):
        return
    users = (block.find_ancestor_op_in_block(user) for result in op.results for user in ir.users(result))
    if not all(user and loop.is_before_in_block(user) for user in users):
        return
    passed = [other for other in block.ops if op.is_before_in_block(other) and not loop.is_before_in_block(other)]
    for memref, writes in accesses(op):
        if writes or memref is None or any(may_change(other, memref) for other in passed):
            return
    move(op, Build.after(loop))
    for operand in op.operands:
        if ir.is_vector(operand) or ir.is_tensor(operand):
            _sink(operand, loop)


def _carried_sums(loop: Operation) -> list[int]:
    """The positions of the carried floats that the loop does nothing with but add to."""
    floats = (result.index for result in loop.results if ir.is_float(result) and not ir.is_tensor(result))
    return [number for number in floats if _is_sum(loop, number)]


def _is_sum(loop: Operation, number: int) -> bool:
    value, last = Loop.of(loop).carried[number], ir.terminator(loop)
    while (use := value.get_unique_use()) and use.operation.parent is last.parent:
        if use.operation is last:
            return use.index == number
        if (updated := _added_to(use)) is None:
            break
        value = updated
    return False


def _added_to(use: Use[SSAValue]) -> SSAValue | None:
    """The result that is the used value plus other terms, perhaps in another shape."""
    op = use.operation
    match op.name:
        case "arith.addf" | "vector.shape_cast":
            adds = True
        case "vector.extract":
            adds = not ir.rank(op.operands[0])
        case "vector.broadcast":
            adds = prod(ir.shape(op.results[0])) == prod(ir.shape(op.operands[0]))
        case "vector.fma":
            adds = use.index == 2
        case "vector.contract" | "vector.multi_reduction":
            adds = use.index == len(op.operands) - 1 and ir.word(op, "kind", "add") == "add"
        case "scf.for":
            number = use.index - Loop.of(op).init_position(0)
            return op.results[number] if _is_sum(op, number) else None
        case _:
            adds = False
    return op.results[0] if adds else None


def _inner_trips(loop: Operation, most: int) -> list[Index]:
    """How often each loop of the nest inside `loop` runs. A count that varies without a bound exceeds `most`."""
    counts = []
    inner = loop
    while nested := _nested(inner):
        inner = nested[0]
        (counter,) = Range.all(inner)
        sources = (leaf.array if isinstance(leaf, Size) else leaf for leaf in counter.trips.leaves())
        varies = any(ir.defined_in(source, loop) for source in sources)
        counts.append(Index(highest(counter.trips) or most + 1) if varies else counter.trips)
    return counts


def _nested(loop: Operation) -> list[Operation]:
    return [op for op in ir.body(loop).ops if op.name == "scf.for" and op.operands[0].type == ir.INDEX]


def _is_zero(value: SSAValue) -> bool:
    return ir.constant(ir.through(value, "vector.broadcast")) == 0


def _zero_like(b: Build, value: SSAValue) -> SSAValue:
    """Positive zero, which takes no register to keep, unlike the neutral -0.0."""
    zero = b.constant(0, ir.element(value))
    return b.reshape("broadcast", zero, ir.shape(value)) if ir.is_vector(value) else zero


@dataclass(frozen=True)
class BlockSumPass(Pass):
    """As a schedule step on a loop: add each float sum that it carries in blocks of that many iterations."""

    name = "gemmc-block-sum"
    size: int

    def run(self, root: Operation) -> None:
        block_sum(root, self.size)


@dataclass(frozen=True)
class SumFromZeroPass(Pass):
    """As a schedule step on a loop: start each float sum that it carries from zero, and add its initial value last."""

    name = "gemmc-sum-from-zero"

    def run(self, root: Operation) -> None:
        sum_from_zero(root)
