"""How steps read their arguments and give sizes back."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.errors import Error
from gemmc.passes.analysis.index import Index
from gemmc.passes.build import Build
from gemmc.passes.transform_dialect.state import Item, Misuse, State, parameter


def static_sizes(sizes: Sequence[ir.Mixed], what: str) -> list[int]:
    if ir.dynamic_part(sizes):
        raise Error(f"{what} must be known at compile time; give numbers or parameters")
    return ir.static_part(sizes)


def marked(step: Operation, name: str) -> list[int]:
    """The positions at which a list of flags is set."""
    return [at for at, flag in enumerate(ir.ints(step, name)) if flag]


def require_fixed(step: Operation) -> None:
    if marked(step, "scalable_sizes"):
        raise Misuse("scalable sizes are not supported; give plain numbers")


def require_loops(step: Operation, static: str) -> None:
    if (count := sum(map(bool, ir.ints(step, static)))) != len(step.results) - 1:
        raise Misuse(f"this step makes {count} loop(s), so it needs {count + 1} results, not {len(step.results)}")


def size_items(step: Operation, op: Operation, sizes: Sequence[ir.Mixed]) -> list[Item]:
    """Sizes as the step's result type wants them: parameters, or ops in front of `op` that compute them."""
    if "param" in step.results[0].type.name:
        if ir.dynamic_part(sizes):
            raise ir.error(op, "a parameter cannot hold a size that is dynamic; give the results !transform.any_op")
        return [parameter(size) for size in ir.static_part(sizes)]
    b, items = Build.before(op), list[Item]()
    for size in sizes:
        if (source := ir.definer(value := b.ssa(size))) is None or len(source.results) > 1:
            map, operands = b.affine_map([Index.leaf(value)])
            source = b.op("affine.apply", operands, results=[ir.INDEX], map=map)
        items.append(source)
    return items


def innermost_targets(state: State, step: Operation) -> list[Operation]:
    return sorted(dict.fromkeys(state.targets(step)), key=lambda op: -len(list(ir.ancestors(op))))
