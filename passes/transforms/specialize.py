"""Specialization: a linalg.generic becomes the named op with the same maps, conversions and body.

generic(m, n, k): C[m, n] += A[m, k] * B[n, k]    =>    matmul(A, B, C), with B indexed by (n, k)
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import Property, array_of
from gemmc.dialects.core.named_ops import CONTRACTIONS, named_maps
from gemmc.dialects.core.structured import Structured, projected_dims, projection, structured_ops
from gemmc.dialects.linalg.bodies import BINARY, UNARY
from gemmc.dialects.linalg.syntax import TAKES_MAPS, TypeFnAttr, named_op
from gemmc.errors import Error
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import is_valid, replace
from gemmc.passes.transform_dialect.state import STEPS, Results, State
from gemmc.passes.transforms.cut import order_refusal, overlap_refusal

_Candidate = tuple[str, dict[str, Property]]
_TRANSPOSABLE = {3: "linalg.matmul", 4: "linalg.batch_matmul"}
_TAKES_CAST = (*TAKES_MAPS, "linalg.contract", "linalg.copy")
_LONGEST_BODY = 8


def specialize(op: Operation) -> Operation:
    """Write a structured op as a named one, and return that."""
    if (named := try_specialize(op)) is None:
        problem = "no named op has the maps and the body of this linalg.generic; leave it as it is"
        raise overlap_refusal(Structured.of(op)) or ir.error(op, problem)
    return named


def try_specialize(op: Operation) -> Operation | None:
    view = Structured.of(op)
    if op.name != "linalg.generic":
        return op
    if len(view.outputs) != 1 or len(view.body.ops) > _LONGEST_BODY:
        return None
    if order_refusal(view):  # A named op has its own order of loops.
        return None
    for name, attributes in _candidates(view):
        for cast in (None, TypeFnAttr("cast_unsigned")) if name in _TAKES_CAST else (None,):
            if named := _equivalent(view, name, {**attributes, "cast": cast}):
                named.attributes.update(op.attributes)
                named.location = op.location
                replace(op, Build.before(op).insert(named).results)
                return named
    return None


def _candidates(view: Structured) -> Iterator[_Candidate]:
    """The named ops whose maps fit, once the loops are renamed."""
    dims = [picked for map in view.maps if (picked := projected_dims(map)) is not None]
    if len(dims) < len(view.maps):
        return
    *inputs, output = dims
    if view.reductions:
        yield from _contractions(view, dims) if len(inputs) == 2 else ()
    elif all(picked == output for picked in inputs) and all(map(ir.is_array, view.inputs)):
        yield from ((f"linalg.{name}", {}) for name in ("copy", *UNARY, *BINARY, "select"))
    elif len(inputs) == 1 and not ir.is_array(view.inputs[0]):
        yield "linalg.fill", {}
    elif len(inputs) == 1 and len(inputs[0]) == len(output):
        yield "linalg.transpose", {"permutation": [inputs[0].index(loop) for loop in output]}
    elif len(inputs) == 1 and inputs[0] == tuple(loop for loop in output if loop in inputs[0]):
        yield "linalg.broadcast", {"dimensions": [at for at, loop in enumerate(output) if loop not in inputs[0]]}


def _contractions(view: Structured, dims: list[tuple[int, ...]]) -> Iterator[_Candidate]:
    for name in CONTRACTIONS:
        if _pattern([projected_dims(map) or () for map in named_maps(name)]) == _pattern(dims):
            yield name, {}
    order = [*dims[-1], *view.reductions]
    if len(view.reductions) == 1 and len(order) == len(view.loops) and len(order) in _TRANSPOSABLE:
        name = _TRANSPOSABLE[len(order)]
        maps = [projection(len(order), [order.index(loop) for loop in picked]) for picked in dims]
        if [map.used_dims() for map in maps] == [map.used_dims() for map in named_maps(name)]:
            yield name, {"indexing_maps": array_of(maps)}
    if set(dims[0]) & set(dims[1]) >= set(view.reductions) and {*dims[0], *dims[1]} == set(view.loops):
        yield "linalg.contract", {"indexing_maps": array_of(view.maps)}


def _pattern(dims: list[tuple[int, ...]]) -> list[list[int]]:
    """The loops of each operand, numbered by first appearance."""
    order = list(dict.fromkeys(loop for picked in dims for loop in picked))
    return [[order.index(loop) for loop in picked] for picked in dims]


def _equivalent(view: Structured, name: str, attributes: dict[str, Property]) -> Operation | None:
    """The named op, detached, if it is valid on these operands and has the same body."""
    try:
        named = named_op(name, view.inputs, view.outputs, attributes)
    except Error:
        return None
    same = _formula(ir.terminator(named).operands[0], ir.body(named)) == _formula(view.yielded[0], view.body)
    if same and is_valid(named, named.operands):
        return named
    named.erase()
    return None


def _formula(value: SSAValue, block: Block) -> Hashable:
    if value in block.args:
        return block.args.index(value)
    if (number := ir.constant(value)) is not None:
        return repr(number), value.type
    if (op := ir.definer(value)) is None or op.parent is not block:
        return value
    operands = [_formula(operand, block) for operand in op.operands]
    return op.name, value.type, frozenset(operands) if ir.record(op).algebra else tuple(operands)


@dataclass(frozen=True)
class SpecializePass(Pass):
    """Write each linalg.generic as a named op, where there is one."""

    name = "gemmc-linalg-specialize-generic-ops"

    def run(self, root: Operation) -> None:
        for op in structured_ops(root):
            try_specialize(op)


@STEPS.on("structured.specialize", consumes=True)
def _specialize_step(state: State, step: Operation) -> Results:
    return [[specialize(op) for op in state.targets(step)]]
