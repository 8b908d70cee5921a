"""Has ops write straight into the tensor where their result ends up, so that bufferization needs no temporary.

T = fill(0, empty()); C[0:4] = T    =>    T = fill(0, C[0:4]); C[0:4] = T
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

from xdsl.ir import Operation, OpResult, SSAValue, Use

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured, structured_ops
from gemmc.dialects.core.views import Slice
from gemmc.passes.analysis.bounds import all_equal
from gemmc.passes.analysis.flow import MATERIALIZE, destinations, is_undefined, pass_on_zeroing, versions
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.reading import reads
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import erase_if_dead, is_available, replace
from gemmc.passes.transform_dialect.state import STEPS, Results, State
from gemmc.passes.transforms.basic_ops import decompose_op


def rewrite_in_destination_passing_style(op: Operation) -> Operation:
    """Of a pad, a generate or a from_elements. Returns the op that gives the result."""
    if not ir.is_a(op, "tensor.pad", "tensor.generate", "tensor.from_elements"):
        raise ir.error(op, f"this step applies to tensor.pad, generate and from_elements, not to {op.name}")
    (result,) = decompose_op(op)
    assert isinstance(result, OpResult)
    return result.op


def _first_write(tensor: SSAValue) -> Use[SSAValue] | None:
    """Where the ops that made a tensor took an empty one of the same shape, of which they read nothing."""
    for newer, older in pairwise(versions(tensor)):
        if not newer.has_one_use() or not isinstance(newer, OpResult):
            return None
        if ir.definer(older, "tensor.empty") and (positions := destinations(newer.op)):
            use = newer.op.operand_uses[positions[newer.index]]
            return use if is_undefined(older) and not reads(use) else None
    return None


def _redirect(use: Use[SSAValue], tensor: SSAValue) -> None:
    user, empty = use.operation, use.operation.operands[use.index]
    user.operands[use.index] = Build.ahead_of(user).cast(tensor, empty.type)
    assert isinstance(empty, OpResult)
    erase_if_dead(empty.op)


def eliminate_empty_tensors(root: Operation) -> None:
    """Those whose result is inserted into another tensor."""
    for op in ir.walk(root, Trait.INSERTS_SLICE, MATERIALIZE):
        use, target = _first_write(op.operands[0]), op.operands[1]
        if not (use and ir.is_tensor(target) and all(is_available(value, use.operation) for value in op.operands[1:])):
            continue
        if op.name == MATERIALIZE:
            _redirect(use, target)
        elif not _is_checked_between(use.operation, op):
            b, view = Build.ahead_of(use.operation), Slice.of(op)
            _redirect(use, b.slice(target, view.offsets, view.sizes, view.strides, view.kept))


def _is_checked_between(early: Operation, late: Operation) -> bool:
    """Whether the slice may only be valid because of a branch or a check that lies between the two."""
    last = Build.ahead_of(late).anchor
    op: Operation | None = early
    while op is not None and op is not last and op.name != "cf.assert":
        op = op.next_op
    return op is not last


def reuse_outputs(root: Operation) -> None:
    """An elementwise op that ignores its output lends that to the ops that make an input, and then works in place."""
    for view in map(Structured.of, structured_ops(root)):
        if view.reductions or len(view.op.results) != 1 or view.reads(len(view.inputs)):
            continue
        (output,) = view.outputs
        for input, map_ in zip(view.inputs, view.maps, strict=False):
            use = _first_write(input) if map_ == view.maps[-1] and input.type == output.type else None
            if use and is_available(output, use.operation) and all_equal(Index.sizes(input), Index.sizes(output)):
                _redirect(use, output)
                view.op.operands[len(view.inputs)] = input
                break


@dataclass(frozen=True)
class EliminateEmptyTensorsPass(Pass):
    """Have ops whose result is inserted into a tensor write into that slice of it."""

    name = "gemmc-eliminate-empty-tensors"

    def run(self, root: Operation) -> None:
        eliminate_empty_tensors(root)


@STEPS.on("bufferization.eliminate_empty_tensors", "structured.eliminate_empty_tensors")
def _eliminate_step(state: State, step: Operation) -> None:
    for op in state.targets(step):
        (reuse_outputs if "structured" in step.name else eliminate_empty_tensors)(op)


@STEPS.on("bufferization.empty_tensor_to_alloc_tensor", consumes=True)
def _alloc_tensor_step(state: State, step: Operation) -> Results:
    made = []
    for op in state.targets(step):
        if op.name != "tensor.empty":
            raise ir.error(op, f"this step applies to tensor.empty, not to {op.name}")
        made.append(Build.before(op).op("bufferization.alloc_tensor", op.operands, (), (), results=op.result_types))
        pass_on_zeroing(op, made[-1].results[0])
        replace(op, made[-1].results)
    return [made]


@STEPS.on("structured.rewrite_in_destination_passing_style", consumes=True)
def _rewrite_step(state: State, step: Operation) -> Results:
    return [[rewrite_in_destination_passing_style(op) for op in state.targets(step)]]
