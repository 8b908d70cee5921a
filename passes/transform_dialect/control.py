"""The steps that steer a schedule, find ops and clean up."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, StringAttr, UnitAttr
from xdsl.ir import Attribute, Operation

from gemmc.dialects import to_text, verify
from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.errors import Diagnostic, Error, report
from gemmc.passes.rewriting import free_values, restore
from gemmc.passes.spec import make_pass
from gemmc.passes.transform_dialect.state import STEPS, Item, Misuse, Results, State, columns

_INTERFACES = (Trait.STRUCTURED, Trait.TILEABLE, Trait.LOOP_LIKE)
"""In the order in which upstream numbers LinalgOp, TilingInterface and LoopLikeInterface."""


def suppresses(step: Operation) -> bool:
    return ir.integer(step, "failure_propagation_mode", 1) == 2


@STEPS.on("sequence")
def _sequence(state: State, step: Operation) -> Results:
    if len(step.operands) != len(ir.body(step).args):
        raise Misuse("a nested transform.sequence needs a handle for each argument of its body")
    return state.run(ir.body(step), [state.items(handle) for handle in step.operands], suppresses(step))


@STEPS.on("include")
def _include(state: State, step: Operation) -> Results:
    callee = sequence_named(step, ir.word(step, "target"))
    if ir.signature(callee) != (tuple(step.operand_types), tuple(step.result_types)):
        raise Misuse(
            f"@{ir.word(step, 'target')} is defined with other types than it is included with; make them equal"
        )
    return state.run(ir.body(callee), [state.items(handle) for handle in step.operands], suppresses(step))


def sequence_named(step: Operation, name: str) -> Operation:
    found = (op for parent in ir.ancestors(step) for op in ir.walk(parent, "transform.named_sequence"))
    callee = next((op for op in found if ir.word(op, "sym_name") == name and op.regions[0].first_block), None)
    if callee is None:
        raise Misuse(f"@{name} has no body; define it, or load it with --transform-preload-library")
    return callee


@STEPS.on("foreach")
def _foreach(state: State, step: Operation) -> Results:
    lists = [state.items(handle) for handle in step.operands]
    if len({len(items) for items in lists}) > 1 and not ir.flag(step, "with_zip_shortest"):
        counts = " and ".join(str(len(items)) for items in lists)
        raise Error(f"the handles have {counts} entries; make them equal, or add with_zip_shortest")
    rows = [state.run(ir.body(step), [[item] for item in row]) for row in zip(*lists, strict=False)]
    return columns(rows, len(step.results))


@STEPS.on("alternatives", consumes=True)
def _alternatives(state: State, step: Operation) -> Results:
    """What a failed alternative changed is undone."""
    scopes = state.targets(step) if step.operands else [state.root]
    for scope in scopes:
        if not ir.is_a(scope, Trait.ISOLATED) or scope.is_ancestor(step):
            raise Misuse("the scope must be a function, or a module without this schedule; use get_parent_op")
    for region in step.regions:
        backups = [scope.clone() for scope in scopes]
        try:
            return state.run(region.block, [scopes])
        except Misuse:
            raise
        except Error:
            for scope, backup in zip(scopes, backups, strict=True):
                restore(scope, backup)
    raise Error("all alternatives failed")


@STEPS.on("structured.match")
def _match(state: State, step: Operation) -> Results:
    names = {name.data for name in ir.array(step, "ops") if isinstance(name, StringAttr)}
    wanted = ir.attribute(step, "op_attrs", DictionaryAttr).data if ir.has(step, "op_attrs") else {}
    result_type, operand_types = step.properties.get("filter_result_type"), ir.array(step, "filter_operand_types")

    def matches(op: Operation) -> bool:
        types = operand_types * len(op.operands) if len(operand_types) == 1 else operand_types
        return (
            (not ir.has(step, "ops") or ir.written_name(op) in names)
            and (not ir.has(step, "interface") or ir.is_a(op, _INTERFACES[ir.integer(step, "interface")]))
            and all(op.get_attr_or_prop(name) == value for name, value in wanted.items())
            and (result_type is None or op.result_types == (result_type,))
            and (not operand_types or tuple(op.operand_types) == types)
        )

    return [[op for root in state.targets(step) for op in innermost_first(root) if matches(op)]]


def innermost_first(op: Operation) -> Iterator[Operation]:
    """The payload in the order in which `match` lists it: each op after those nested in it."""
    if not ir.is_a(op, "transform"):
        for nested in ir.children(op):
            yield from innermost_first(nested)
        yield op


@STEPS.on("split_handle")
def _split_handle(state: State, step: Operation) -> Results:
    items, count = state.items(step.operands[0]), len(step.results)
    overflow = ir.integer(step, "overflow_result") if ir.has(step, "overflow_result") else None
    too_few = ir.flag(step, "fail_on_payload_too_small", True) if items else False
    too_few |= not items and not ir.flag(step, "pass_through_empty_handle", True)
    if (len(items) > count and overflow not in range(count)) or (len(items) < count and too_few):
        raise Error(
            f"the handle has {len(items)} op(s), but this step splits it into {count}; give one result for each"
        )
    results = [items[at : at + 1] for at in range(count)]
    if overflow is not None:
        results[overflow] += items[count:]
    return results


@STEPS.on("merge_handles")
def _merge_handles(state: State, step: Operation) -> Results:
    return [_listed(step, [item for handle in step.operands for item in state.items(handle)])]


def _listed(step: Operation, items: list[Item]) -> list[Item]:
    return list(dict.fromkeys(items)) if ir.flag(step, "deduplicate") else items


@STEPS.on("get_parent_op")
def _get_parent_op(state: State, step: Operation) -> Results:
    name, nth, parents = ir.word(step, "op_name", ""), ir.integer(step, "nth_parent", 1), list[Item]()
    for op in state.targets(step):
        fitting = [up for up in ir.ancestors(op) if name in ("", ir.written_name(up))]
        if ir.flag(step, "isolated_from_above"):
            fitting = [up for up in fitting if ir.is_a(up, Trait.ISOLATED)]
        if nth not in range(1, len(fitting) + 1):
            if ir.flag(step, "allow_empty_results"):
                return [[]]
            raise ir.error(op, f"{op.name} has {len(fitting)} parent(s) that fit, and this step asks for number {nth}")
        parents.append(fitting[nth - 1])
    return [_listed(step, parents)]


@STEPS.on("get_producer_of_operand")
def _get_producer(state: State, step: Operation) -> Results:
    number, producers = ir.integer(step, "operand_number"), []
    for op in state.targets(step):
        if number not in range(len(op.operands)) or not (producer := ir.definer(op.operands[number])):
            raise ir.error(op, f"no op produces operand {number} of {op.name}")
        producers.append(producer)
    return [producers]


@STEPS.on("get_consumers_of_result")
def _get_consumers(state: State, step: Operation) -> Results:
    number, consumers = ir.integer(step, "result_number"), []
    for op in state.targets(step):
        if number not in range(len(op.results)):
            raise ir.error(op, f"{op.name} has no result {number}")
        consumers += ir.users(op.results[number])
    return [consumers]


@STEPS.on("cast")
def _cast(state: State, step: Operation) -> Results:
    return [state.targets(step)]


@STEPS.on("verify")
def _verify(state: State, step: Operation) -> None:
    for op in state.targets(step):
        verify(op, free_values(op))


@STEPS.on("debug.emit_param_as_remark")
def _param_remark(state: State, step: Operation) -> None:
    text = f"{ir.word(step, 'message', '')} {', '.join(map(str, state.items(step.operands[0])))}".strip()
    for op in state.ops(step.operands[1]) if step.operands[1:] else [step]:
        report(Diagnostic("remark", text, ir.place(op)))


@STEPS.on("param.constant")
def _constant(state: State, step: Operation) -> Results:
    return [[step.properties["value"]]]


@STEPS.on("annotate")
def _annotate(state: State, step: Operation) -> None:
    targets, values = state.targets(step), state.items(step.operands[1]) if step.operands[1:] else [UnitAttr()]
    values = values * len(targets) if len(values) == 1 else values
    if len(values) != len(targets):
        raise Error(f"{len(values)} values given for {len(targets)} op(s); give one, or one for each")
    for op, value in zip(targets, values, strict=True):
        if not isinstance(value, Attribute):
            raise Misuse("an annotation must be a parameter, not a handle to ops")
        op.attributes[ir.word(step, "name")] = value


@STEPS.on("print")
def _print(state: State, step: Operation) -> None:
    name = ir.word(step, "name", "")
    print(f"[[[ IR printer: {name + ' ' if name else ''}{'' if step.operands else 'top-level '}]]]")
    for op in state.targets(step) if step.operands else [state.root]:
        print(
            to_text(op.clone_without_regions(), generic=True) if ir.flag(step, "skip_regions") else to_text(op), end=""
        )


@STEPS.on("debug.emit_remark_at")
def _remark(state: State, step: Operation) -> None:
    for op in state.targets(step):
        report(Diagnostic("remark", ir.word(step, "message"), ir.place(op)))


@STEPS.on("apply_registered_pass", consumes=True)
def _apply_pass(state: State, step: Operation) -> Results:
    options = ir.attribute(step, "options", DictionaryAttr).data if ir.has(step, "options") else {}
    action = make_pass(ir.word(step, "pass_name"), " ".join(f"{name}={_text(held)}" for name, held in options.items()))
    return [[new for op in state.targets(step) for new in action.run(op) or [op]]]


def _text(option: Attribute) -> str:
    if isinstance(option, ArrayAttr):
        return ",".join(map(_text, option))
    if isinstance(option, IntegerAttr):
        return str(option.value.data if ir.bits(option.type) > 1 else abs(option.value.data))
    return "true" if isinstance(option, UnitAttr) else str(option)
