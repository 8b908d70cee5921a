"""Verifier rules for types, symbols, and arith, func, scf and transform ops, and what all rules share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from xdsl.dialects.builtin import (
    DictionaryAttr,
    FunctionType,
    IntegerType,
    MemRefType,
    Signedness,
    StridedLayoutAttr,
    StringAttr,
    VectorType,
    i1,
)
from xdsl.ir import Attribute, Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import CASTS
from gemmc.dialects.core.views import Loop, layout
from gemmc.limits import MAX_RANK

Rule = Callable[[Operation], None]
Symbols = Mapping[str, Operation]
RULES: dict[str, Rule] = {}
_UNSUPPORTED = {"arith.truncf": "roundingmode", "scf.for": "unsignedCmp"}


def rule_table(table: dict[str, Rule]) -> Callable[..., Callable[[Rule], Rule]]:
    def rule(*names: str) -> Callable[[Rule], Rule]:
        def add(function: Rule) -> Rule:
            table.update(dict.fromkeys(names, function))
            return function

        return add

    return rule


rule = rule_table(RULES)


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
    if ir.is_vector(typed):
        return ir.vector_type(ir.shape(typed), i1)
    return ir.tensor_type(ir.shape(typed), i1) if ir.is_tensor(typed) else i1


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
    if (name := _UNSUPPORTED.get(op.name)) and ir.has(op, name):
        raise ir.error(op, f"'{name}' of {op.name} is not supported")
    if "alignment" in op.properties and max(0, alignment := ir.integer(op, "alignment")).bit_count() != 1:
        raise ir.error(op, f"{op.name} needs a power of two as its alignment, not {alignment}")
    if "sym_visibility" in op.properties:
        known = ir.word(op, "sym_visibility") in ("public", "private", "nested")
        require(op, known, "must be public, private or nested")


def signless(op: Operation) -> None:
    for value in (*op.operands[:1], *op.results):
        if isinstance(type := ir.element(value), IntegerType) and type.signedness.data != Signedness.SIGNLESS:
            raise ir.error(op, f"{op.name} takes signless integers; write i{type.bitwidth} for {type}")


def _prefixed(op: Operation, names: Iterable[str]) -> None:
    for name in names:
        require(op, "." in name, f"takes only attributes with a dialect's prefix here, as in 'my.{name}'")


def symbol_table(module: Operation) -> Symbols:
    table: dict[str, Operation] = {}
    for op in ir.body(module).ops:
        if ir.has(op, "sym_name") and table.setdefault(name := ir.word(op, "sym_name"), op) is not op:
            raise ir.error(op, f"@{name} is defined twice; rename one")
    return table


def symbol_use(op: Operation, symbols: Symbols) -> None:
    if op.name == "memref.get_global":
        found = symbols.get(name := ir.word(op, "name"))
        require(op, found and found.name == "memref.global", f"names @{name}, which is not a global of this module")
        same_types(op, "type", op.result_types, [symbols[name].properties["type"]])
    elif op.name in ("func.call", "transform.include"):
        key, kind = ("callee", "func.func") if op.name == "func.call" else ("target", "transform.named_sequence")
        found = symbols.get(name := ir.word(op, key))
        require(op, found and found.name == kind, f"names @{name}, which is not a {kind} of this module")
        inputs, results = ir.signature(symbols[name])
        same_types(op, "operands", op.operand_types, inputs)
        same_types(op, "results", op.result_types, results)


def transform_step(op: Operation) -> None:
    from gemmc.dialects.transform import form_of, operand_groups

    if form := form_of(op):
        require(op, form.results in (None, len(op.results)), f"has {form.results} result(s), not {len(op.results)}")
        require(op, len(op.regions) == form.has_body, "has the wrong number of regions")
        for name, group in operand_groups(op).items():
            require(op, len(group) == 1 or f"%{name}" not in form.line.split(), f"needs its '{name}' handle")
        for value in (*op.operands, *op.results):
            require(op, value.type.name.startswith("transform."), f"takes and gives handles, not {value.type}")


@rule("builtin.module")
def _module(op: Operation) -> None:
    _prefixed(op, op.attributes.keys() - {"sym_name", "sym_visibility"})


@rule("func.return", "affine.yield", "linalg.yield", "tensor.yield", "vector.yield")
def _terminator(op: Operation) -> None:
    dialect, parent = op.dialect_name(), op.parent_op()
    require(op, parent is None or parent.dialect_name() == dialect, f"can only end the body of a {dialect} op")


@rule("func.func")
def _function(op: Operation) -> None:
    inputs, results = ir.signature(op)
    ir.attribute(op, "sym_name", StringAttr)
    for key, types in (("arg_attrs", inputs), ("res_attrs", results)):
        if ir.has(op, key):
            dictionaries = [notes for notes in ir.array(op, key) if isinstance(notes, DictionaryAttr)]
            require(op, len(dictionaries) == len(types), f"needs {len(types)} dictionaries in '{key}'")
            _prefixed(op, (name for notes in dictionaries for name in notes.data))
    if op.regions[0].first_block:
        same_types(op, "arguments", ir.body(op).arg_types, inputs)
        ends_with(op, "func.return", results)
    else:
        require(op, ir.word(op, "sym_visibility", "public") != "public", "without a body must be private")


@rule(*CASTS)
def _cast(op: Operation) -> None:
    (source,), (result,) = op.operands, op.results
    numbers = all((ir.is_float(v) or ir.is_integer(v)) and not ir.is_memref(v) for v in (source, result))
    kinds = "".join("x" if ir.element(v) == ir.INDEX else "f" if ir.is_float(v) else "i" for v in (source, result))
    growth = ir.bits(result) - ir.bits(source)
    name = op.name.removeprefix("arith.")
    allowed = {
        "extf": kinds == "ff" and growth > 0,
        "truncf": kinds == "ff" and growth < 0,
        "trunci": kinds == "ii" and growth < 0,
        "bitcast": "x" not in kinds and growth == 0,
        **dict.fromkeys(("extsi", "extui"), kinds == "ii" and growth > 0),
        **dict.fromkeys(("sitofp", "uitofp"), kinds == "if"),
        **dict.fromkeys(("fptosi", "fptoui"), kinds == "fi"),
        **dict.fromkeys(("index_cast", "index_castui"), kinds in ("xi", "ix")),
    }[name]
    alike = boolean_like(source) == boolean_like(result)
    require(op, numbers and allowed and alike, f"cannot convert {source.type} to {result.type}")


@rule("arith.cmpi", "arith.cmpf")
def _comparison(op: Operation) -> None:
    left, right = op.operands
    floats = op.name == "arith.cmpf"
    fits = ir.is_float(left) if floats else ir.is_integer(left)
    require(op, fits and not ir.is_memref(left), f"cannot compare {left.type}")
    require(op, 0 <= ir.integer(op, "predicate") < (16 if floats else 10), "has an unknown predicate")
    same_types(op, "types", [right.type, *op.result_types], [left.type, boolean_like(left)])


@rule("arith.select")
def _select(op: Operation) -> None:
    condition, first, second = op.operands
    fits = condition.type == i1 or condition.type == boolean_like(first)
    require(op, fits, f"cannot choose {first.type} by {condition.type}")
    same_types(op, "operands", [first.type, second.type], list(op.result_types) * 2)


@rule("math.fpowi")
def _integer_power(op: Operation) -> None:
    base, power = op.operands
    require(op, boolean_like(base) == boolean_like(power), f"needs the same shape in {base.type} and {power.type}")


@rule("scf.for")
def _for(op: Operation) -> None:
    loop = Loop.of(op)
    same_types(op, "results", op.result_types, [init.type for init in loop.inits])
    ends_with(op, "scf.yield", op.result_types)
    step = ir.constant(loop.steps[0])
    require(op, step is None or step > 0, f"needs a positive step, not {step}")


@rule("scf.forall")
def _forall(op: Operation) -> None:
    loop = Loop.of(op)
    require(op, len(loop.lowers) == len(loop.uppers) == len(loop.steps), "needs bounds and a step for each variable")
    same_types(op, "results", op.result_types, [init.type for init in loop.inits])
    same_types(op, "arguments", ir.body(op).arg_types, [ir.INDEX] * len(loop.steps) + list(op.result_types))
    require(op, all(not isinstance(step, int) or step > 0 for step in loop.steps), "needs positive steps")
    ends_with(op, "scf.forall.in_parallel", [])
    for insert in ir.body(ir.terminator(op)).ops:
        into_shared = insert.name == "tensor.parallel_insert_slice" and insert.operands[1] in loop.carried
        require(insert, into_shared, "must be a parallel_insert_slice into one of the loop's shared_outs")


@rule("scf.parallel")
def _parallel(op: Operation) -> None:
    steps = list(map(ir.constant, ir.segments(op)[2]))
    require(op, steps and all(step is None or step > 0 for step in steps), "needs a variable, and positive steps")


@rule("scf.if", "scf.execute_region", "scf.index_switch")
def _if(op: Operation) -> None:
    for number, region in enumerate(op.regions):
        if region.first_block:
            same_types(op, "arguments", region.block.arg_types, [])
            ends_with(op, "scf.yield", op.result_types, number)
        else:
            require(op, number and not op.results, "needs a body in each branch to give its results")


@rule("scf.while")
def _while(op: Operation) -> None:
    same_types(op, "arguments", ir.body(op).arg_types, op.operand_types)
    same_types(op, "arguments after 'do'", ir.body(op, 1).arg_types, op.result_types)
    ends_with(op, "scf.condition", [i1, *op.result_types])
    ends_with(op, "scf.yield", op.operand_types, 1)
