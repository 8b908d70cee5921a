"""Makes the class of a declared op. Where xDSL has one it is subclassed, so that a host's `isinstance` checks hold.

signature      Operands, then `->` and results, each as `name:kind`. A kind may end in `?`, for at most one, or in `*`,
               for any number; `name:region` is a region. For xDSL's op, it lists only those whose kind is wider.
syntax         An assembly format, or a class with `parse` and `print`. A new op without one has the generic form.
properties     The constraint of each, or `Optional(constraint)`, or `Default(attribute)`.
xdsl_checks    How much of xDSL's verifier stays, where that would refuse valid IR: "all", the "types" of operands,
               results and properties, or only their "counts". An op whose definition is changed keeps the "types".
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple

from xdsl import irdl
from xdsl.dialects import builtin
from xdsl.dialects.builtin import IntegerAttr, IntegerType, MemRefType, TensorType, UnitAttr, VectorType
from xdsl.ir import Attribute, Operation, OpTrait, SSAValue
from xdsl.irdl import IRDLOperation, irdl_to_attr_constraint
from xdsl.irdl.declarative_assembly_format import FormatProgram
from xdsl.traits import IsTerminator, Pure

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Record, Trait, no_effects

Syntax = str | type[IRDLOperation] | None
Checks = Literal["all", "types", "counts"]
_ANY_MEMREF, _ANY_TENSOR = MemRefType | builtin.UnrankedMemRefType, TensorType | builtin.UnrankedTensorType
KINDS: dict[str, Any] = {
    **{f"i{bits}": IntegerType(bits) for bits in (1, 8, 16, 32, 64)},
    "index": ir.INDEX,
    "vector": VectorType,
    "tensor": TensorType,
    "memref": MemRefType,
    "unranked": builtin.UnrankedMemRefType,
    "any_tensor": _ANY_TENSOR,
    "any_memref": _ANY_MEMREF,
    "any_array": _ANY_TENSOR | _ANY_MEMREF,
    "any": Attribute,
}
I1, I32, I64 = (IntegerAttr[Annotated[IntegerType, IntegerType(bits)]] for bits in (1, 32, 64))
INDEX = IntegerAttr[builtin.IndexType]
_MEMBER = re.compile(r"(\w+):(\w+)([?*]?)")
_OPERANDS: dict[str, Any] = {"": irdl.operand_def, "?": irdl.opt_operand_def, "*": irdl.var_operand_def}
_RESULTS: dict[str, Any] = {"": irdl.result_def, "?": irdl.opt_result_def, "*": irdl.var_result_def}


class Optional(NamedTuple):
    constraint: Any


class Default(NamedTuple):
    value: Attribute


FLAG = Optional(UnitAttr)


def new_class(
    record: Record,
    signature: str,
    kinds: Mapping[str, Any],
    syntax: Syntax,
    properties: Mapping[str, Any],
    checks: Checks | None,
) -> type[Operation]:
    base = syntax if isinstance(syntax, type) else IRDLOperation
    members: dict[str, Any] = {"name": record.name, "__module__": base.__module__}
    operands, _, results = signature.partition("->")
    for text, definitions in ((operands, _OPERANDS), (results, _RESULTS)):
        for member, kind, count in _MEMBER.findall(text):
            members[member] = irdl.region_def() if kind == "region" else definitions[count](kinds[kind])
    members |= {name: _property(kind) for name, kind in properties.items()}

    options: list[Any] = []
    if len(re.findall(r"[?*]", operands)) > 1:
        options.append(irdl.AttrSizedOperandSegments())
    if isinstance(syntax, str):
        # Types print with their names, as in `!nvgpu.mbarrier.group<...>`.
        members["assembly_format"] = re.sub(r"(?<![\w-])type\(\$\w+\)", r"qualified(\g<0>)", syntax)
        if _has_unwritten(properties, syntax):
            options.append(irdl.ParsePropInAttrDict())
    members["irdl_options"] = tuple(options)
    if "traits" not in vars(base):
        members["traits"] = irdl.traits_def(*_xdsl_traits(record, has_regions=":region" in signature))

    title = re.sub("[._]", "", record.name.partition(".")[2].title())
    defined: type[IRDLOperation] = irdl.irdl_op_definition(type(f"{title}Op", (base,), members))
    return type(defined.__name__, (defined,), {"verify_": check_counts}) if checks == "counts" else defined


def _property(kind: Any) -> Any:
    if isinstance(kind, Default):
        return irdl.prop_def(type(kind.value), default_value=kind.value)
    return irdl.opt_prop_def(kind.constraint) if isinstance(kind, Optional) else irdl.prop_def(kind)


def _has_unwritten(properties: Mapping[str, Any], syntax: str) -> bool:
    """Whether some go in the attribute dictionary."""
    return any(f"${name}" not in syntax for name in properties)


def _xdsl_traits(record: Record, has_regions: bool) -> list[OpTrait]:
    """What a host's passes need to know."""
    if Trait.TERMINATOR in record.traits:
        return [IsTerminator()]
    return [Pure()] if record.effects is no_effects and record.speculatable and not has_regions else []


def extended_class(
    stock: type[Operation],
    signature: str,
    kinds: Mapping[str, Any],
    syntax: Syntax,
    properties: Mapping[str, Any],
    checks: Checks | None,
) -> type[Operation]:
    members: dict[str, object] = {}
    if signature or properties or isinstance(syntax, str) or checks == "types":
        assert issubclass(stock, IRDLOperation)
        wider = {name: kinds[kind] for name, kind, _ in _MEMBER.findall(signature)}
        members = _redefinition(stock, wider, syntax if isinstance(syntax, str) else None, properties)
    if checks == "counts":
        members["verify_"] = check_counts
    if isinstance(syntax, type):
        return type(stock.__name__, (syntax, stock), members)
    return type(stock.__name__, (stock,), members) if members else stock


def _redefinition(
    stock: type[IRDLOperation], wider: Mapping[str, Any], syntax: str | None, properties: Mapping[str, Any]
) -> dict[str, object]:
    """The members of a subclass with these wider types and further properties, and without the hand-written check."""
    old = stock.get_irdl_definition()

    def widened(parts: Sequence[tuple[str, Any]]) -> list[Any]:
        return [
            (name, replace(part, constr=irdl.RangeOf(irdl_to_attr_constraint(wider[name]))) if name in wider else part)
            for name, part in parts
        ]

    def optional(kind: Optional | Default) -> irdl.OptPropertyDef:
        if isinstance(kind, Default):
            return irdl.OptPropertyDef(irdl_to_attr_constraint(type(kind.value)), kind.value)
        return irdl.OptPropertyDef(irdl_to_attr_constraint(kind.constraint))

    syntax = syntax or old.assembly_format
    options = [irdl.ParsePropInAttrDict()] if _has_unwritten(properties, syntax or "") else []
    definition = replace(
        old,
        operands=widened(old.operands),
        results=widened(old.results),
        properties=old.properties | {name: optional(kind) for name, kind in properties.items()},
        accessor_names=old.accessor_names | {name: (name, "property") for name in properties},
        options=[*old.options, *options],
    )
    members: dict[str, object] = {
        # An assembly format looks for these accessors in the class itself.
        **{name: vars(stock)[name] for name, _ in (*old.operands, *old.results)},
        "get_irdl_definition": classmethod(lambda _: definition),
        "verify_": lambda op: definition.verify(op),
    }
    if syntax:
        program = cache(lambda: FormatProgram.from_str(syntax, definition))
        members["parse"] = classmethod(lambda cls, parser: program().parse(parser, cls))
        members["print"] = lambda op, printer: program().print(printer, op)
    return members


def check_counts(op: Operation) -> None:
    """Check the numbers of operands, results and regions, and that every property is known."""
    assert isinstance(op, IRDLOperation)
    definition = op.get_irdl_definition()
    for construct in irdl.VarIRConstruct:
        irdl.verify_variadic_size(op, definition, construct)
    if unknown := op.properties.keys() - {*definition.properties, *getattr(op, "EXTRA_PROPERTIES", ())}:
        raise ir.error(op, f"{op.name} has no property '{min(unknown)}'")


def group(op: Operation, name: str) -> Sequence[SSAValue]:
    """The operands or results that the op's signature lists under a name."""
    found = getattr(op, name)
    return [] if found is None else [found] if isinstance(found, SSAValue) else list(found)


def operand(op: Operation, name: str) -> SSAValue:
    (found,) = group(op, name)
    return found
