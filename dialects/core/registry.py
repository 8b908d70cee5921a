"""Which class stands for each op: gemmc's where xDSL lacks the op or gets it wrong, and xDSL's otherwise.

A repaired op subclasses xDSL's, so a host's `isinstance` checks hold. Dialects load on first use.
"""

from __future__ import annotations

from functools import cache
from importlib import import_module

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.ir import Attribute, Dialect, Operation

EXTENDED = ("affine", "arith", "bufferization", "func", "linalg", "memref", "scf", "tensor", "transform", "vector")
NAMES = (*EXTENDED, "builtin", "cf", "math", "ub")
GPU = ("gemmc", "gpu", "llvm", "nvgpu", "nvvm")
"""These hold only the ops that gemmc runs, so a host keeps its own."""
_LEFT_OUT = (
    *("affine.if", "affine.parallel", "linalg.conv", "linalg.pooling", "linalg.quantized"),
    *("memref.atomic", "memref.dma"),
)
"""How the names begin of xDSL's ops that gemmc neither checks nor runs."""


@cache
def dialect(name: str) -> Dialect:
    stock = Dialect(name) if name in GPU else get_all_dialects()[name]()
    if name not in EXTENDED + GPU:
        return stock
    ours = import_module(f"gemmc.dialects.{name}")
    ops: dict[str, type[Operation]] = {op.name: op for op in (*stock.operations, *ours.OPS)}
    attributes: list[type[Attribute]] = [*stock.attributes, *getattr(ours, "ATTRIBUTES", ())]
    return Dialect(name, [op for op in ops.values() if not op.name.startswith(_LEFT_OUT)], attributes)


@cache
def op_class(name: str) -> type[Operation]:
    return next(op for op in dialect(name.partition(".")[0]).operations if op.name == name)


def new_context(allow_unregistered: bool = False) -> Context:
    context = Context(allow_unregistered)
    for name in NAMES + GPU:
        context.register_dialect(name, lambda name=name: dialect(name))  # type: ignore[misc]
    return context


def register(context: Context) -> None:
    """Teach a host's context the ops that it lacks. What it already has stays, so a second call changes nothing."""
    for name in NAMES:
        if context.get_optional_dialect(name) is None:
            context.load_dialect(dialect(name))
        known = {op.name for op in context.loaded_ops}
        known |= {attribute.name for attribute in (*context.loaded_attrs, *context.loaded_types)}
        for op in dialect(name).operations:
            if op.name not in known:
                context.load_op(op)
        for attribute in dialect(name).attributes:
            if attribute.name not in known:
                context.load_attr_or_type(attribute)
