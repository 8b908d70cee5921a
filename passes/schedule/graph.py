"""The first steps on a whole program, which are the same for each target."""

from __future__ import annotations

__lazy_modules__ = ["gemmc.passes.graph.bodies", "gemmc.passes.graph.move_factors", "gemmc.passes.graph.sizes"]

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.passes.analysis.effects import symbol
from gemmc.passes.graph.bind import KERNEL
from gemmc.passes.graph.bodies import small_powers
from gemmc.passes.graph.generics import DECOMPOSED, graphs, window_loops
from gemmc.passes.graph.groups import groups_among
from gemmc.passes.graph.move_factors import has_factors_to_move
from gemmc.passes.graph.sizes import has_computed_sizes
from gemmc.passes.schedule.script import Script, run_script


def has_graph(root: Operation) -> bool:
    """Whether the automatic schedule cuts a function into kernels."""
    return root.name == "builtin.module" and any(map(_is_graph, graphs(root)))


def _is_graph(function: Operation) -> bool:
    """Whether it does more on tensors than one group does."""
    ops = [op for op in ir.body(function).ops if op.results and ir.is_tensor(op.results[0])]
    if any(op.name == "func.call" and ir.has(symbol(op, "callee"), KERNEL) for op in ops):
        return False
    groups = groups_among(op for op in ops if ir.is_a(op, Trait.STRUCTURED))
    is_decomposed = any(ir.is_a(op, *DECOMPOSED) for op in ops)
    return len(groups) > 1 or is_decomposed or any(window_loops(group.anchor) for group in groups)


def run_on_module(script: Script, root: Operation, name: str, is_wanted: object = True) -> None:
    """A step is written only if it has something to do."""
    if is_wanted:
        script.run_on_root(name, "module")
        run_script(script, root)


def simplify_graph(script: Script, root: Operation) -> None:
    run_on_module(script, root, "resolve-sizes", any(map(has_computed_sizes, graphs(root))))
    run_on_module(script, root, "expand-powers", small_powers(root))
    run_on_module(script, root, "simplify-graph")
    run_on_module(script, root, "move-factors", any(map(has_factors_to_move, graphs(root))))
