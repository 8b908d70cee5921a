"""Gives the constants of a function that is on the device a place in the device's memory."""

from __future__ import annotations

from xdsl.dialects.builtin import DictionaryAttr
from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import array_of
from gemmc.dialects.gemmc import ON_DEVICE
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.effects import symbol
from gemmc.passes.graph.bind import update_type
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.rewriting import replace


def _uses(function: Operation) -> dict[Operation, list[Operation]]:
    """Each constant global, with the ops that get it."""
    found: dict[Operation, list[Operation]] = {}
    for op in ir.walk(function, "memref.get_global") if ir.has(function, ON_DEVICE) else ():
        if not gpu.is_shared(op.results[0]) and ir.has(constant := symbol(op, "name"), "constant"):
            found.setdefault(constant, []).append(op)
    return found


def pass_constants(root: Operation) -> dict[Operation, list[Operation]]:
    """Make them further arguments, for the caller to keep on the device. Returns each function's globals."""
    passed: dict[Operation, list[Operation]] = {}
    calls = {ir.word(call, "callee") for call in ir.walk(root, "func.call")}
    for function in (each for each in ir.functions(root) if ir.word(each, "sym_name") not in calls):
        body, uses = ir.body(function), _uses(function)
        for constant, ops in uses.items():
            argument = body.insert_arg(constant.properties["type"], len(body.args))
            for op in ops:
                replace(op, [argument])
        if ir.has(function, "arg_attrs"):
            function.properties["arg_attrs"] = array_of(
                [*ir.array(function, "arg_attrs"), *[DictionaryAttr({})] * len(uses)]
            )
        update_type(function)
        passed[function] = list(uses)
    needed = {symbol(op, "name") for op in ir.walk(root, "memref.get_global")}
    for constant in {constant for constants in passed.values() for constant in constants} - needed:
        ir.body(root).detach_op(constant)
    return passed


def upload_constants(root: Operation) -> None:
    """Have each call copy them to the device."""
    for function in ir.functions(root):
        body = ir.body(function)
        for ops in _uses(function).values():
            b = KernelBuild(body, body.first_op, ops[0].location)
            host = b.insert(ops[0].clone()).results[0]
            copy = b.allocate(ir.shape(host), host)
            b.op("gpu.memcpy", (), copy, host)
            KernelBuild.before(ir.terminator(function)).release(copy)
            for op in ops:
                replace(op, [copy])
