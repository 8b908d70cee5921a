"""Verifier rules for affine."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from gemmc.dialects.core import ir
from gemmc.dialects.core.rules import Rule, ends_with, require, rule_table

RULES: dict[str, Rule] = {}
rule = rule_table(RULES)


def _rests_on(values: Sequence[SSAValue], through: tuple[str, ...], accept: Callable[[SSAValue], bool]) -> bool:
    """Whether the values are accepted ones, or come from such through ops whose names begin in these ways."""
    pending, seen = list(values), set(values)
    while pending:
        if accept(value := pending.pop()):
            continue
        if (op := ir.definer(value)) is None or not op.name.startswith(through):
            return False
        pending += set(op.operands) - seen
        seen.update(op.operands)
    return True


def _are_symbols(values: Sequence[SSAValue]) -> bool:
    def is_fixed(value: SSAValue) -> bool:
        parent = value.owner.parent_op()
        return parent is None or parent.name == "func.func" or bool(ir.definer(value, "memref.dim", "tensor.dim"))

    return _rests_on(values, ("affine.apply", "affine.min", "affine.max", "arith."), is_fixed)


def _is_dimension(value: SSAValue) -> bool:
    if isinstance(owner := value.owner, Block) and (loop := owner.parent_op()) and loop.name == "affine.for":
        return value is owner.args[0]
    return _are_symbols([value])


def _counted(op: Operation, map: AffineMap, operands: Sequence[SSAValue]) -> None:
    count = map.num_dims + map.num_symbols
    require(op, len(operands) == count, f"needs {count} operand(s) for its map, not {len(operands)}")


def _analyzable(op: Operation, map: AffineMap, operands: Sequence[SSAValue]) -> None:
    _counted(op, map, operands)
    remedy = "use scf and memref ops instead"
    fits = _rests_on(operands[: map.num_dims], ("affine.apply",), _is_dimension)
    require(op, fits, f"has a dimension that is no affine function of affine.for variables; {remedy}")
    require(op, _are_symbols(operands[map.num_dims :]), f"has a symbol that may vary within a loop; {remedy}")


@rule("affine.apply", "affine.min", "affine.max")
def _application(op: Operation) -> None:
    _counted(op, ir.affine_map(op), op.operands)
    require(op, ir.affine_map(op).results, "needs a map with a result")


@rule("affine.load", "affine.store", "affine.vector_load", "affine.vector_store")
def _access(op: Operation) -> None:
    memref, *indices = op.operands[not op.results :]
    map = ir.affine_map(op)
    require(op, len(map.results) == ir.rank(memref), f"needs {ir.rank(memref)} indices for {memref.type}")
    _analyzable(op, map, indices)


@rule("affine.for")
def _for(op: Operation) -> None:
    for name, operands in zip(("lowerBoundMap", "upperBoundMap"), ir.segments(op), strict=False):
        require(op, ir.affine_map(op, name).results, "needs a result in the map of each bound")
        _analyzable(op, ir.affine_map(op, name), operands)
    require(op, ir.integer(op, "step") > 0, f"needs a positive step, not {ir.integer(op, 'step')}")
    ends_with(op, "affine.yield", op.result_types)
