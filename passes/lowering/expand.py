"""Rewrites the rarer ops into common ones, so that no back end needs a rule for them.

index.add a, b     =>    arith.addi a, b
math.isnan x       =>    arith.cmpf uno, x, x
gather A[i], m     =>    A[i[0]] if m[0] else ..., A[i[1]] if m[1] else ...
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from math import inf, prod

from xdsl.dialects import builtin
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.record import Bounds, Trait
from gemmc.dialects.core.table import RuleTable
from gemmc.passes.analysis.flow import MATERIALIZE
from gemmc.passes.analysis.index import Index, Number
from gemmc.passes.build import Build
from gemmc.passes.lowering.lower_affine import delinearize, lower_affine
from gemmc.passes.lowering.lower_vector import lower_mask
from gemmc.passes.rewriting import replace
from gemmc.passes.transforms.basic_ops import decompose_op
from gemmc.passes.transforms.softmax import decompose_softmax

EXPANSIONS = RuleTable[Callable[[Build, Operation], Sequence[SSAValue]]]("cannot expand {}")


def expand(root: Operation) -> None:
    """All that `guard` cannot check as it stands."""
    if any(ir.is_a(op, "affine") for op in ir.walk(root, Trait.EXPANDED)):
        lower_affine(root, [Trait.AFFINE_STATEMENT])
    for op in ir.walk(root, Trait.EXPANDED):
        if ir.is_a(op, Trait.ELEMENTWISE, "tensor.bitcast") and ir.is_tensor(op.results[0]):
            decompose_op(op)
        elif (parent := op.parent_op()) and parent.name == "vector.mask":
            lower_mask(parent)
    for op in ir.walk(root, Trait.EXPANDED):
        replace(op, EXPANSIONS.require(op)(Build.before(op), op))


def expand_all(root: Operation) -> None:
    """Also the ops that a schedule may name."""
    expand(root)
    for op in ir.walk(root, "linalg.softmax"):
        decompose_softmax(op)
    for op in reversed(ir.walk(root, Trait.EXPANDED_LATE)):
        decompose_op(op)


@EXPANSIONS.on("index")
def _index(b: Build, op: Operation) -> Sequence[SSAValue]:
    name, (type,) = op.name.removeprefix("index."), op.result_types
    match name:
        case "constant" | "bool.constant":
            return [b.constant(ir.integer(op, "value"), type)]
        case "sizeof":
            return [b.constant(ir.bits(ir.INDEX))]
        case "cmp":
            return [b.compare(ir.word(op, "pred"), *op.operands)]
        case "casts" | "castu":
            return [b.value("arith.index_cast" if name == "casts" else "arith.index_castui", type, *op.operands)]
    return [b.arith(f"arith.{name}i", *op.operands)]


@EXPANSIONS.on("math.clampf")
def _clamp(b: Build, op: Operation) -> Sequence[SSAValue]:
    value, low, high = op.operands
    return [b.arith("arith.maximumf", b.arith("arith.minimumf", value, high), low)]


@EXPANSIONS.on("math.sincos")
def _sine_and_cosine(b: Build, op: Operation) -> Sequence[SSAValue]:
    return [b.arith("math.sin", *op.operands), b.arith("math.cos", *op.operands)]


@EXPANSIONS.on("math.isnan", "math.isinf", "math.isfinite", "math.isnormal")
def _classify(b: Build, op: Operation) -> Sequence[SSAValue]:
    (value,) = op.operands
    if op.name == "math.isnan":
        return [b.compare("uno", value, value)]
    size = b.arith("math.absf", b.convert(value, builtin.f32) if ir.bits(value) < 16 else value)
    if op.name == "math.isinf":
        return [b.compare("oeq", size, b.like(inf, size))]
    is_finite = b.compare("olt", size, b.like(inf, size))
    if op.name == "math.isfinite":
        return [is_finite]
    return [b.arith("arith.andi", is_finite, b.compare("oge", size, b.like(_smallest_normal(value), size)))]


def _smallest_normal(value: SSAValue) -> float:
    element = ir.element(value)
    if isinstance(element, builtin.ReducedPrecisionFloatType):
        return 2.0 ** (1 - element.SEMANTICS.exponent_bias)
    return 2.0 ** {"f16": -14, "bf16": -126, "f32": -126, "f64": -1022}[str(element)]


@EXPANSIONS.on("tensor.rank")
def _rank(b: Build, op: Operation) -> Sequence[SSAValue]:
    tensor = op.operands[0]
    while ir.is_unranked(tensor):
        if (cast := ir.definer(tensor, "tensor.cast")) is None:
            raise ir.error(op, f"cannot tell the rank of {tensor.type}; pass a ranked tensor")
        tensor = cast.operands[0]
    return [b.constant(ir.rank(tensor))]


@EXPANSIONS.on("ml_program.global")
def _global(b: Build, op: Operation) -> Sequence[SSAValue]:
    type, name = op.properties["type"], ir.word(op, "sym_name")
    if not ir.is_tensor(type) or ir.DYNAMIC in ir.shape(type):
        raise ir.error(op, f"cannot run a global of {type}; give it a static tensor type")
    if not isinstance(contents := op.properties.get("value"), builtin.DenseIntOrFPElementsAttr | None):
        raise ir.error(op, f"@{name} has no contents in {contents}; write them as dense<...>")
    b.op(
        "memref.global",
        sym_name=name,
        sym_visibility="private",
        type=views.memref_type(ir.shape(type), type),
        initial_value=contents or UnitAttr(),
        constant=None if ir.has(op, "is_mutable") or contents is None else UnitAttr(),
    )
    return []


@EXPANSIONS.on("ml_program")
def _global_access(b: Build, op: Operation) -> Sequence[SSAValue]:
    tensor = op.results[0] if op.results else op.operands[0]
    memref = b.value("memref.get_global", views.memref_type(ir.shape(tensor), tensor), name=op.properties["global"])
    if op.results:
        return [b.value("bufferization.to_tensor", tensor.type, memref)]
    return b.op(MATERIALIZE, tensor, memref, writable=UnitAttr()).results


def _positions(vector: SSAValue) -> Iterator[Sequence[int]]:
    return product(*map(range, ir.shape(vector)))


@EXPANSIONS.on("vector.to_elements")
def _to_elements(b: Build, op: Operation) -> Sequence[SSAValue]:
    return [b.extract(op.operands[0], *position) for position in _positions(op.operands[0])]


@EXPANSIONS.on("vector.interleave")
def _interleave(b: Build, op: Operation) -> Sequence[SSAValue]:
    count = prod(ir.shape(op.operands[0]))
    halves = [b.reshape("shape_cast", half, [count]) for half in op.operands]
    mask = [lane + half for lane in range(count) for half in (0, count)]
    flat = b.value("vector.shuffle", ir.vector_type([2 * count], halves[0]), *halves, mask=mask)
    return [b.reshape("shape_cast", flat, ir.shape(op.results[0]))]


@EXPANSIONS.on("vector.deinterleave")
def _deinterleave(b: Build, op: Operation) -> Sequence[SSAValue]:
    shape, count = ir.shape(op.results[0]), prod(ir.shape(op.operands[0]))
    flat = b.reshape("shape_cast", op.operands[0], [count])
    type = ir.vector_type([count // 2], flat)
    halves = [b.value("vector.shuffle", type, flat, flat, mask=range(first, count, 2)) for first in range(2)]
    return [b.reshape("shape_cast", half, shape) for half in halves]


def _address(b: Build, op: Operation, position: Sequence[int]) -> list[SSAValue]:
    """Of one lane of a gather or a scatter. An index may run on past the end of a row, into the next."""
    base, *offsets, indices, _, _ = op.operands
    inner_sizes = [b.ssa(size) for size in Index.sizes(base)[1:]]
    start = offsets[0]
    for offset, size in zip(offsets[1:], inner_sizes, strict=True):
        start = b.arith("arith.addi", b.arith("arith.muli", start, size), offset)
    return delinearize(b, b.arith("arith.addi", start, b.convert(b.extract(indices, *position), ir.INDEX)), inner_sizes)


@EXPANSIONS.on("vector.gather")
def _gather(b: Build, op: Operation) -> Sequence[SSAValue]:
    base, *_, mask, otherwise = op.operands
    load = "tensor.extract" if ir.is_tensor(base) else "memref.load"

    def element(position: Sequence[int]) -> SSAValue:
        def read(inner: Build) -> Sequence[SSAValue]:
            return [inner.value(load, ir.element(base), base, _address(inner, op, position))]

        return b.branch(b.extract(mask, *position), read, lambda inner: [inner.extract(otherwise, *position)]).results[
            0
        ]

    return [b.value("vector.from_elements", otherwise.type, [element(position) for position in _positions(mask)])]


@EXPANSIONS.on("vector.scatter")
def _scatter(b: Build, op: Operation) -> Sequence[SSAValue]:
    base, *_, mask, values = op.operands

    def write(position: Sequence[int], arrays: Sequence[SSAValue], inner: Build) -> Sequence[SSAValue]:
        operands = inner.extract(values, *position), arrays[0] if arrays else base, _address(inner, op, position)
        return inner.op("tensor.insert" if arrays else "memref.store", *operands, results=op.result_types).results

    tensors: Sequence[SSAValue] = [base] if op.results else []
    for position in _positions(mask):
        skip = partial(lambda arrays, _: arrays, tensors)
        tensors = b.branch(b.extract(mask, *position), partial(write, position, tensors), skip).results
    return tensors


@EXPANSIONS.on("vector.type_cast")
def _type_cast(b: Build, op: Operation) -> Sequence[SSAValue]:
    """Each load or store of a vector becomes a transfer."""
    (source,), (view,) = op.operands, op.results
    for user in ir.users(view):
        if not ir.is_a(user, Bounds.ELEMENT) or not ir.is_vector(ir.element(view)):
            raise ir.error(user, f"cannot run {user.name} on a vector.type_cast; use a transfer")
        inner, (_, *indices) = Build.before(user), views.element_address(user)
        corner: list[Number] = [*indices, *[0] * ir.rank(ir.element(view))]
        if user.results:
            replace(user, [inner.read(source, corner, ir.shape(user.results[0]))])
        else:
            replace(user, inner.write(user.operands[0], source, corner))
    return [source]
