"""The bufferization ops, with any layout and with compatible rather than equal shapes."""

from __future__ import annotations

from xdsl.ir import Attribute, Operation

from gemmc.dialects.core import arrays, ir
from gemmc.dialects.core.classes import Optional
from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import ACTS, Aliasing, Bounds, Trait
from gemmc.dialects.core.rules import require, same_types

_TO_BUFFER = "$tensor (`read_only` $read_only^)? attr-dict `:` type($tensor) `to` type($memref)"
_BOTH = "tensor:any_tensor memref:any_memref"


def _destination(op: Operation) -> None:
    target = op.operands[1]
    same_types(op, "results", op.result_types, [target.type] if ir.is_tensor(target) else [])
    marked = ir.has(op, "writable") if ir.is_memref(target) else not {"writable", "restrict"} & {*op.properties}
    require(op, marked, "needs 'writable' for a memref, and takes neither it nor 'restrict' for a tensor")


DIALECT = Declarations("bufferization")
DIALECT.declare(
    "alloc_tensor",
    ACTS.but(Trait.UNWRITTEN, bounds=Bounds.SIZES),
    arrays.allocation,
    properties={"memory_space": Optional(Attribute)},
)
DIALECT.declare("clone", ACTS, arrays.compatible, arrays.same_layout, signature="input:any_memref -> output:any_memref")
DIALECT.declare("to_tensor", ACTS.but(aliasing=Aliasing.UNKNOWN), arrays.same_shape, signature=_BOTH)
DIALECT.declare("to_buffer", ACTS, arrays.same_shape, signature=_BOTH, syntax=_TO_BUFFER)
DIALECT.declare(
    "materialize_in_destination",
    ACTS.but(aliasing=Aliasing.UPDATE, bounds=Bounds.COPY),
    arrays.compatible,
    _destination,
    signature="source:any_tensor dest:any_array -> result:any_tensor",
)
