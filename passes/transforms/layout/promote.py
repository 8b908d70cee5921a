"""Promotion: an op on memrefs works on contiguous copies of its operands.

matmul(A[i : i + r], B, C[i : i + r])    =>    a = alloc(4, K); a[0:r] = A[i : i + r]
                                               matmul(a[0:r], B, C[i : i + r])
                                               free(a)
"""

from __future__ import annotations

from collections.abc import Collection

from xdsl.dialects.builtin import MemRefType, NoneAttr
from xdsl.ir import Attribute, Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, plain_dims
from gemmc.passes.analysis.bounds import all_equal, at_most, highest
from gemmc.passes.analysis.effects import is_pure
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
from gemmc.passes.build import Build
from gemmc.passes.rewriting import erase
from gemmc.passes.transform_dialect.state import STEPS, Misuse, Results, State
from gemmc.passes.transforms.cut import overlap_refusal, with_operands
from gemmc.passes.transforms.widen import require_widen, widen


def promote(
    op: Operation,
    operands: Collection[int] = (),
    full: Collection[int] = (),
    exact: bool = False,
    stack: bool = False,
    memory_space: Attribute | None = None,
    alignment: int | None = None,
) -> Operation:
    """Copy these operands, by default all, into buffers, and return the op that works on those.

    A buffer has the static bound of its operand's size unless it is `exact`. Of the operands in `full` the op uses the
    whole buffer, filled up with zeros.
    """
    view = Structured.of(op)
    numbers = _check(view, operands, alignment)
    extents = [extent(view, loop) for loop in view.loops]
    rooms = [size if exact or (most := highest(size)) is None else Index(max(0, most)) for size in extents]
    whole = set(full) & set(numbers)
    grown = {n for number in whole for n in view.maps[number].used_dims() if not at_most(rooms[n], extents[n])}
    for number, map in enumerate(view.maps):
        if number not in whole and (shared := grown & map.used_dims()):
            problem = f"a full tile would make {view.loop_names[min(shared)]} longer than operand {number}"
            raise ir.error(op, f"{problem}; promote that to a full tile too")
    require_widen(view, grown)
    view = widen(view, grown, [0] * len(view.operands))

    before, after = Build.before(view.op), Build.after(view.op)
    promoted = list(view.operands)
    for number in numbers:
        operand = view.operands[number]
        sizes = Index.sizes(operand)
        shape = [size if n is None else rooms[n] for size, n in zip(sizes, plain_dims(view.maps[number]), strict=True)]
        mixed = [before.index(size) for size in shape]
        type = MemRefType(ir.element(operand), ir.static_part(mixed), memory_space=memory_space or NoneAttr())
        name = "memref.alloca" if stack else "memref.alloc"
        buffer = used = before.value(name, type, ir.dynamic_part(mixed), (), alignment=alignment)
        if not all_equal(shape, sizes):
            used = before.slice(buffer, [0] * len(sizes), [before.index(size) for size in sizes])
            if number in whole:
                before.linalg("linalg.fill", [before.constant(0, ir.element(buffer))], [buffer])
        if view.reads(number):
            before.linalg("linalg.copy", [operand], [used])
        if number >= len(view.inputs):
            after.linalg("linalg.copy", [used], [operand])
        if not stack:
            after.op("memref.dealloc", buffer)
        promoted[number] = buffer if number in whole else used
    result = with_operands(before, view, promoted)
    erase(view.op)
    return result


def _check(view: Structured, operands: Collection[int], alignment: int | None) -> list[int]:
    """The operands to promote."""
    op = view.op
    if view.on_tensors:
        raise ir.error(op, f"cannot promote {op.name} on tensors; bufferize first, or use pad with nofold_flags")
    if not all(map(is_pure, list(view.body.ops)[:-1])):
        raise ir.error(op, f"the body of {op.name} touches memory, which a copy could hide; make that an operand")
    if refusal := overlap_refusal(view):
        raise refusal
    if alignment is not None and (alignment < 1 or alignment & alignment - 1):
        raise ir.error(op, f"cannot align a buffer to {alignment} bytes; give a power of two")
    memrefs = [number for number, operand in enumerate(view.operands) if ir.is_memref(operand)]
    for number in set(operands) - set(range(len(view.operands))):
        raise ir.error(op, f"{op.name} has no operand {number}; choose from {memrefs}")
    return [number for number in memrefs if number in (operands or memrefs)]


@STEPS.on("structured.promote", consumes=True)
def _promote_step(state: State, step: Operation) -> Results:
    if ir.has(step, "mapping"):
        raise Misuse("promotion cannot map its copies to threads; drop the mapping")
    flags, default = ir.ints(step, "use_full_tile_buffers"), ir.flag(step, "use_full_tiles_by_default")
    return [
        [
            promote(
                op,
                ir.ints(step, "operands_to_promote"),
                [at for at in range(len(op.operands)) if (flags[at] if at < len(flags) else default)],
                ir.flag(step, "use_original_subview_size"),
                ir.flag(step, "use_alloca"),
                step.properties.get("memory_space"),
                ir.integer(step, "alignment") if ir.has(step, "alignment") else None,
            )
            for op in state.targets(step)
        ]
    ]
