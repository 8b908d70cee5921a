"""Folds of integer arithmetic, affine maps and sizes."""

from __future__ import annotations

import operator
from collections.abc import Callable

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import INTEGER_PREDICATES, to_attribute
from gemmc.passes.analysis.bounds import at_most, equal
from gemmc.passes.analysis.index import Index, Size, Term, map_results
from gemmc.passes.build import Build, needed
from gemmc.passes.canonicalize.folds import Folds, become
from gemmc.passes.rewriting import erase

FOLDS = Folds()
# The function, and the right operand that changes nothing.
_INTEGER: dict[str, tuple[Callable[[int, int], int], int | None]] = {
    "arith.addi": (operator.add, 0),
    "arith.subi": (operator.sub, 0),
    "arith.muli": (operator.mul, 1),
    "arith.andi": (operator.and_, -1),
    "arith.ori": (operator.or_, 0),
    "arith.xori": (operator.xor, 0),
    "arith.minsi": (min, None),
    "arith.maxsi": (max, None),
}
_QUOTIENTS: dict[str, Callable[[int, int], int]] = {
    **dict.fromkeys(("arith.divsi", "arith.divui", "arith.floordivsi"), operator.floordiv),
    **dict.fromkeys(("arith.remsi", "arith.remui"), operator.mod),
    **dict.fromkeys(("arith.ceildivsi", "arith.ceildivui"), lambda a, b: -(-a // b)),
}


@FOLDS.on(*_INTEGER, *_QUOTIENTS)
def _integer(op: Operation) -> bool:
    (left, right), type = map(ir.constant_int, op.operands), op.results[0].type
    function, neutral = _INTEGER.get(op.name) or (_QUOTIENTS[op.name], None)
    if left is not None and right is not None and (op.name in _INTEGER or (left >= 0 and right > 0)):
        half = 1 << ir.bits(type) - 1
        return become(op, Build.before(op).constant((function(left, right) + half) % (2 * half) - half, type))
    if neutral is None:
        return False
    if left == neutral and op.name != "arith.subi":
        return become(op, op.operands[1])
    return right == neutral and become(op, op.operands[0])


@FOLDS.on("arith.cmpi")
def _comparison(op: Operation) -> bool:
    predicate, (left, right) = INTEGER_PREDICATES[ir.integer(op, "predicate")], map(Index.leaf, op.operands)
    constants = not (left.terms or right.terms)
    # Until --guard has marked what may wrap, the prover takes all arithmetic to be exact. Loop bounds and sizes are.
    computed = any(ir.definer(operand, *_INTEGER) for operand in op.operands)
    if predicate[0] == "u" or computed or not (constants or op.operands[0].type == ir.INDEX):
        return False
    if predicate in ("eq", "ne"):
        true, false = equal(left, right), at_most(left + 1, right) or at_most(right + 1, left)
    else:
        left, right = (left, right) if predicate[1] == "l" else (right, left)
        left += predicate[2] == "t"
        true, false = at_most(left, right), at_most(right + 1, left)
    holds = true != (predicate == "ne")
    return (true or false) and become(op, Build.before(op).constant(holds, op.results[0].type))


@FOLDS.on("arith.select")
def _select(op: Operation) -> bool:
    condition, first, second = op.operands
    known = 1 if first is second or _is_full_mask(condition) else ir.constant(condition)
    return known is not None and become(op, first if known else second)


def _is_full_mask(value: SSAValue) -> bool:
    mask = ir.definer(value, "vector.create_mask")
    return mask is not None and all(map(at_most, ir.shape(value) or (1,), mask.operands))


@FOLDS.on("cf.assert")
def _assertion(op: Operation) -> bool:
    if holds := bool(ir.constant(op.operands[0])):
        erase(op)
    return holds


@FOLDS.on("tensor.dim", "memref.dim")
def _dim(op: Operation) -> bool:
    result, size = op.results[0], Index.of(op.results[0])
    settled = size.atom is result or (isinstance(size.atom, Size) and size.atom.array is op.operands[0])
    return not settled and become(op, Build.before(op).ssa(size))


@FOLDS.on("affine.apply", "affine.min", "affine.max")
def _affine(op: Operation) -> bool:
    def opened(operand: ir.Mixed) -> Index:
        inner = None if isinstance(operand, int) else ir.definer(operand, "affine.apply")
        if inner and len(inner.operands) + len(op.operands) <= 8 and _is_linear(inner):
            return map_results(inner, [Index.leaf(value) for value in inner.operands])[0]
        return Index.leaf(operand)

    written = map_results(op, [Index(0, {operand: 1}) for operand in op.operands])
    forms = needed(map_results(op, [opened(operand) for operand in op.operands]), least=op.name != "affine.max")
    if any(_has_bad_divisor(form) for form in forms):  # That fails when it runs, and is invalid in a map.
        return False
    b = Build.before(op)
    if len(forms) == 1 and (op.name != "affine.apply" or forms[0].atom in op.operands or not Index.of(forms[0]).terms):
        return become(op, b.ssa(forms[0]))
    if forms == written:
        return False
    map, operands = b.affine_map(forms)
    op.set_operands(operands)
    op.properties["map"] = to_attribute(map)
    return True


def _has_bad_divisor(form: Index) -> bool:
    for kind, left, right in (atom for atom in form.terms if isinstance(atom, Term)):
        is_bad = kind == Kind.FloorDiv and right.static is not None and right.static < 1
        if is_bad or _has_bad_divisor(left) or _has_bad_divisor(right):
            return True
    return False


def _is_linear(apply: Operation) -> bool:
    """Composing anything else can double a map's size at each step."""
    (form,) = map_results(apply, [Index.leaf(value) for value in apply.operands])
    return set(form.leaves()) == form.terms.keys()
