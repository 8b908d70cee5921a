"""The two sides of a sum of products, where a side may be computed from several inputs, as a quantized weight is."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from xdsl.ir import SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, projected_dims


class Side(NamedTuple):
    value: SSAValue
    inputs: list[int]
    """Those that it is computed from, the largest first."""
    loops: set[int]
    """Those along which it varies."""


def factors_of(view: Structured, idle: Collection[int] = ()) -> tuple[Side, Side] | None:
    """For `out += left * right`, if both vary along each reduction and share no input. The earlier input's is first.

    Each loop belongs to one of them, but for those that are `idle`.
    """
    combiner = view.combiner() if len(view.outputs) == 1 and view.reductions else None
    product = combiner and combiner.kind == "add" and ir.definer(combiner.value, "arith.mulf", "arith.muli")
    if not product or projected_dims(view.output_maps[0]) is None:
        return None
    left, right = sorted((_factor(view, value) for value in product.operands), key=lambda factor: factor.inputs)
    is_split = bool(left.inputs) and set(left.inputs).isdisjoint(right.inputs)
    spans = left.loops & right.loops >= set(view.reductions) and left.loops | right.loops | set(idle) == set(view.loops)
    return (left, right) if is_split and spans else None


def is_product(view: Structured) -> bool:
    """Whether it is a sum of products that uses a factor more than once, as a matmul does and a dot does not."""
    factors = factors_of(view)
    return factors is not None and factors[0].loops != factors[1].loops


def _factor(view: Structured, value: SSAValue) -> Side:
    sources, loops = {value}, set[int]()
    for op in reversed(view.body.ops):
        if not sources.isdisjoint(op.results):
            sources.update(op.operands)
            if op.name == "linalg.index":
                loops.add(ir.integer(op, "dim"))
    inputs = [number for number in range(len(view.inputs)) if view.body.args[number] in sources]
    inputs.sort(key=lambda number: -len(view.maps[number].used_dims()))
    return Side(value, inputs, loops.union(*(view.maps[number].used_dims() for number in inputs)))
