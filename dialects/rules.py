"""Verifier rules for arith, func, scf, tensor, memref and transform ops."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import prod

from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, Operation

from gemmc.dialects import ir, views
from gemmc.dialects.ir import DYNAMIC
from gemmc.dialects.structured import CASTS
from gemmc.dialects.views import Loop, Slice

Rule = Callable[[Operation], None]
Symbols = Mapping[str, Operation]
RULES: dict[str, Rule] = {}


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


def is_permutation(numbers: Sequence[int], count: int) -> bool:
    return sorted(numbers) == list(range(count))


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


@rule("func.func")
def _function(op: Operation) -> None:
    if op.regions[0].first_block:
        ends_with(op, "func.return", ir.signature(op)[1])
    else:
        require(op, ir.word(op, "sym_visibility", "public") != "public", "without a body must be private")


@rule(*CASTS)
def _cast(op: Operation) -> None:
    (source,), (result,) = op.operands, op.results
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
    alike = ir.shape(source) == ir.shape(result) and ir.is_vector(source) == ir.is_vector(result)
    require(op, allowed and alike, f"cannot convert {source.type} to {result.type}")


@rule("arith.cmpi", "arith.cmpf")
def _comparison(op: Operation) -> None:
    from gemmc.dialects.arith import boolean_like

    left, right = op.operands
    floats = op.name == "arith.cmpf"
    require(op, ir.is_float(left) if floats else ir.is_integer(left), f"cannot compare {left.type}")
    require(op, 0 <= ir.integer(op, "predicate") < (16 if floats else 10), "has an unknown predicate")
    same_types(op, "types", [right.type, *op.result_types], [left.type, boolean_like(left)])


@rule("arith.select")
def _select(op: Operation) -> None:
    condition, first, second = op.operands
    fits = condition.type == i1 or (ir.element(condition) == i1 and ir.shape(condition) == ir.shape(first))
    require(op, fits, f"cannot choose {first.type} by {condition.type}")
    same_types(op, "operands", [first.type, second.type], list(op.result_types) * 2)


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


@rule("scf.if")
def _if(op: Operation) -> None:
    for number, region in enumerate(op.regions):
        if region.first_block:
            ends_with(op, "scf.yield", op.result_types, number)
        else:
            require(op, number and not op.results, "needs both branches to give its results")


@rule("scf.while")
def _while(op: Operation) -> None:
    ends_with(op, "scf.condition", [i1, *op.result_types])
    ends_with(op, "scf.yield", op.operand_types, 1)


@rule(*views.EXTRACTS, *views.INSERTS)
def _slice(op: Operation) -> None:
    view = Slice.of(op)
    extents = ir.shape(view.whole)
    lengths = {len(view.offsets), len(view.sizes), len(view.strides)}
    require(op, lengths == {len(extents)}, f"needs {len(extents)} offsets, sizes and strides for {view.whole.type}")
    box = zip(*map(ir.static_part, (view.offsets, view.sizes, view.strides)), extents, strict=True)
    for dim, (offset, size, stride, extent) in enumerate(box):
        require(op, all(n >= 0 or n == DYNAMIC for n in (offset, size)), f"is negative in dimension {dim}")
        if DYNAMIC not in (offset, size, stride, extent) and size:
            last = offset + (size - 1) * stride
            problem = f"reaches index {max(offset, last) if last >= 0 else last} of dimension {dim}"
            require(op, offset < extent and 0 <= last < extent, f"{problem}, whose size is {extent}; shrink the slice")
    kept = view.kept_dims()
    wanted = views.slice_type(view.whole, view.offsets, view.sizes, view.strides, kept or range(len(extents)))
    fits = kept is not None and ir.element(view.part) == ir.element(view.whole)
    if fits and ir.is_memref(view.part):
        (strides, offset), (expected, start) = views.layout(view.part), views.layout(wanted)
        fits = ir.compatible([*strides, offset], [*expected[: len(strides)], start])
    require(op, fits, f"has a slice of type {view.part.type}, but its sizes and offsets give {wanted}")
    if op.name == "tensor.insert_slice":
        same_types(op, "result", op.result_types, [view.whole.type])
    elif op.name == "tensor.parallel_insert_slice":
        require(op, (parent := op.parent_op()) and parent.name == "scf.forall.in_parallel", "must be in in_parallel")


@rule("tensor.cast", "memref.cast", "memref.copy", "bufferization.materialize_in_destination")
def _same_shape(op: Operation) -> None:
    first, second = (*op.operands, *op.results)[:2]
    fits = ir.element(first) == ir.element(second) and (ir.is_array(first) or ir.is_array(second))
    if ir.is_array(first) and ir.is_array(second):
        fits = fits and ir.compatible(ir.shape(first), ir.shape(second))
        if op.name == "memref.cast":
            (strides, offset), (wanted, start) = views.layout(first), views.layout(second)
            fits = fits and ir.compatible([*strides, offset], [*wanted, start])
    require(op, fits, f"cannot turn {first.type} into {second.type}")


@rule("tensor.empty", "memref.alloc", "memref.alloca")
def _allocation(op: Operation) -> None:
    (result,) = op.results
    wanted = ir.shape(result).count(DYNAMIC)
    require(op, ir.is_array(result), f"cannot make {result.type}")
    require(op, len(op.operands) == wanted, f"needs {wanted} size(s) for {result.type}, not {len(op.operands)}")


@rule("tensor.extract", "tensor.insert")
def _element_access(op: Operation) -> None:
    tensor, *indices = op.operands[op.name == "tensor.insert" :]
    require(op, len(indices) == ir.rank(tensor), f"needs {ir.rank(tensor)} indices for {tensor.type}")


@rule("memref.global")
def _global(op: Operation) -> None:
    type = op.properties["type"]
    require(op, ir.is_memref(type) and DYNAMIC not in ir.shape(type), f"needs a static memref type, not {type}")


@rule("tensor.pad")
def _pad(op: Operation) -> None:
    source, (result,) = op.operands[0], op.results
    low, high = map(ir.static_part, views.padding_widths(op))
    require(op, len(low) == len(high) == ir.rank(source), f"needs {ir.rank(source)} low and high widths")
    sizes = [DYNAMIC if DYNAMIC in terms else sum(terms) for terms in zip(low, ir.shape(source), high, strict=True)]
    fits = ir.compatible(sizes, ir.shape(result)) and ir.element(source) == ir.element(result)
    require(op, fits, f"gives {ir.tensor_type(sizes, source)}, not {result.type}")
    same_types(op, "arguments", ir.body(op).arg_types, [ir.INDEX] * ir.rank(source))
    ends_with(op, "tensor.yield", [ir.element(source)])


@rule("tensor.collapse_shape", "tensor.expand_shape", "memref.collapse_shape", "memref.expand_shape")
def _reshape(op: Operation) -> None:
    values = (op.operands[0], op.results[0])
    narrow, wide = map(ir.shape, values if "expand" in op.name else values[::-1])
    groups = views.reassociation(op)
    listed = [dim for group in groups for dim in group] == list(range(len(wide))) or (not groups and prod(wide) == 1)
    require(op, listed, f"must list each of {len(wide)} dimensions once, in order")
    merged = [[wide[dim] for dim in group] for group in groups]
    fits = [DYNAMIC if DYNAMIC in sizes else prod(sizes) for sizes in merged] == list(narrow)
    require(op, fits and ir.element(values[0]) == ir.element(values[1]), f"cannot give {values[1].type}")


@rule("affine.apply", "affine.min", "affine.max")
def _affine(op: Operation) -> None:
    map = ir.affine_map(op)
    count = map.num_dims + map.num_symbols
    require(op, len(op.operands) == count, f"needs {count} operand(s) for its map, not {len(op.operands)}")
    require(op, map.results, "needs a map with a result")
