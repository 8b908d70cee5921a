"""Gives one tensor a buffer of its own, ahead of bufferization.

C = fill(0, E)    =>    T = alloc(); C = fill(0, to_tensor(T))
"""

from __future__ import annotations

from xdsl.dialects import builtin
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured
from gemmc.errors import Error
from gemmc.passes.analysis.effects import is_pure
from gemmc.passes.analysis.flow import MATERIALIZE, destinations, home, pass_on_zeroing
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.reading import is_read, reads
from gemmc.passes.build import Build
from gemmc.passes.rewriting import copy_body, replace, wrap
from gemmc.passes.transform_dialect.state import STEPS, Results, State, columns
from gemmc.passes.transforms.cut import with_operands

_COPIES = (MATERIALIZE, "memref.copy", "linalg.copy")


def bufferize_to_allocation(
    op: Operation,
    space: Attribute | None = None,
    destination_only: bool = False,
    allocator: str = "memref.alloc",
    copier: str = MATERIALIZE,
    frees: bool = False,
) -> tuple[SSAValue, list[Operation]]:
    """Returns the buffer that holds the op's result, and the new ops."""
    block, b = _check(op, allocator, copier), Build.before(op)
    (result,), old = op.results, set(block.ops)
    type = builtin.MemRefType(ir.element(result), ir.shape(result), memory_space=space or builtin.NoneAttr())
    sizes = [b.ssa(Index.size(result, dim)) for dim, size in enumerate(ir.shape(result)) if size == ir.DYNAMIC]
    buffer = b.value(allocator, type, sizes, ())
    # A tensor that outlives the buffer has to be a copy of it.
    shares = None if (frees or allocator == "memref.alloca") and _leaves_block(result) else UnitAttr()

    def copy(tensor: SSAValue, memref: SSAValue) -> None:
        if copier == MATERIALIZE:
            b.op(copier, tensor, memref, writable=UnitAttr())
        elif copier == "memref.copy":
            b.op(copier, _to_buffer(b, tensor), memref)
        else:
            b.linalg(copier, [_to_buffer(b, tensor)], [memref])

    def contents() -> SSAValue:
        return b.value("bufferization.to_tensor", result.type, buffer, restrict=shares, writable=UnitAttr())

    if op.name == "tensor.pad":
        b.linalg("linalg.fill", copy_body(b, ir.body(op), [b.constant(0)] * ir.rank(result)), [buffer])
        copy(op.operands[0], b.slice(buffer, views.padding_widths(op)[0], b.sizes(op.operands[0])))
        replace(op, [contents()])
    elif op.name == "bufferization.alloc_tensor":
        for tensor in filter(ir.is_tensor, op.operands):
            copy(tensor, buffer)
        pass_on_zeroing(op, buffer)
        replace(op, [contents()])
    else:
        (position,) = destinations(op)
        if reads(op.operand_uses[position]):
            copy(op.operands[position], buffer)
        if destination_only or not ir.is_a(op, Trait.STRUCTURED):
            op.operands[position] = contents()
        else:
            with_operands(b, Structured.of(op), [*(_to_buffer(b, value) for value in op.operands[:-1]), buffer])
            replace(op, [contents()])
    if frees and allocator == "memref.alloc":
        Build.before(list(block.ops)[-1]).op("memref.dealloc", buffer)
    return buffer, [new for new in block.ops if new not in old]


def _check(op: Operation, allocator: str, copier: str) -> Block:
    if allocator not in ("memref.alloc", "memref.alloca") or copier not in _COPIES:
        raise ir.error(op, f"choose memref.alloc or memref.alloca, and one of {', '.join(_COPIES)}")
    is_supported = destinations(op) or ir.is_a(op, "tensor.pad", "bufferization.alloc_tensor")
    if not is_supported or len(op.results) != 1 or not op.parent or Build.ahead_of(op).anchor is not op:
        raise ir.error(op, f"cannot give this {op.name} a buffer; it must pad, allocate or update one tensor")
    if op.name == "tensor.pad" and (any(index.uses for index in ir.body(op).args) or not is_pure(op)):
        raise ir.error(
            op, "cannot give a buffer to a pad whose padding varies; rewrite it in destination-passing style"
        )
    return op.parent


def _to_buffer(b: Build, value: SSAValue) -> SSAValue:
    if not ir.is_tensor(value):
        return value
    return b.value("bufferization.to_buffer", views.memref_type(ir.shape(value), value), value, read_only=UnitAttr())


def _leaves_block(tensor: SSAValue) -> bool:
    """Whether it, or a tensor that is made from it, may be yielded by its block."""
    block, pending, seen = home(tensor), [tensor], set[Operation]()
    while pending:
        users = {block.find_ancestor_op_in_block(user) or user for user in ir.users(pending.pop())} - seen
        seen |= users
        pending += (result for user in users for result in user.results if ir.is_tensor(result))
    return block.last_op in seen


def promote_tensor(tensor: SSAValue, space: Attribute | None = None) -> SSAValue:
    """Have all users take a copy that is to lie in this memory space."""
    owner = tensor.owner
    if not (ir.is_tensor(tensor) and ir.is_array(tensor)):
        raise Error(f"only a ranked tensor can be promoted, not {tensor.type}")
    if isinstance(owner, Block) and (loop := owner.parent_op()) and loop.name == "scf.forall":
        raise ir.error(loop, "cannot promote a shared output; promote a slice of it")
    b = (
        Build.after(Build.ahead_of(owner).anchor or owner)
        if isinstance(owner, Operation)
        else Build(owner, owner.first_op)
    )
    if isinstance(owner, Operation) and b.block is not owner.parent:
        raise ir.error(owner, "cannot promote a value inside a vector.mask; promote the mask's result")
    is_needed, made = is_read(tensor), []

    def promoted(value: SSAValue) -> SSAValue:
        sizes = [b.ssa(Index.size(value, dim)) for dim, size in enumerate(ir.shape(value)) if size == ir.DYNAMIC]
        made.append(b.value("bufferization.alloc_tensor", value.type, sizes, (), (), memory_space=space))
        if is_needed:
            made.append(b.value(MATERIALIZE, value.type, value, made[0]))
        return made[-1]

    wrap(tensor, promoted)
    return made[-1]


@STEPS.on("structured.bufferize_to_allocation")
def _bufferize_to_allocation_step(state: State, step: Operation) -> Results:
    space, only = step.properties.get("memory_space"), ir.flag(step, "bufferize_destination_only")
    ops = ir.word(step, "alloc_op", "memref.alloc"), ir.word(step, "memcpy_op", MATERIALIZE)
    frees = ir.flag(step, "emit_dealloc")
    return columns((bufferize_to_allocation(op, space, only, *ops, frees) for op in state.targets(step)), 2)


@STEPS.on("structured.promote_tensor")
def _promote_tensor_step(state: State, step: Operation) -> Results:
    return [[promote_tensor(value, step.properties.get("memory_space")) for value in state.values(step.operands[0])]]
