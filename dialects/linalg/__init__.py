"""The structured ops, and pack and unpack. `core/structured.py` gives the maps of each, and `bodies.py` its body."""

from __future__ import annotations

from xdsl.dialects import linalg as stock
from xdsl.dialects.builtin import DenseArrayBase
from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation, traits_def
from xdsl.traits import Pure

from gemmc.dialects.core import ir
from gemmc.dialects.core.classes import I64, Optional, check_counts
from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.named_ops import NAMED_OPS
from gemmc.dialects.core.record import PURE, YIELDS, Access, Aliasing, Bounds, Record, Trait, copies
from gemmc.dialects.core.rules import ends_own_dialect
from gemmc.dialects.core.structured import Structured
from gemmc.dialects.linalg.bodies import BINARY, UNARY
from gemmc.dialects.linalg.rules import verify_index, verify_relayout, verify_softmax, verify_structured
from gemmc.dialects.linalg.syntax import (
    ElementwiseKindAttr,
    GenericSyntax,
    ListSyntax,
    NamedSyntax,
    RelayoutSyntax,
    TypeFnAttr,
)


class _IndexOp(stock.ops.IndexOp):
    traits = traits_def(Pure())
    verify_ = check_counts


def _reads_inputs_and_writes_outputs(op: Operation) -> list[Access]:
    if op.results:
        return []
    inputs = len(Structured.of(op).inputs)
    return [Access(value, writes=at >= inputs) for at, value in enumerate(op.operands) if ir.is_memref(value)]


def _structured(names: str, syntax: type[IRDLOperation], *traits: Trait) -> None:
    record = Record(effects=_reads_inputs_and_writes_outputs, aliasing=Aliasing.UPDATE, bounds=Bounds.ITERATION_SPACE)
    record = record.but(Trait.STRUCTURED, Trait.TILEABLE, Trait.REPEATS, *traits)
    operands = "arguments:any*" if syntax is ListSyntax else "inputs:any* outputs:any*"
    for name in names.split():
        signature = "" if f"linalg.{name}" in _STOCK else f"{operands} body:region -> res:any*"
        DIALECT.declare(name, record, verify_structured, signature=signature, syntax=syntax, xdsl_checks="counts")


def _relayout(name: str, operands: str) -> None:
    record = PURE.but(Trait.TILEABLE, aliasing=Aliasing.UPDATE, bounds=Bounds.PACKING)
    lists = {
        "outer_dims_perm": Optional(DenseArrayBase),
        "inner_dims_pos": DenseArrayBase,
        "static_inner_tiles": DenseArrayBase,
    }
    signature = f"source:tensor dest:tensor {operands} -> result:tensor"
    DIALECT.declare(name, record, verify_relayout, signature=signature, syntax=RelayoutSyntax, properties=lists)


_AGGREGATE = Record(effects=copies, aliasing=Aliasing.UPDATE, bounds=Bounds.COPY)
_STOCK = {op.name for op in stock.Linalg.operations}

DIALECT = Declarations("linalg", [TypeFnAttr, ElementwiseKindAttr])
_structured("generic", GenericSyntax, Trait.OPEN)
_structured(" ".join(name.removeprefix("linalg.") for name in NAMED_OPS), NamedSyntax)
_structured(" ".join((*UNARY, *BINARY)), NamedSyntax)
_structured("contract copy elementwise fill select", NamedSyntax)
_structured("transpose broadcast", ListSyntax, Trait.EQUALLY_STATIC)
_structured("map reduce", ListSyntax, Trait.EQUALLY_STATIC, Trait.OPEN)
_relayout("pack", "padding_value:any? inner_tiles:index*")
_relayout("unpack", "inner_tiles:index*")
DIALECT.declare(
    "softmax",
    _AGGREGATE.but(Trait.TILEABLE, Trait.EXPANDED_LATE),
    verify_softmax,
    signature="input:any_array output:any_array -> result:tensor?",
    syntax="attr-dict `dimension` `(` $dimension `)` `ins` `(` $input `:` type($input) `)`"
    " `outs` `(` $output `:` type($output) `)` (`->` type($result)^)?",
    properties={"dimension": I64},
    replaces_xdsl=True,
)
DIALECT.declare("index", PURE.but(Trait.COUNT), verify_index, op_class=_IndexOp)
DIALECT.declare("yield", YIELDS, ends_own_dialect)
