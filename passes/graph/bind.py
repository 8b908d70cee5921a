"""Splits a function whose arguments are partly fixed into what runs once and what runs on every call.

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
from gemmc.passes.analysis.effects import only_reads
from gemmc.passes.build import Build
from gemmc.passes.rewriting import erase, erase_if_dead, free_values, retype, wrap

BOUND = "gemmc.bound"
"""The attribute of an argument whose contents are the same in every call."""
_CHEAP = ("tensor.empty", "tensor.cast", "tensor.extract_slice", "bufferization.to_tensor", "arith.constant")


def specialize(original: Operation, shapes: Mapping[int, Sequence[int]]) -> Operation:
    """A copy of a function in which these arguments are bound and have these sizes. Uncalled functions are erased."""
    module = original.get_toplevel_object()
    assert isinstance(module, Operation)
    function = Build.before(original).insert(original.clone())
    function.properties["sym_name"] = to_attribute(_unused_name(original, "bound"))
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
    _update_type(function)
    return function


def _unused_name(beside: Operation, stem: str) -> str:
    taken = {ir.word(op, "sym_name", "") for op in beside.parent.ops} if beside.parent else ()
    return next(name for number in count() if (name := f"{stem}{number or ''}") not in taken)


def fixed_values(function: Operation) -> set[SSAValue]:
    """The values of its outermost block that no free argument has a part in."""
    marks = zip(ir.body(function).args, ir.array(function, "arg_attrs"), strict=False)
    fixed: set[SSAValue] = {
        value for value, held in marks if isinstance(held, builtin.DictionaryAttr) and BOUND in held.data
    }
    for op in ir.body(function).ops if fixed else ():
        reads = op.name == "bufferization.to_tensor" or (only_reads(op) and op.name != "memref.get_global")
        if reads and fixed.issuperset(free_values(op)):
            fixed.update(op.results)
    return fixed


def split_bound(function: Operation) -> Operation:
    """Move the work on bound arguments to a new function of them all. Its results become further arguments."""
    block, fixed = ir.body(function), fixed_values(function)
    bound = [argument for argument in block.args if argument in fixed]
    derived: set[SSAValue] = set(bound)
    for op in block.ops:
        derived.update(op.results if derived.intersection(free_values(op)) else ())

    def is_read_in_each_call(value: SSAValue) -> bool:
        users = (block.find_ancestor_op_in_block(user) for user in ir.users(value))
        return any(user is None or not _only_feeds(user, fixed) for user in users)

    costly = [result for op in block.ops if op.name not in _CHEAP for result in op.results if ir.is_tensor(result)]
    moving = [result for result in costly if result in fixed and result in derived and is_read_in_each_call(result)]
    body = Block(arg_types=[argument.type for argument in bound])
    b, mapping = Build.before(function).inside(body), dict[SSAValue, SSAValue](zip(bound, body.args, strict=True))
    for op in block.ops:
        if (op.results or op.name == "cf.assert") and fixed.issuperset((*free_values(op), *op.results)):
            b.insert(op.clone(mapping))
    b.op("func.return", [mapping[value] for value in moving])
    prepare = Build.before(function).op(
        "func.func", blocks=[body], sym_name=_unused_name(function, "prepare"), sym_visibility="private"
    )
    for value in moving:
        value.replace_all_uses_with(block.insert_arg(value.type, len(block.args)))
    for op in filter(None, map(ir.definer, reversed(moving))):
        erase_if_dead(op)
    function.properties.pop("arg_attrs", None)
    for changed in (function, prepare):
        _update_type(changed)
    return prepare


def _only_feeds(op: Operation, fixed: set[SSAValue]) -> bool:
    """Whether the op moves too, so that its operand is not needed at each call."""
    return bool(op.results) and op.name not in _CHEAP and all(r in fixed and ir.is_tensor(r) for r in op.results)


def _update_type(function: Operation) -> None:
    types = ir.body(function).arg_types, ir.terminator(function).operand_types
    function.properties["function_type"] = builtin.FunctionType.from_lists(*types)
