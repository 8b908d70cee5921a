"""The tensor ops that xDSL lacks or checks wrongly."""

from __future__ import annotations

from xdsl.dialects import tensor as stock
from xdsl.dialects.builtin import DenseArrayBase, TensorType
from xdsl.dialects.utils.dynamic_index_list import DynamicIndexList
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    var_operand_def,
)

from gemmc.dialects.core import ir
from gemmc.dialects.core.amend import CheckedByVerifier, amend


@irdl_op_definition
class ParallelInsertSliceOp(IRDLOperation):
    name = "tensor.parallel_insert_slice"
    source = operand_def(TensorType)
    dest = operand_def(TensorType)
    offsets = var_operand_def(ir.INDEX)
    sizes = var_operand_def(ir.INDEX)
    strides = var_operand_def(ir.INDEX)
    static_offsets = prop_def(DenseArrayBase)
    static_sizes = prop_def(DenseArrayBase)
    static_strides = prop_def(DenseArrayBase)
    irdl_options = (AttrSizedOperandSegments(),)
    assembly_format = stock.InsertSliceOp.assembly_format
    custom_directives = (DynamicIndexList,)


@irdl_op_definition
class GenerateOp(IRDLOperation):
    name = "tensor.generate"
    sizes = var_operand_def(ir.INDEX)
    result = result_def(TensorType)
    body = region_def("single_block")
    assembly_format = "$sizes $body attr-dict `:` type($result)"


class YieldOp(CheckedByVerifier, stock.YieldOp):
    pass


OPS = [
    GenerateOp,
    YieldOp,
    ParallelInsertSliceOp,
    amend(stock.EmptyOp, "`(` $dynamic_sizes `)` attr-dict `:` type($tensor)"),
    amend(stock.ExtractOp),
    amend(stock.PadOp),
    amend(stock.ReshapeOp),
    amend(stock.ExpandShapeOp),
    amend(stock.CollapseShapeOp),
]
