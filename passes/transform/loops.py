"""The steps on loops and on whole functions."""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.dialects import ir
from gemmc.passes.hoist import hoist_subsets
from gemmc.passes.licm import licm
from gemmc.passes.one_shot import LAYOUTS, one_shot_bufferize
from gemmc.passes.peel import peel
from gemmc.passes.transform.state import Results, State, Steps, columns
from gemmc.passes.unroll import unroll

STEPS = Steps()


def _innermost_first(state: State, step: Operation) -> list[Operation]:
    return sorted(dict.fromkeys(state.targets(step)), key=lambda op: -len(list(ir.ancestors(op))))


@STEPS.on("loop.peel", consumes=True)
def _peel(state: State, step: Operation) -> Results:
    peeled = {}
    for loop in _innermost_first(state, step):
        parts = peel(loop, front := ir.flag(step, "peel_front"))
        peeled[loop] = parts[::-1] if front else parts  # The main loop comes first.
        if None in parts and ir.flag(step, "fail_if_already_divisible"):
            raise ir.error(loop, "the loop has no short iteration to peel; drop fail_if_already_divisible")
    return columns((peeled[loop] for loop in state.targets(step)), 2)


@STEPS.on("loop.unroll", consumes=True)
def _unroll(state: State, step: Operation) -> None:
    for loop in _innermost_first(state, step):
        unroll(loop, ir.integer(step, "factor"))


@STEPS.on("apply_licm")
def _licm(state: State, step: Operation) -> None:
    for loop in _innermost_first(state, step):
        licm(loop)


@STEPS.on("loop.hoist_loop_invariant_subsets")
def _hoist_subsets(state: State, step: Operation) -> None:
    for loop in state.targets(step):
        hoist_subsets(loop)


@STEPS.on("structured.hoist_redundant_vector_transfers", consumes=True)
def _hoist_transfers(state: State, step: Operation) -> Results:
    for function in state.targets(step):
        hoist_subsets(function)
    return [state.targets(step)]


@STEPS.on("bufferization.one_shot_bufferize", consumes=True)
def _bufferize(state: State, step: Operation) -> Results:
    layout = LAYOUTS[ir.integer(step, "function_boundary_type_conversion", 0)]
    for op in state.targets(step):
        one_shot_bufferize(
            op, ir.flag(step, "bufferize_function_boundaries"), layout, ir.flag(step, "test_analysis_only")
        )
    return [state.targets(step)]
