"""Verifier rules for types and symbols, and the pieces that the rules of several dialects share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from xdsl.dialects.builtin import FunctionType, IntegerType, MemRefType, Signedness, StridedLayoutAttr, VectorType, i1
from xdsl.ir import Attribute, Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Rule
from gemmc.dialects.core.views import layout
from gemmc.limits import MAX_RANK

Symbols = Mapping[str, Operation]


def require(op: Operation, condition: object, message: str) -> None:
    if not condition:
        raise ir.error(op, f"{op.name} {message}")


def same_types(op: Operation, what: str, found: Sequence[Attribute], wanted: Sequence[Attribute]) -> None:
    if list(found) != list(wanted):
        texts = [", ".join(map(str, types)) for types in (found, wanted)]
        raise ir.error(op, f"{op.name} has {what} ({texts[0]}), but needs ({texts[1]})")


def ends_with(op: Operation, name: str, types: Sequence[Attribute], region: int = 0) -> None:
    last = ir.terminator(op, region)
    require(op, last.name == name, f"must end with {name}, not {last.name}")
    same_types(last, "operands", last.operand_types, types)


def boolean_like(typed: ir.Typed) -> Attribute:
    """The type that comparing such values gives."""
    return ir.with_element(typed, i1)


def indexed(op: Operation, array: SSAValue, indices: Sequence[SSAValue]) -> None:
    require(op, ir.is_array(array), f"needs a ranked tensor or memref, not {array.type}")
    require(op, len(indices) == ir.rank(array), f"needs {ir.rank(array)} indices for {array.type}, not {len(indices)}")


def is_permutation(numbers: Sequence[int], count: int) -> bool:
    return sorted(numbers) == list(range(count))


def type_fault(type: Attribute) -> str | None:
    element = ir.element(type)
    if element is type:
        return None
    if ir.is_tensor(element) or isinstance(element, FunctionType) or (ir.is_vector(type) and ir.rank(element)):
        return f"it cannot hold {element}"
    if ir.is_vector(type) and min(ir.shape(type), default=1) < 1:
        return "a vector's sizes must be positive numbers"
    if isinstance(type, VectorType) and type.get_num_scalable_dims():
        return "scalable vectors are not supported"
    if ir.rank(type) > MAX_RANK:
        return f"it has more than {MAX_RANK} dimensions"
    if max(ir.shape(type), default=0) >= 1 << 63:
        return "a size must be below 2^63"
    strided = isinstance(type, MemRefType) and isinstance(type.layout, StridedLayoutAttr)
    return "it needs one stride for each dimension" if strided and len(layout(type)[0]) != ir.rank(type) else None


def inherent_attributes(op: Operation) -> None:
    """What upstream gives the same meaning in several ops."""
    if "alignment" in op.properties and max(0, alignment := ir.integer(op, "alignment")).bit_count() != 1:
        raise ir.error(op, f"{op.name} needs a power of two as its alignment, not {alignment}")
    if "sym_visibility" in op.properties:
        known = ir.word(op, "sym_visibility") in ("public", "private", "nested")
        require(op, known, "must be public, private or nested")


def signless(op: Operation) -> None:
    for value in (*op.operands[:1], *op.results):
        if isinstance(type := ir.element(value), IntegerType) and type.signedness.data != Signedness.SIGNLESS:
            raise ir.error(op, f"{op.name} takes signless integers; write i{type.bitwidth} for {type}")


def prefixed(op: Operation, names: Iterable[str]) -> None:
    for name in names:
        require(op, "." in name, f"takes only attributes with a dialect's prefix here, as in 'my.{name}'")


def symbol_table(module: Operation) -> Symbols:
    table: dict[str, Operation] = {}
    for op in ir.body(module).ops:
        if ir.has(op, "sym_name") and table.setdefault(name := ir.word(op, "sym_name"), op) is not op:
            raise ir.error(op, f"@{name} is defined twice; rename one")
    return table


def symbol_use(op: Operation, key: str, kind: str, symbols: Symbols) -> None:
    """The op names a function or a global of its module, with the types that this has."""
    found = symbols.get(name := ir.word(op, key))
    is_global = kind.endswith(".global")
    require(
        op,
        found and found.name == kind,
        f"names @{name}, which is not a {'global' if is_global else kind} of this module",
    )
    if is_global:
        same_types(op, "type", (*op.operand_types, *op.result_types), [symbols[name].properties["type"]])
    else:
        inputs, results = ir.signature(symbols[name])
        same_types(op, "operands", op.operand_types, inputs)
        same_types(op, "results", op.result_types, results)


def lacks(name: str) -> Rule:
    """For a property that gemmc does not support."""

    def rule(op: Operation) -> None:
        if ir.has(op, name):
            raise ir.error(op, f"'{name}' of {op.name} is not supported")

    return rule


def within(key: str, allowed: range) -> Rule:
    """For an integer property."""

    def rule(op: Operation) -> None:
        steps = f" in steps of {allowed.step}" if allowed.step > 1 else ""
        fits = ir.integer(op, key, 0) in allowed
        require(op, fits, f"needs '{key}' to be from {allowed[0]} to {allowed[-1]}{steps}")

    return rule


def ends_own_dialect(op: Operation) -> None:
    dialect, parent = op.dialect_name(), op.parent_op()
    require(op, parent is None or parent.dialect_name() == dialect, f"can only end the body of a {dialect} op")
