"""Whether anything depends on what a tensor holds."""

from __future__ import annotations

from xdsl.ir import SSAValue, Use

from gemmc.dialects import structured, views
from gemmc.dialects.structured import Structured
from gemmc.dialects.views import Loop, Slice, Transfer
from gemmc.passes.analysis.boxes import is_whole, overwrites
from gemmc.passes.analysis.cover import Cover
from gemmc.passes.analysis.flow import MATERIALIZE

TENSOR_VIEWS = ("tensor.extract_slice", "tensor.cast", "tensor.collapse_shape", "tensor.expand_shape")


def is_read(tensor: SSAValue) -> bool:
    return any(map(reads, tensor.uses))


def reads(use: Use) -> bool:
    op = use.operation
    if op.name in TENSOR_VIEWS:
        return is_read(op.results[0])
    if op.name in structured.NAMES:
        return Structured.of(op).reads(use.index)
    if op.name in views.LOOPS:
        cover = Cover.of(op, use.index - Loop.of(op).init_position(0))
        if cover is None or not all(repeat.always_runs for repeat in cover.repeats):
            return True
        return any(is_read(extract.results[0]) for extract in cover.extracts)
    if use.index == 1 and op.name == "vector.transfer_write":
        return not overwrites(Transfer.of(op))
    if use.index == 1 and op.name == "tensor.insert_slice":
        return not is_whole(Slice.of(op))
    return op.name != "tensor.dim" and (op.name, use.index) != (MATERIALIZE, 1)
