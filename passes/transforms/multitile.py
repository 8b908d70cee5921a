"""Two neighbouring tile sizes that cover a loop exactly, to be used with a split.

13 rows, target 3    =>    rows 0 to 4 in tiles of 2, rows 4 to 13 in tiles of 3
"""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.passes.analysis.index import Index
from gemmc.passes.build import Build
from gemmc.passes.transform_dialect.arguments import size_items
from gemmc.passes.transform_dialect.state import STEPS, Results, State, columns
from gemmc.passes.transforms.cut import require_loop, require_positive
from gemmc.passes.transforms.domain import domain_of


class MultitileSizes(NamedTuple):
    low: ir.Mixed
    high: ir.Mixed
    point: ir.Mixed
    """Where the tiles of the low size end."""


def multitile_sizes(op: Operation, dimension: int, target: int, divisor: int = 1) -> MultitileSizes:
    """Sizes near the target that are multiples of `divisor`."""
    view = domain_of(op)
    require_loop(view, dimension)
    require_positive(op, "target size", target)
    require_positive(op, "divisor", divisor)
    b, size = Build.before(op), view.extent(dimension)
    if (size.static or 0) % divisor:
        problem = f"{divisor} does not divide the {size.static} iterations of {view.loop_names[dimension]}"
        raise ir.error(op, f"{problem}; choose a divisor that does")
    units = size // divisor
    tiles = Index.leaf(b.maximum(1, units.ceildiv(-(-target // divisor))))
    low = Index.leaf(b.maximum(1, units // tiles)) * divisor
    return MultitileSizes(b.index(low), b.index(low + divisor), b.index(low * (tiles - units % tiles)))


@STEPS.on("structured.multitile_sizes")
def _multitile_sizes_step(state: State, step: Operation) -> Results:
    options = ir.integer(step, "dimension"), ir.integer(step, "target_size"), ir.integer(step, "divisor", 1)
    return columns((size_items(step, op, multitile_sizes(op, *options)) for op in state.targets(step)), 3)
