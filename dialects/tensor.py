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
    var_operand_def,
)

from gemmc.dialects import ir
from gemmc.dialects.syntax import CheckedByVerifier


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
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = stock.InsertSliceOp.assembly_format
    custom_directives = (DynamicIndexList,)


class PadOp(CheckedByVerifier, stock.PadOp):
    pass


OPS = [ParallelInsertSliceOp, PadOp]
