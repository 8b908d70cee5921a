"""Defines an op by its signature and its assembly format.

A signature lists operands, then `->` and results, each as `name:kind`. A kind may end in `?`, for at most one, or in
`*`, for any number. A property is given by its constraint, or as `Optional(constraint)`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from xdsl.dialects import builtin
from xdsl.dialects.builtin import IntegerAttr, IntegerType, MemRefType, UnitAttr, UnrankedMemRefType, VectorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    opt_result_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)

from gemmc.dialects.core import ir

KINDS: dict[str, Any] = {
    **{f"i{bits}": IntegerType(bits) for bits in (1, 8, 16, 32, 64)},
    **{"index": ir.INDEX, "memref": MemRefType, "unranked": UnrankedMemRefType, "vector": VectorType, "any": Attribute},
}
I1, I32, I64 = (IntegerAttr[Annotated[IntegerType, IntegerType(bits)]] for bits in (1, 32, 64))
INDEX = IntegerAttr[builtin.IndexType]
_OPERANDS: dict[str, Any] = {"": operand_def, "?": opt_operand_def, "*": var_operand_def}
_RESULTS: dict[str, Any] = {"": result_def, "?": opt_result_def, "*": var_result_def}


class Optional(NamedTuple):
    constraint: Any


FLAG = Optional(UnitAttr)


def define(
    name: str,
    signature: str = "",
    syntax: str | None = "attr-dict",
    kinds: Mapping[str, Any] = KINDS,
    base: type[IRDLOperation] = IRDLOperation,
    /,
    **properties: Any,
) -> type[Operation]:
    """With no `syntax`, the op has that of `base`, or else the generic form alone."""
    members: dict[str, Any] = {"name": name, "__module__": base.__module__}
    operands, _, results = signature.partition("->")
    for text, definitions in ((operands, _OPERANDS), (results, _RESULTS)):
        for member, kind, count in re.findall(r"(\w+):(\w+)([?*]?)", text):
            members[member] = definitions[count](kinds[kind])
    for member, kind in properties.items():
        members[member] = opt_prop_def(kind.constraint) if isinstance(kind, Optional) else prop_def(kind)
    options: list[Any] = [AttrSizedOperandSegments()] * (len(re.findall(r"[?*]", operands)) > 1)
    if syntax is not None:
        # Types print with their names, as in `!nvgpu.mbarrier.group<...>`.
        members["assembly_format"] = re.sub(r"(?<![\w-])type\(\$\w+\)", r"qualified(\g<0>)", syntax)
        options += [ParsePropInAttrDict()] * any(f"${member}" not in syntax for member in properties)
    members["irdl_options"] = tuple(options)
    return irdl_op_definition(type(f"{re.sub('[._]', '', name.title())}Op", (base,), members))


def group(op: Operation, name: str) -> Sequence[SSAValue]:
    """The operands or results that the op's signature lists under a name."""
    found = getattr(op, name)
    return [] if found is None else [found] if isinstance(found, SSAValue) else list(found)


def operand(op: Operation, name: str) -> SSAValue:
    (found,) = group(op, name)
    return found
