"""The steps that turn a whole program into kernels, and that tile those which hold a group of rows."""

from __future__ import annotations

from math import prod

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, plain_dims
from gemmc.passes.analysis.bounds import highest
from gemmc.passes.analysis.factors import factors_of, is_product
from gemmc.passes.analysis.loops import extent
from gemmc.passes.graph.bind import KERNEL
from gemmc.passes.graph.generics import graphs
from gemmc.passes.graph.layouts import has_windows
from gemmc.passes.graph.masks import find_mask
from gemmc.passes.graph.rows import RowLoops, row_groups
from gemmc.passes.schedule.cpu.problem import ASSUMED_SIZE
from gemmc.passes.schedule.graph import run_on_module, simplify_graph
from gemmc.passes.schedule.script import Script, run_script
from gemmc.passes.schedule.sizes import ceil_div, planned_sizes
from gemmc.target import Target

_MOST_ROWS = 4
"""Of a tile whose vectors run along its rows: enough that their sums do not wait for each other."""


def prepare_graph(script: Script, root: Operation, target: Target) -> None:
    simplify_graph(script, root)
    run_on_module(script, root, "choose-layouts", any(map(has_windows, graphs(root))))
    run_on_module(script, root, "outline-kernels")
    kernels = (function for function in ir.functions(root) if ir.has(function, KERNEL))
    if groups := [members for kernel in kernels for members in row_groups(kernel)]:
        handles = script.match(root)
        for members in groups:
            script.run_pass(handles[[*members][-1]], "tile-group", "rows", **_tiles(members, target))
        script.clean()
        run_script(script, root)


def _tiles(members: dict[Operation, RowLoops], target: Target) -> dict[str, object]:
    """The options of gemmc-tile-group."""
    views = [Structured.of(op) for op in members]
    last, products = views[-1], [view for view in views if is_product(view)]
    first = next(view for view in views if view.reductions and not is_product(view))
    lanes, rows = target.lanes(4), range(len(members[last.op]))
    lengths = [planned_sizes(last, ASSUMED_SIZE)[loop] for loop in members[last.op]]
    columns = prod(planned_sizes(first, ASSUMED_SIZE)) // prod(lengths)

    def is_batch(row: int) -> bool:
        return any(all(members[view.op][row] in factor.loops for factor in factors_of(view) or ()) for view in products)

    sizes = [1] * len(rows)
    row = max(
        (row for row in rows if not is_batch(row)), key=lambda row: (lengths[row] >= lanes, row), default=rows[-1]
    )
    is_adjacent = members[first.op][row] in plain_dims(first.maps[0])[-1:]
    is_across = lengths[row] >= lanes and not is_batch(row) and (bool(products) or is_adjacent or columns < 4 * lanes)
    if is_across:
        sizes[row] = min(ceil_div(lengths[row], lanes), target.registers // 8) * lanes
    elif products:
        sizes = [1 if is_batch(row) else min(lengths[row], lanes) for row in rows]
    elif highest(extent(last, members[last.op][row])):
        sizes[row] = max(size for size in range(1, _MOST_ROWS + 1) if lengths[row] % size == 0)
    by_loop = dict(zip(members[last.op], sizes, strict=True))
    options: dict[str, object] = {"sizes": [by_loop.get(loop, 0) for loop in last.loops]}
    if is_across:
        options["across"] = members[last.op][row]
    cycles = sum(prod(planned_sizes(view, ASSUMED_SIZE)) for view in views) / lanes
    if target.threads > 1 and cycles >= 2 * target.costs.thread_cycles:
        options["parallel"] = True
    if is_across and products and columns >= 4 * sizes[row] and find_mask(members, row):
        options["skips"] = True
    return options
