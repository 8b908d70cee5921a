"""Arithmetic on `index`. Each op is expanded into its twin in arith."""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import INTEGER_PREDICATES
from gemmc.dialects.core.classes import I1, INDEX
from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import PURE, Trait
from gemmc.dialects.core.rules import require
from gemmc.dialects.core.syntax import BareKeyword

_Predicate = BareKeyword.define("index.cmp_predicate", INTEGER_PREDICATES)
_OP = PURE.but(Trait.EXPANDED)
_BINARY = "lhs:index rhs:index -> result:index"


def _cast(op: Operation) -> None:
    source, result = op.operands[0], op.results[0]
    fits = all(ir.is_integer(value) and ir.element(value) == value.type for value in (source, result))
    require(op, fits and (source.type == ir.INDEX) != (result.type == ir.INDEX), "converts to or from index")


DIALECT = Declarations("index", [_Predicate])
DIALECT.declare(
    "add sub mul and or xor shl shrs shru maxs maxu mins minu", _OP, signature=_BINARY, syntax="$lhs `,` $rhs attr-dict"
)
DIALECT.declare(
    "divs divu rems remu ceildivs ceildivu floordivs",
    _OP.but(speculatable=False),
    signature=_BINARY,
    syntax="$lhs `,` $rhs attr-dict",
)
DIALECT.declare(
    "cmp",
    _OP,
    signature="lhs:index rhs:index -> result:i1",
    syntax="$pred `` `(` $lhs `,` $rhs `)` attr-dict",
    properties={"pred": _Predicate},
)
DIALECT.declare(
    "casts castu",
    _OP,
    _cast,
    signature="input:any -> output:any",
    syntax="$input attr-dict `:` type($input) `to` type($output)",
)
DIALECT.declare("constant", _OP, signature="-> result:index", syntax="attr-dict $value", properties={"value": INDEX})
DIALECT.declare("bool.constant", _OP, signature="-> result:i1", syntax="attr-dict $value", properties={"value": I1})
DIALECT.declare("sizeof", _OP, signature="-> result:index", syntax="attr-dict")
