"""The affine ops. They take any map, products of symbols included."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import AffineMapAttr, AffineSetAttr, ArrayAttr, DenseArrayBase, DenseIntOrFPElementsAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from gemmc.dialects.affine.syntax import (
    REDUCTIONS,
    AccessSyntax,
    BasisSyntax,
    IfSyntax,
    MapSyntax,
    ParallelSyntax,
    basis,
    parallel_bounds,
)
from gemmc.dialects.core import ir
from gemmc.dialects.core.classes import FLAG
from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import PURE, READS, WRITES, YIELDS, Aliasing, Bounds, Trait
from gemmc.dialects.core.rules import ends_own_dialect, ends_with, require, same_types


def _rests_on(values: Sequence[SSAValue], through: Sequence[str], accept: Callable[[SSAValue], bool]) -> bool:
    """Whether the values are accepted ones, or come from such through ops of these kinds."""
    pending, seen = list(values), set(values)
    while pending:
        if accept(value := pending.pop()):
            continue
        if (op := ir.definer(value)) is None or not ir.is_a(op, *through):
            return False
        pending += set(op.operands) - seen
        seen.update(op.operands)
    return True


def _are_symbols(values: Sequence[SSAValue]) -> bool:
    def is_fixed(value: SSAValue) -> bool:
        parent = value.owner.parent_op()
        return parent is None or parent.name == "func.func" or bool(ir.definer(value, Trait.SIZE))

    return _rests_on(values, (Trait.AFFINE_EXPRESSION, Trait.EXPANDED, "arith"), is_fixed)


def _is_dimension(value: SSAValue) -> bool:
    if isinstance(owner := value.owner, Block) and (loop := owner.parent_op()) and ir.is_a(loop, "affine"):
        return loop.name == "affine.parallel" or value is owner.args[0]
    return _are_symbols([value])


def _counted(op: Operation, map: AffineMap, operands: Sequence[SSAValue]) -> None:
    count = map.num_dims + map.num_symbols
    require(op, len(operands) == count, f"needs {count} operand(s) for its map, not {len(operands)}")


def _analyzable(op: Operation, map: AffineMap, operands: Sequence[SSAValue]) -> None:
    _counted(op, map, operands)
    remedy = "use scf and memref ops instead"
    fits = _rests_on(
        operands[: map.num_dims], ("affine.apply", "affine.linearize_index", "affine.delinearize_index"), _is_dimension
    )
    require(op, fits, f"has a dimension that is no affine function of affine.for variables; {remedy}")
    require(op, _are_symbols(operands[map.num_dims :]), f"has a symbol that may vary within a loop; {remedy}")


def _application(op: Operation) -> None:
    _counted(op, ir.affine_map(op), op.operands)
    require(op, ir.affine_map(op).results, "needs a map with a result")


def _access(op: Operation) -> None:
    memref, *indices = op.operands if op.results else op.operands[1:]
    map = ir.affine_map(op)
    require(op, len(map.results) == ir.rank(memref), f"needs {ir.rank(memref)} indices for {memref.type}")
    _analyzable(op, map, indices)


def _for(op: Operation) -> None:
    for name, operands in zip(("lowerBoundMap", "upperBoundMap"), ir.segments(op), strict=False):
        require(op, ir.affine_map(op, name).results, "needs a result in the map of each bound")
        _analyzable(op, ir.affine_map(op, name), operands)
    require(op, ir.integer(op, "step") > 0, f"needs a positive step, not {ir.integer(op, 'step')}")
    ends_with(op, "affine.yield", op.result_types)


def _if(op: Operation) -> None:
    condition = ir.attribute(op, "condition", AffineSetAttr).data
    _analyzable(op, AffineMap(condition.num_dims, condition.num_symbols, ()), op.operands)
    require(op, op.regions[1].first_block or not op.results, "needs an else, as it has results")
    for region in range(2 if op.regions[1].first_block else 1):
        ends_with(op, "affine.yield", op.result_types, region)


def _parallel(op: Operation) -> None:
    steps, kinds = ir.ints(op, "steps"), ir.ints(op, "reductions")
    same_types(op, "variables", ir.body(op).arg_types, [ir.INDEX] * len(steps))
    require(op, min(steps, default=1) > 0, "needs positive steps")
    for map, operands, counts in parallel_bounds(op):
        fits = len(counts) == len(steps) and all(counts) and sum(counts) == len(map.results)
        require(op, fits, "needs a lower and an upper bound for each variable")
        _analyzable(op, map, operands)
    require(op, len(kinds) == len(op.results), "needs a reduction for each result")
    for kind, result in zip(kinds, op.results, strict=True):
        name = REDUCTIONS[kind]
        fits = name != "assign" and (ir.is_float(result) if name.endswith("f") else ir.is_integer(result))
        require(op, fits and not ir.rank(result), f"cannot reduce {result.type} with '{name}'")
    ends_with(op, "affine.yield", op.result_types)


def _basis(op: Operation) -> None:
    sizes = basis(op)
    count = len(ir.segments(op)[0] if op.name == "affine.linearize_index" else op.results)
    require(op, count and count - len(sizes) in (0, 1), "needs a size for each index, or for each but the first")
    require(op, all(size > 0 for size in sizes if isinstance(size, int)), "needs positive sizes")


_EXPRESSION = PURE.but(Trait.AFFINE_EXPRESSION)
_LOOP = PURE.but(Trait.AFFINE_STATEMENT, Trait.LOOP_LIKE, Trait.REPEATS, Trait.OPEN, aliasing=Aliasing.UNKNOWN)

DIALECT = Declarations("affine")
DIALECT.declare("apply min", _EXPRESSION, _application, syntax=MapSyntax)
DIALECT.declare(
    "max",
    _EXPRESSION,
    _application,
    signature="arguments:index* -> result:index",
    syntax=MapSyntax,
    properties={"map": AffineMapAttr},
)
for _name, _record in (("load", READS), ("store", WRITES)):
    _record = _record.but(Trait.AFFINE_STATEMENT, bounds=Bounds.WHEN_LOWERED)
    DIALECT.declare(_name, _record, _access, syntax=AccessSyntax)
    DIALECT.declare(f"vector_{_name}", _record.but(Trait.EXPANDED), _access, syntax=AccessSyntax)
DIALECT.declare("for", _LOOP, _for)
DIALECT.declare("yield", YIELDS, ends_own_dialect)
DIALECT.declare(
    "if",
    PURE.but(Trait.AFFINE_STATEMENT, Trait.EXPANDED, Trait.BRANCH, Trait.OPEN, aliasing=Aliasing.UNKNOWN),
    _if,
    signature="arguments:index* then:region otherwise:region -> res:any*",
    syntax=IfSyntax,
    properties={"condition": AffineSetAttr},
    replaces_xdsl=True,
)
DIALECT.declare(
    "parallel",
    _LOOP.but(Trait.EXPANDED, Trait.CONCURRENT),
    _parallel,
    signature="arguments:index* body:region -> res:any*",
    syntax=ParallelSyntax,
    properties={
        **dict.fromkeys(("reductions", "steps"), ArrayAttr),
        **dict.fromkeys(("lowerBoundsMap", "upperBoundsMap"), AffineMapAttr),
        **dict.fromkeys(("lowerBoundsGroups", "upperBoundsGroups"), DenseIntOrFPElementsAttr),
    },
    replaces_xdsl=True,
)
DIALECT.declare(
    "linearize_index",
    PURE.but(Trait.AFFINE_STATEMENT, Trait.EXPANDED),
    _basis,
    signature="indices:index* sizes:index* -> result:index",
    syntax=BasisSyntax,
    properties={"static_basis": DenseArrayBase, "disjoint": FLAG},
)
DIALECT.declare(
    "delinearize_index",
    PURE.but(Trait.AFFINE_STATEMENT, Trait.EXPANDED, speculatable=False),
    _basis,
    signature="index:index sizes:index* -> res:index*",
    syntax=BasisSyntax,
    properties={"static_basis": DenseArrayBase},
)
