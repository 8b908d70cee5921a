"""Subclasses of xDSL's ops that take what upstream takes. gemmc's verifier has the rules that they drop."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from xdsl.ir import Attribute, Operation
from xdsl.irdl import (
    IRDLOperation,
    OptPropertyDef,
    ParsePropInAttrDict,
    RangeOf,
    VarIRConstruct,
    irdl_to_attr_constraint,
    verify_variadic_size,
)
from xdsl.irdl.declarative_assembly_format import FormatProgram

from gemmc.dialects.core import ir


def check_outline(op: Operation) -> None:
    """Check the numbers of operands, results and regions, and that every property is known."""
    assert isinstance(op, IRDLOperation)
    definition = op.get_irdl_definition()
    for construct in VarIRConstruct:
        verify_variadic_size(op, definition, construct)
    if unknown := op.properties.keys() - {*definition.properties, *getattr(op, "extra_properties", ())}:
        raise ir.error(op, f"{op.name} has no property '{min(unknown)}'")


class CheckedByVerifier(IRDLOperation):
    """Mixed into an op with syntax of its own whose xDSL class refuses valid IR."""

    def verify_(self) -> None:
        check_outline(self)


def amend(
    base: type[IRDLOperation],
    syntax: str | None = None,
    types: Mapping[str, Any] = {},
    **properties: type[Attribute] | Attribute,
) -> type[IRDLOperation]:
    """`base` less its hand-written check, with this assembly format, these constraints on its operands and results,
    and these further optional properties, each given as its class or its default."""
    old = base.get_irdl_definition()

    def loosened(parts: Sequence[tuple[str, Any]]) -> list[Any]:
        return [
            (name, replace(part, constr=RangeOf(irdl_to_attr_constraint(types[name]))) if name in types else part)
            for name, part in parts
        ]

    added = {
        name: OptPropertyDef(irdl_to_attr_constraint(type(kind)), kind)
        if isinstance(kind, Attribute)
        else OptPropertyDef(irdl_to_attr_constraint(kind))
        for name, kind in properties.items()
    }
    syntax = syntax or old.assembly_format
    in_dictionary = any(f"${name}" not in (syntax or "") for name in properties)
    definition = replace(
        old,
        operands=loosened(old.operands),
        results=loosened(old.results),
        properties=old.properties | added,
        accessor_names=old.accessor_names | {name: (name, "property") for name in added},
        options=[*old.options, *[ParsePropInAttrDict()] * in_dictionary],
    )
    members: dict[str, object] = {
        # An assembly format looks for these accessors in the class itself.
        **{name: vars(base)[name] for name, _ in (*old.operands, *old.results)},
        "get_irdl_definition": classmethod(lambda _: definition),
        "verify_": lambda op: definition.verify(op),
    }
    if syntax:
        program = cache(lambda: FormatProgram.from_str(syntax, definition))
        members["parse"] = classmethod(lambda cls, parser: program().parse(parser, cls))
        members["print"] = lambda op, printer: program().print(printer, op)
    return type(base.__name__, (base,), members)
