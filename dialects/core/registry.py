"""Finds the record and the class of each op. A dialect's module is imported when one of its ops is first met."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from xdsl.context import Context
from xdsl.ir import Dialect, Operation

from gemmc.dialects.core.record import UNKNOWN, Record

SHARED = (
    *("affine", "arith", "bufferization", "builtin", "cf", "dlti", "func", "index", "linalg"),
    *("math", "memref", "ml_program", "pdl", "scf", "tensor", "transform", "ub", "vector"),
)
GPU = ("gemmc", "gpu", "llvm", "nvgpu", "nvvm")
"""These hold only the ops that gemmc runs, so a host keeps its own."""
DIALECTS = (*SHARED, *GPU)


def dialect_module(name: str) -> ModuleType:
    return import_module(f"gemmc.dialects.{name}")


def _declarations(name: str) -> Any:
    return dialect_module(name).DIALECT


class _Records(dict[str, Record]):
    def __missing__(self, name: str) -> Record:
        prefix = name.partition(".")[0]
        declared = _declarations(prefix).records if prefix in DIALECTS else {}
        return self.setdefault(name, declared.get(name) or UNKNOWN.but(name=name))


RECORDS = _Records()
"""By the name of the op. One that nothing declares has a record with no facts."""


@cache
def dialect(name: str) -> Dialect:
    built: Dialect = _declarations(name).build()
    return built


@cache
def op_class(name: str) -> type[Operation]:
    return next(op for op in dialect(name.partition(".")[0]).operations if op.name == name)


def new_context(allow_unregistered: bool = False) -> Context:
    context = Context(allow_unregistered)
    for name in DIALECTS:
        context.register_dialect(name, lambda name=name: dialect(name))  # type: ignore[misc]
    return context


def register(context: Context) -> None:
    """Teach a host's context the ops that it lacks. What it already has stays, so a second call changes nothing."""
    for name in SHARED:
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
