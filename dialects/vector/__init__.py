"""Ops on vectors of any rank and fixed sizes."""

from __future__ import annotations

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, IntegerAttr, StringAttr
from xdsl.dialects.vector import CombiningKindAttr

from gemmc.dialects.core.classes import Default, Optional
from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import ACTS, PURE, READS, WRITES, YIELDS, Aliasing, Bounds, Record, Trait
from gemmc.dialects.core.rules import ends_own_dialect
from gemmc.dialects.vector import rules
from gemmc.dialects.vector import syntax as forms

_ADD = Default(forms.kind_attribute("add"))
_PRODUCT = PURE.but(Trait.VECTOR_PRODUCT, Trait.MASKABLE)


def _transfer(name: str, record: Record) -> None:
    record = record.but(Trait.TRANSFER, Trait.MASKABLE, bounds=Bounds.TRANSFER)
    DIALECT.declare(name, record, rules.verify_transfer, syntax=forms.TransferSyntax, xdsl_checks="counts")


def _access(names: str, record: Record) -> None:
    record = record.but(Trait.VECTOR_ACCESS, bounds=Bounds.WHEN_LOWERED)
    signature = "mask:vector value_to_store:vector -> result:vector"
    DIALECT.declare(
        names, record, rules.verify_access, signature=signature, properties={"alignment": Optional(IntegerAttr)}
    )


DIALECT = Declarations("vector", [forms.IteratorTypeAttr, forms.PunctuationAttr])
_transfer("transfer_read", READS)
_transfer("transfer_write", WRITES.but(aliasing=Aliasing.UPDATE))
_access("load maskedload", READS)
_access("store maskedstore", WRITES)

DIALECT.declare("fma", PURE.but(Trait.VECTOR_PRODUCT))
DIALECT.declare(
    "contract",
    _PRODUCT,
    rules.verify_contract,
    signature="lhs:vector rhs:vector acc:any -> result:any",
    syntax=forms.ContractSyntax,
    properties={"kind": _ADD, "indexing_maps": ArrayAttr, "iterator_types": ArrayAttr[forms.IteratorTypeAttr]},
)
DIALECT.declare(
    "outerproduct",
    _PRODUCT,
    rules.verify_outer_product,
    signature="lhs:vector rhs:any acc:vector? -> result:any",
    syntax=forms.OuterProductSyntax,
    properties={"kind": _ADD},
)
DIALECT.declare("reduction", PURE.but(Trait.MASKABLE), rules.verify_reduction)
DIALECT.declare(
    "multi_reduction",
    PURE.but(Trait.MASKABLE),
    rules.verify_multi_reduction,
    signature="source:vector acc:any -> result:any",
    syntax=forms.MultiReductionSyntax,
    properties={"kind": CombiningKindAttr, "reduction_dims": DenseArrayBase},
)

DIALECT.declare("extract insert", PURE.but(bounds=Bounds.WHEN_RUN), rules.verify_position)
DIALECT.declare("shuffle", PURE)
DIALECT.declare("bitcast", PURE, rules.verify_bitcast)
DIALECT.declare("broadcast", PURE, rules.verify_reshape)
DIALECT.declare(
    "shape_cast",
    PURE,
    rules.verify_reshape,
    signature="source:vector -> result:vector",
    syntax="$source attr-dict `:` type($source) `to` type($result)",
)
DIALECT.declare(
    "transpose",
    PURE,
    rules.verify_transpose,
    signature="vector:vector -> result:vector",
    syntax=forms.TransposeSyntax,
    properties={"permutation": DenseArrayBase},
)
DIALECT.declare(
    "from_elements",
    PURE,
    rules.verify_from_elements,
    signature="elements:any* -> dest:vector",
    syntax=forms.FromElementsSyntax,
)
DIALECT.declare("step", PURE, rules.verify_step, signature="-> result:vector", syntax="attr-dict `:` type($result)")

DIALECT.declare("create_mask", PURE, rules.verify_mask_value)
DIALECT.declare(
    "constant_mask",
    PURE,
    rules.verify_mask_value,
    signature="-> result:vector",
    syntax=forms.ConstantMaskSyntax,
    properties={"mask_dim_sizes": DenseArrayBase},
)
DIALECT.declare(
    "mask",
    PURE.but(Trait.BRANCH, Trait.HOLDS_NO_CODE, aliasing=Aliasing.UNKNOWN),
    rules.verify_mask,
    signature="mask:vector passthru:any? body:region -> res:any*",
    syntax=forms.MaskSyntax,
)
DIALECT.declare(
    "yield",
    YIELDS,
    ends_own_dialect,
    signature="arguments:any*",
    syntax="attr-dict ($arguments^ `:` type($arguments))?",
)
DIALECT.declare(
    "print",
    ACTS,
    rules.verify_print,
    signature="source:any?",
    syntax=forms.PrintSyntax,
    properties={"punctuation": Default(forms.PunctuationAttr("newline")), "stringLiteral": Optional(StringAttr)},
    replaces_xdsl=True,
)

_LISTS = dict.fromkeys(("offsets", "strides"), ArrayAttr)
_INDEXED = (
    "$base `[` $offsets `]` `[` $indices `]` `,` $mask `,` $values attr-dict"
    " `:` type($base) `,` type($indices) `,` type($mask) `,` type($values)"
)
_GATHERS = "base:any_array offsets:index* indices:vector mask:vector values:vector"
_EXPANDED = PURE.but(Trait.EXPANDED)
DIALECT.declare(
    "extract_strided_slice",
    PURE,
    rules.verify_strided_slice,
    signature="source:vector -> result:vector",
    syntax="$source attr-dict `:` type($source) `to` type($result)",
    properties={**_LISTS, "sizes": ArrayAttr},
    replaces_xdsl=True,
)
DIALECT.declare(
    "insert_strided_slice",
    PURE,
    rules.verify_strided_slice,
    signature="part:vector whole:vector -> result:vector",
    syntax=forms.InsertSliceSyntax,
    properties=_LISTS,
    replaces_xdsl=True,
)
DIALECT.declare(
    "gather",
    READS.but(Trait.EXPANDED, Trait.MASKABLE, bounds=Bounds.WHEN_LOWERED),
    rules.verify_gather,
    signature=f"{_GATHERS} -> result:vector",
    syntax=f"{_INDEXED} `into` type($result)",
    properties={"alignment": Optional(IntegerAttr)},
    replaces_xdsl=True,
)
DIALECT.declare(
    "scatter",
    WRITES.but(Trait.EXPANDED, aliasing=Aliasing.UNKNOWN, bounds=Bounds.WHEN_LOWERED),
    rules.verify_gather,
    signature=f"{_GATHERS} -> result:tensor?",
    syntax=f"{_INDEXED} (`->` type($result)^)?",
    properties={"alignment": Optional(IntegerAttr)},
    replaces_xdsl=True,
)
DIALECT.declare(
    "interleave deinterleave",
    _EXPANDED,
    rules.verify_interleave,
    signature="parts:vector* -> res:vector*",
    syntax=forms.InterleaveSyntax,
)
DIALECT.declare(
    "to_elements",
    _EXPANDED,
    rules.verify_to_elements,
    signature="source:vector -> res:any*",
    syntax=forms.ToElementsSyntax,
)
DIALECT.declare(
    "type_cast",
    _EXPANDED.but(aliasing=Aliasing.VIEW, bounds=Bounds.WHEN_LOWERED),
    rules.verify_type_cast,
    signature="source:memref -> result:memref",
    syntax="$source attr-dict `:` type($source) `to` type($result)",
)
