"""Splits a function into what runs once, as it depends only on constants and bound arguments, and the rest.

f(x, w): p = pack(w); return use(x, p)    =>    prepare(w): return pack(w)
                                                f(x, w, p): return use(x, p)
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import count

from xdsl.dialects import builtin
from xdsl.ir import Block, Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.builder import array_of, to_attribute
from gemmc.dialects.core.record import Aliasing
from gemmc.passes.analysis.effects import only_reads, symbol
from gemmc.passes.build import Build
from gemmc.passes.rewriting import erase, free_values, retype, wrap

BOUND = "gemmc.bound"
"""The attribute of an argument whose contents are the same in every call."""
KERNEL = "gemmc.kernel"
"""The attribute of a function that the compiler has made, and that only its callers know of."""
_PREPARED_BY = "gemmc.prepared_by"
_CHEAP = ("tensor.empty", Aliasing.VIEW, "bufferization.to_tensor", "arith.constant")


def specialize(original: Operation, shapes: Mapping[int, Sequence[int]]) -> Operation:
    """A copy of a function in which these arguments are bound and have these sizes. Uncalled functions are erased."""
    module = original.get_toplevel_object()
    assert isinstance(module, Operation)
    function = Build.before(original).insert(original.clone())
    function.properties["sym_name"] = to_attribute(unused_name(original, "bound"))
    called = {ir.word(call, "callee") for call in ir.walk(module, "func.call")}
    for other in ir.functions(module):
        if other is not function and ir.word(other, "sym_name") not in called:
            erase(other)
    block = ir.body(function)
    attributes = [
        dict(held.data) for held in ir.array(function, "arg_attrs") if isinstance(held, builtin.DictionaryAttr)
    ]
    attributes = attributes or [{} for _ in block.args]
    for number, shape in shapes.items():
        attributes[number][BOUND] = builtin.UnitAttr()
        if ir.is_array(old := block.args[number].type) and ir.shape(old) != tuple(shape):
            layout = () if views.has_identity_layout(old) else views.layout(old)
            new = ir.tensor_type(shape, old) if ir.is_tensor(old) else views.memref_type(shape, old, *layout)
            wrap(retype(block.args[number], new), partial(Build(block, block.first_op).cast, type=old))
    function.properties["arg_attrs"] = array_of(map(builtin.DictionaryAttr, attributes))
    update_type(function)
    return function


def unused_name(beside: Operation, stem: str) -> str:
    taken = {ir.word(op, "sym_name", "") for op in beside.parent.ops} if beside.parent else ()
    return next(name for number in count() if (name := f"{stem}_{number}" if number else stem) not in taken)


def fixed_values(function: Operation) -> set[SSAValue]:
    """The values of its outermost block that come from constant or bound arrays, and from no free argument."""
    return _analyse(function)[0]


def _analyse(function: Operation) -> tuple[set[SSAValue], set[SSAValue]]:
    """The fixed values; and those together with all else that is the same in every call, such as a fill."""
    fixed: set[SSAValue] = set(_bound_arguments(function))
    invariant = set(fixed)
    for op in ir.body(function).ops:
        if op.results and invariant.issuperset(inputs := free_values(op)) and _is_repeatable(op):
            invariant.update(op.results)
            is_number = op.name == "linalg.generic" and not ir.rank(op.results[0])
            if (
                not fixed.isdisjoint(inputs)
                or is_number
                or (op.name == "arith.constant" and ir.is_tensor(op.results[0]))
            ):
                fixed.update(op.results)
    return fixed, invariant


def _bound_arguments(function: Operation) -> list[SSAValue]:
    marks = zip(ir.body(function).args, ir.array(function, "arg_attrs"), strict=False)
    return [value for value, held in marks if isinstance(held, builtin.DictionaryAttr) and BOUND in held.data]


def _is_repeatable(op: Operation, callers: Sequence[Operation] = ()) -> bool:
    """Whether the op gives the same from the same operands, and at worst fails."""
    if op.name == "func.call":
        callee = symbol(op, "callee")
        return ir.has(callee, KERNEL) and callee not in callers and _is_repeatable(callee, (*callers, callee))
    if op.regions:
        return all(_is_repeatable(inner, callers) for inner in ir.children(op))
    return op.name in ("bufferization.to_tensor", "cf.assert", "func.return") or (
        only_reads(op) and op.name != "memref.get_global"
    )


def forget_bindings(function: Operation) -> None:
    """Of a function whose callers promise nothing."""
    if _bound_arguments(function):
        function.properties.pop("arg_attrs")
    function.attributes.pop(_PREPARED_BY, None)


def prepare_of(function: Operation) -> Operation | None:
    """The function whose results `compute_once` has made this one's last arguments."""
    return symbol(function, _PREPARED_BY) if ir.has(function, _PREPARED_BY) else None


def compute_once(module: Operation) -> None:
    """Split each function, callees first. A call prepares for its callee, which may then move out of the caller."""
    calls = {function: ir.walk(function, "func.call") for function in ir.functions(module)}
    callees = {call: symbol(call, "callee") for listed in calls.values() for call in listed}
    pending = dict(calls)
    while ready := [each for each, own in pending.items() if not any(callees[call] in pending for call in own)]:
        for function in ready:  # One that may recurse is never ready.
            del pending[function]
            positions = [at for at, value in enumerate(ir.body(function).args) if value in _bound_arguments(function)]
            if prepare := _split(function):
                for call in (call for call, callee in callees.items() if callee is function):
                    _prepare_for(call, prepare, [call.operands[at] for at in positions])


def _prepare_for(call: Operation, prepare: Operation, operands: Sequence[SSAValue]) -> None:
    name, types = builtin.SymbolRefAttr(ir.word(prepare, "sym_name")), ir.signature(prepare)[1]
    prepared = Build.before(call).op("func.call", operands, results=types, callee=name)
    call.set_operands([*call.operands, *prepared.results])


def _split(function: Operation) -> Operation | None:
    """Move the work on fixed values to a new function of the bound arguments. Its results become further arguments."""
    block, bound, (fixed, invariant) = ir.body(function), _bound_arguments(function), _analyse(function)

    def moves(op: Operation) -> bool:
        is_costly = bool(op.results) and not ir.is_a(op, *_CHEAP)
        return is_costly and all(result in fixed and ir.is_tensor(result) for result in op.results)

    needed: set[SSAValue] = set()  # In each call.
    for op in reversed(block.ops):
        if not moves(op) and (not op.results or any(each in needed or each not in invariant for each in op.results)):
            needed.update(free_values(op))
    moving = [result for op in block.ops if moves(op) for result in op.results if result in needed]
    if not moving:
        return None
    body = Block(arg_types=[argument.type for argument in bound])
    b, mapping = Build.before(function).inside(body), dict[SSAValue, SSAValue](zip(bound, body.args, strict=True))
    for op in block.ops:
        if (op.results or op.name == "cf.assert") and invariant.issuperset((*free_values(op), *op.results)):
            b.insert(op.clone(mapping))
    b.op("func.return", [mapping[value] for value in moving])
    name = unused_name(function, f"prepare_{ir.word(function, 'sym_name')}")
    prepare = Build.before(function).op("func.func", blocks=[body], sym_name=name, sym_visibility="private")
    prepare.attributes[KERNEL] = builtin.UnitAttr()
    function.attributes[_PREPARED_BY] = builtin.SymbolRefAttr(name)
    function.properties.pop("arg_attrs", None)
    for value in moving:
        value.replace_all_uses_with(block.insert_arg(value.type, len(block.args)))
    for op in list(reversed(block.ops)):
        if op.results and all(result in invariant and not result.uses for result in op.results):
            erase(op)
    for changed in (function, prepare):
        update_type(changed)
    return prepare


def update_type(function: Operation) -> None:
    types = ir.body(function).arg_types, ir.terminator(function).operand_types
    function.properties["function_type"] = builtin.FunctionType.from_lists(*types)
