"""Reads from the IR what each function takes and gives."""

from __future__ import annotations

from math import prod

from xdsl.ir import Attribute, Operation

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.record import Aliasing, Trait
from gemmc.limits import MAX_SIZE
from gemmc.passes.analysis.effects import accesses, root
from gemmc.passes.analysis.index import Index, Size
from gemmc.runtime.signature import Signature, Spec


def signature_of(function: Operation) -> Signature:
    (inputs, outputs), arguments = ir.signature(function), ir.body(function).args
    for type in (*inputs, *outputs):
        if prod(size for size in ir.shape(type) if size > 0) * ir.element_bytes(type) > MAX_SIZE:
            raise ir.error(function, f"{type} is larger than any memory; use smaller sizes")
    written = _written(function) if any(map(ir.is_memref, inputs)) else set()
    results = []
    for value, type in zip(ir.terminator(function).operands, outputs, strict=True):
        atoms = (size.atom for size in Index.sizes(value))
        like = [
            (arguments.index(a.array), a.dim) if isinstance(a, Size) and a.array in arguments else None for a in atoms
        ]
        results.append(spec_of(type)._replace(like=like))
    specs = [spec_of(type)._replace(written=at in written) for at, type in enumerate(inputs)]
    loops = any(op.name == "func.call" or _is_control_flow(op) for op in ir.walk(function)[1:])
    public = ir.word(function, "sym_visibility", "public") == "public"
    return Signature(ir.word(function, "sym_name"), public, specs, results, loops or ir.INDEX in inputs)


def spec_of(type: Attribute) -> Spec:
    kinds = {"tensor": ir.is_tensor, "memref": ir.is_memref, "vector": ir.is_vector}
    kind = next((name for name, is_of_kind in kinds.items() if is_of_kind(type)), "scalar")
    element = str(type if ir.is_unranked(type) else ir.element(type))
    spec = Spec(kind, element, [None if size == ir.DYNAMIC else size for size in ir.shape(type)])
    if views.has_identity_layout(type):
        return spec
    strides, offset = views.layout(type)
    return spec._replace(
        strides=[None if n == ir.DYNAMIC else n for n in strides], offset=0 if offset == ir.DYNAMIC else offset
    )


def _written(function: Operation) -> set[int]:
    """The memref arguments that it may write to: all that are put to any use but reading."""
    written = set()
    for op in ir.walk(function)[1:]:
        if ir.is_a(op, Aliasing.CHOICE, Aliasing.FORWARDS) or _is_control_flow(op):
            changed = list(op.operands)
        elif op.name == "bufferization.to_tensor":
            changed = list(op.operands) if ir.flag(op, "writable") else []
        else:
            changed = [v for memref, writes in accesses(op) if writes for v in ([memref] if memref else op.operands)]
        written |= {root(value) for value in changed if ir.is_memref(value)}
    return {argument.index for argument in ir.body(function).args if argument in written}


def _is_control_flow(op: Operation) -> bool:
    return bool(op.regions) and not ir.is_a(op, Trait.STRUCTURED)
