"""Puts the body of each gpu.func into the launches that name it.

func k(x): ...; launch_func k(A)    =>    launch: ... with A for x
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import to_attribute
from gemmc.dialects.core.classes import group
from gemmc.dialects.gpu import types as gpu
from gemmc.dialects.gpu.modules import launched, parameters, sizes_of
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.graph.bind import unused_name
from gemmc.passes.lowering.gpu.kernel import NAME
from gemmc.passes.rewriting import copy_body, erase, move, replace


def inline_kernels(root: Operation) -> None:
    """A kernel works on copies of the host's memory, so registering that has nothing left to do."""
    modules = ir.walk(root, "gpu.module")
    for module in modules:
        _move_globals_out(module)
    for op in ir.walk(root, "gpu.launch_func"):
        _inline(op)
    for op in (*modules, *ir.walk(root, "gpu.host_register", "gpu.host_unregister")):
        erase(op)


def _move_globals_out(module: Operation) -> None:
    uses = [(op, ir.word(op, "name")) for op in ir.walk(module, "memref.get_global")]
    for old, variable in ir.symbols(module, "memref.global").items():
        variable.properties["sym_name"] = StringAttr(new := unused_name(module, old))
        move(variable, Build.before(module))
        for op in (op for op, name in uses if name == old):
            op.properties["name"] = SymbolRefAttr(new)


def _inline(op: Operation) -> None:
    function, b = launched(op), Build.before(op)
    assert function is not None
    _, workgroup, private = parameters(function)
    grid, block, cluster = (sizes_of(op, name) for name in ("grid", "block", "cluster"))
    launch = gpu.launch(b, grid, block, cluster, next(iter(group(op, "shared")), None))
    launch.attributes[NAME] = StringAttr(ir.word(function, "sym_name"))
    if workgroup:
        launch.attributes[gpu.ATTRIBUTIONS] = to_attribute(len(workgroup))
    body = ir.body(launch)
    buffers = [body.insert_arg(buffer.type, len(body.args)) for buffer in (*workgroup, *private)]
    copy_body(Build.before(ir.terminator(launch)), ir.body(function), [*group(op, "arguments"), *buffers])
    replace(op, b.op("gpu.wait", (), results=op.result_types).results if op.results else ())


@dataclass(frozen=True)
class InlineKernelsPass(Pass):
    """Turn each gpu.launch_func into a gpu.launch that holds its kernel, and erase each gpu.module."""

    name = "gemmc-inline-kernels"

    def run(self, root: Operation) -> None:
        inline_kernels(root)
