"""The bufferization ops, with any layout and with compatible rather than equal shapes."""

from __future__ import annotations

from xdsl.dialects import bufferization as stock
from xdsl.dialects.builtin import TensorType, UnrankedTensorType
from xdsl.ir import Attribute

from gemmc.dialects.core.amend import amend
from gemmc.dialects.memref import ANY_MEMREF

_TENSOR = TensorType | UnrankedTensorType
_BOTH = {"tensor": _TENSOR, "memref": ANY_MEMREF}
OPS = [
    amend(stock.AllocTensorOp, memory_space=Attribute),
    amend(stock.CloneOp, types={"input": ANY_MEMREF, "output": ANY_MEMREF}),
    amend(stock.ToTensorOp, types=_BOTH),
    amend(stock.ToBufferOp, "$tensor (`read_only` $read_only^)? attr-dict `:` type($tensor) `to` type($memref)", _BOTH),
    amend(stock.MaterializeInDestinationOp, types={"source": _TENSOR, "dest": _TENSOR | ANY_MEMREF, "result": _TENSOR}),
]
