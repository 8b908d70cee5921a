"""The steps on a whole program for a GPU. A norm, a softmax or an attention becomes one loop over tiles of rows."""

from __future__ import annotations

from math import prod

from xdsl.ir import Operation

from gemmc.dialects.core.structured import Structured
from gemmc.passes.analysis.factors import factors_of, is_product
from gemmc.passes.graph.generics import graphs
from gemmc.passes.graph.narrow_operands import widened_operands
from gemmc.passes.graph.rows import RowLoops, row_groups
from gemmc.passes.schedule.graph import run_on_module, simplify_graph
from gemmc.passes.schedule.script import Script, run_script
from gemmc.passes.schedule.sizes import planned_sizes

_ASSUMED_SIZE = 4096
_ROWS_OF_PRODUCTS = 64
_ELEMENTS = 2048
"""About how many a block takes of a group that has no product."""


def prepare_graph(script: Script, root: Operation) -> None:
    simplify_graph(script, root)
    run_on_module(script, root, "narrow-operands", widened_operands(root))
    if groups := [members for function in graphs(root) for members in row_groups(function)]:
        handles = script.match(root)
        for members in groups:
            products = sum(is_product(Structured.of(op)) for op in members)
            script.run_pass(
                handles[[*members][-1]], "tile-group", "rows", sizes=_sizes(members), parallel=True, products=products
            )
        script.clean()
        run_script(script, root)


def _sizes(members: dict[Operation, RowLoops]) -> list[int]:
    """For each loop of the group's last op. A tile has several rows, and one entry of each other shared loop."""
    views = [Structured.of(op) for op in members]
    last, products = views[-1], [view for view in views if is_product(view)]
    shared = members[last.op]
    lengths = [planned_sizes(last, _ASSUMED_SIZE)[loop] for loop in shared]

    def is_batch(row: int) -> bool:
        return any(all(members[view.op][row] in side.loops for side in factors_of(view) or ()) for view in products)

    row = max(range(len(shared)), key=lambda row: (not is_batch(row), lengths[row] > 1, row))
    widest = max(prod(planned_sizes(view, _ASSUMED_SIZE)) for view in views) // prod(lengths)
    rows = _ROWS_OF_PRODUCTS if products and not is_batch(row) else max(1, _ELEMENTS // max(1, widest))
    return [min(rows, lengths[row]) if loop == shared[row] else int(loop in shared) for loop in last.loops]
