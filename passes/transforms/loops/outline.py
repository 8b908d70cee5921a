"""Moves an op, such as a loop, into a private function of its own.

for i: f(A, i)    =>    def rows(A): for i: f(A, i)
                        rows(A)
"""

from __future__ import annotations

from itertools import chain, count

from xdsl.dialects import builtin
from xdsl.ir import Block, Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.passes.build import Build
from gemmc.passes.rewriting import Mapping, free_values, replace
from gemmc.passes.transform_dialect.arguments import innermost_targets
from gemmc.passes.transform_dialect.state import STEPS, Results, State, columns


def outline(op: Operation, name: str) -> tuple[Operation, Operation]:
    """Returns the function and the call. If the name is taken, it gets a number."""
    outer = list(ir.ancestors(op))
    function = next((parent for parent in outer if parent.name == "func.func"), None)
    module = function and function.parent_op()
    is_bound_to_its_place = ir.is_a(op, Trait.TERMINATOR) or any(
        ir.is_a(parent, Trait.STRUCTURED, Trait.HOLDS_NO_CODE, "gpu") for parent in outer
    )
    if not (function and module) or is_bound_to_its_place or any(map(ir.is_memref, op.results)):
        raise ir.error(op, f"cannot outline this {op.name}; choose a loop in a function, which gives no memref")
    taken = {ir.word(other, "sym_name", "") for other in ir.children(module)}
    name = next(each for each in chain([name], (f"{name}_{number}" for number in count())) if each not in taken)
    used = list(dict.fromkeys(free_values(op)))
    arguments = [value for value in used if not ir.definer(value, Trait.CONSTANT)]
    b, body = Build.before(op), Block(arg_types=[value.type for value in arguments])
    values: Mapping = dict(zip(arguments, body.args, strict=True))
    for constant in filter(None, (ir.definer(value, Trait.CONSTANT) for value in used)):
        b.inside(body).insert(constant.clone(values))
    b.inside(body).op("func.return", b.inside(body).insert(op.clone(values)).results)
    type = builtin.FunctionType.from_lists(body.arg_types, op.result_types)
    new = Build.before(function).op(
        "func.func", blocks=[body], sym_name=name, function_type=type, sym_visibility="private"
    )
    call = b.op("func.call", arguments, results=op.result_types, callee=builtin.SymbolRefAttr(name))
    replace(op, call.results)
    return new, call


@STEPS.on("loop.outline", consumes=True)
def _outline_step(state: State, step: Operation) -> Results:
    return columns((outline(op, ir.word(step, "func_name")) for op in innermost_targets(state, step)), 2)
