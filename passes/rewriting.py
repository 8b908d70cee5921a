"""Edits that several transforms make. An op that stays keeps its identity, so handles to it stay valid."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from xdsl.dialects.builtin import FloatAttr, i1
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue
from xdsl.rewriter import Rewriter

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import Builder
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.verifier import verify
from gemmc.errors import Error
from gemmc.passes.analysis.effects import only_reads

Mapping = dict[SSAValue, SSAValue]


def erase(op: Operation) -> None:
    assert op.parent is not None
    op.parent.erase_op(op)


def replace(op: Operation, values: Sequence[SSAValue]) -> None:
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    erase(op)


def move(op: Operation, to: Builder) -> None:
    assert op.parent is not None
    if op is not to.anchor:
        to.insert(op.parent.detach_op(op))


def restore(op: Operation, backup: Operation) -> None:
    """Give a function or a module the contents of an earlier clone of it."""
    for held, saved_values in ((op.properties, backup.properties), (op.attributes, backup.attributes)):
        held.clear()
        held.update(saved_values)
    for region, saved in zip(op.regions, backup.regions, strict=True):
        for block in list(region.blocks):
            region.detach_block(block)
        saved.move_blocks(region)


def is_available(value: SSAValue, op: Operation) -> bool:
    """Whether the value is defined in front of the op."""
    block = value.owner if isinstance(value.owner, Block) else value.owner.parent
    user = block.find_ancestor_op_in_block(op) if block else None
    return user is not None and (isinstance(value.owner, Block) or value.owner.is_before_in_block(user))


def ops_behind(values: Iterable[SSAValue], scope: Operation) -> list[Operation]:
    """The ops in `scope` that the values are computed from, in textual order."""
    found, pending = set[Operation](), list(values)
    while pending:
        if (op := ir.definer(pending.pop())) and op not in found and op is not scope and scope.is_ancestor(op):
            found.add(op)
            pending += free_values(op)
    return [op for op in ir.walk(scope) if op in found]


def recompute(b: Builder, value: SSAValue, known: Mapping, scope: Operation) -> SSAValue:
    """A value of `scope`, computed anew with the values in `known` in place of those that it is computed from."""
    if value not in known and (op := ir.definer(value)) and ir.defined_in(value, scope):
        for operand in free_values(op):
            recompute(b, operand, known, scope)
        b.insert(op.clone(known))
    return known.get(value, value)


def is_erased(op: Operation) -> bool:
    return op.parent is None and op.name != "builtin.module"


def is_dead(op: Operation) -> bool:
    return bool(op.results) and all(result.first_use is None for result in op.results) and only_reads(op)


def erase_if_dead(op: Operation) -> None:
    """Erase an unused op, and then whatever only it used."""
    pending = [op]
    while pending:
        if not is_erased(op := pending.pop()) and is_dead(op):
            pending += filter(None, map(ir.definer, op.operands))
            erase(op)


def retype(value: SSAValue, type: Attribute) -> SSAValue:
    """The value's successor, which has its uses."""
    return value if value.type == type else Rewriter.replace_value_with_new_type(value, type)


def wrap(value: SSAValue, make: Callable[[SSAValue], SSAValue]) -> None:
    """Give the present uses of a value to what `make` computes from it."""
    uses = list(value.uses)
    wrapped = make(value)
    for use in uses:
        use.operation.operands[use.index] = wrapped


def copy_body(
    b: Builder, block: Block, arguments: Iterable[SSAValue], mapping: Mapping | None = None
) -> list[SSAValue]:
    """Clone a block's ops with these values for its arguments, and return what it yields."""
    mapping = {**(mapping or {}), **dict(zip(block.args, arguments, strict=False))}
    *ops, last = block.ops
    for op in ops:
        b.insert(op.clone(mapping))
    return [mapping.get(value, value) for value in last.operands]


def move_body(b: Builder, block: Block, arguments: Sequence[SSAValue] = ()) -> Sequence[SSAValue]:
    """As `copy_body`, but the ops keep their identity."""
    for old, new in zip(block.args, arguments, strict=False):
        old.replace_all_uses_with(new)
    *ops, last = block.ops
    for op in ops:
        move(op, b)
    return list(last.operands)


def inline(op: Operation, block: Block, arguments: Sequence[SSAValue] = ()) -> Operation:
    """Move the ops of one of its blocks in front of `op`, and return the terminator that stays behind."""
    for argument, value in zip(block.args, arguments, strict=True):
        argument.replace_all_uses_with(value)
    *ops, last = block.ops
    for nested in ops:
        move(nested, Builder.before(op))
    return last


def carry(loop: Operation, init: SSAValue) -> tuple[SSAValue, SSAValue]:
    """Make a scf.for carry one more value, unchanged. Returns it as the body and as later ops see it."""
    body, last = ir.body(loop), ir.terminator(loop)
    inside = body.insert_arg(init.type, len(body.args))
    loop.set_operands([*loop.operands, init])
    last.set_operands([*last.operands, inside])
    loop.set_results([*loop.results, OpResult(init.type, loop, len(loop.results))])
    return inside, loop.results[-1]


def drop_result(op: Operation, number: int) -> None:
    """Remove an unused result. The others keep their identity."""
    op.set_results([*op.results[:number], *op.results[number + 1 :]])
    for at, result in enumerate(op.results):
        result.index = at


def drop_operand(op: Operation, number: int) -> None:
    op.set_operands([*op.operands[:number], *op.operands[number + 1 :]])


def drop_carried(loop: Operation, number: int, inside: SSAValue, after: SSAValue) -> None:
    """Stop a scf.for from carrying a value; these take its place in the body and after it."""
    body = ir.body(loop)
    drop_operand(ir.terminator(loop), number)
    drop_operand(loop, 3 + number)
    body.args[1 + number].replace_all_uses_with(inside)
    body.erase_arg(body.args[1 + number])
    loop.results[number].replace_all_uses_with(after)
    drop_result(loop, number)


def split_loop(loop: Operation, middle: SSAValue) -> Operation:
    """End a scf.for at `middle`, and return a copy that goes on from there."""
    rest = Builder.after(loop).insert(loop.clone())
    for early, late in zip(loop.results, rest.results, strict=True):
        early.replace_all_uses_with(late)
    rest.set_operands([middle, *loop.operands[1:3], *loop.results])
    loop.operands[1] = middle
    return rest


def mend_step(loop: Operation) -> bool:
    """A step that has become a constant below 1 is invalid IR. The error that the loop would give takes its place."""
    if loop.name == "scf.for":
        positions = range(2, 3)
    else:
        lowers, uppers, steps, _ = map(len, ir.segments(loop))
        positions = range(lowers + uppers, lowers + uppers + steps)
    wrong = [at for at in positions if (step := ir.constant_int(loop.operands[at])) is not None and step < 1]
    b = Builder.before(loop)
    for at in wrong:
        b.op("cf.assert", b.constant(0, i1), msg=f"{loop.name} needs a positive step")
        loop.operands[at] = b.constant(1, loop.operands[at].type)
    return bool(wrong)


def free_values(op: Operation) -> list[SSAValue]:
    """What the op and the ops in it use from outside."""
    if not op.regions:
        return list(op.operands)
    return [value for nested in ir.walk(op) for value in nested.operands if not ir.defined_in(value, op)]


def scopes(root: Operation) -> Iterator[Block]:
    """The outermost blocks, each with the open ops in it, that together hold all the code under `root`."""
    for op in ir.walk(root):
        closed = not ir.is_a(op, Trait.OPEN, Trait.STRUCTURED, Trait.HOLDS_NO_CODE, "transform")
        if op.regions and (closed or (op is root and ir.is_a(op, Trait.OPEN))):
            yield from (block for region in op.regions for block in region.blocks)


def signature(op: Operation) -> Hashable:
    """Equal for ops that compute the same from the same. Floats compare as text, which tells 0.0 from -0.0."""
    named = {**op.properties, **op.attributes}
    exact = frozenset((name, str(held) if isinstance(held, FloatAttr) else held) for name, held in named.items())
    return op.name, tuple(op.operands), tuple(op.result_types), exact


def is_valid(op: Operation, operands: Sequence[SSAValue], results: Sequence[Attribute] | None = None) -> bool:
    """Whether the op would verify with these operands and result types."""
    trial = op.clone()
    trial.set_operands(operands)
    for result, type in zip(trial.results, results or (), strict=False):
        retype(result, type)
    try:
        verify(trial, free_values(trial))
    except Error:
        return False
    finally:
        trial.erase()
    return True
