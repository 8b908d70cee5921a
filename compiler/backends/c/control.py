"""Loops and branches."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

from xdsl.ir import Block, Operation, SSAValue

from gemmc.compiler.backends.c import helpers
from gemmc.compiler.backends.c.arithmetic import apply, select
from gemmc.compiler.backends.c.emitter import Emitter, Value, renders
from gemmc.compiler.backends.c.types import declaration, element_name, literal
from gemmc.compiler.backends.c.values import Integer, splat
from gemmc.compiler.backends.c.variables import Variables
from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import FLOAT_PREDICATES
from gemmc.dialects.core.views import Loop, layout
from gemmc.passes.analysis.bounds import Range, at_most, is_moderate


def _ends_early(variable: SSAValue) -> bool:
    """Whether a loop certainly ends far below the largest index, as one over an array does."""
    if variable.type != ir.INDEX or (counter := Range.of(variable)) is None:
        return ir.bits(variable) < 64
    return is_moderate(counter.upper)


def _header(e: Emitter, variable: SSAValue, lower: Integer, upper: Integer, step: Integer) -> tuple[str, Value]:
    e.types[name := e.name(variable.name_hint or "i")] = "int64_t"
    advance = f"{name}++" if step == 1 else f"{name} += {step}"
    if isinstance(step, str) or step >= 1 << 32 or (step > 1 and not _ends_early(variable)):  # It could overflow.
        advance = f"{name} = (uint64_t){upper} - {name} > (uint64_t){step} ? {name} + {step} : {upper}"
    return f"for (int64_t {name} = {lower}; {name} < {upper}; {advance})", splat(name)


@renders("scf.for")
def _for(e: Emitter, op: Operation) -> list[Value]:
    if not (e.is_for_cpu and e.depth > 2 and _is_nest_of_tiles(op)):
        return _for_in_place(e, op)
    with e.outlined() as body:
        _for_in_place(e, op)
    name, captured = f"tiles{len(e.shared.nests)}", {"call": "gemmc_call *", **body.captured}
    parameters = ", ".join(declaration(type, variable) for variable, type in captured.items())
    head = f"GEMMC_OUTLINED __attribute__((noinline)) void {name}({parameters})"
    e.shared.definitions[name] = f"{head};"
    e.shared.nests.append(f"{head} {{\n  (void)call;\n{''.join(body.lines)}}}")
    e.line(f"{name}({', '.join(captured)});")
    e.line("if (gemmc_failed(call)) return;")
    return []


def _is_nest_of_tiles(op: Operation) -> bool:
    """Whether it is the three loops of a product's tiles, over rows at an unknown pitch.

    Amid more loops, GCC would keep the offsets of those rows on the stack, and load them in each step.
    """
    if op.results or _height(op) != 3 or ir.walk(op, "func.call", "scf.forall") or not ir.walk(op, "vector.contract"):
        return False
    arrays = (read.operands[0] for read in ir.walk(op, "vector.transfer_read"))
    return any(ir.DYNAMIC in layout(array)[0] for array in arrays)


def _height(op: Operation) -> int:
    inner = (each for region in op.regions for block in region.blocks for each in block.ops if each.regions)
    return (op.name == "scf.for") + max(map(_height, inner), default=0)


def _runs_at_most_once(op: Operation) -> bool:
    (counter,) = Range.all(op)
    return counter.variable.type == ir.INDEX and at_most(counter.span, counter.step)


def _for_in_place(e: Emitter, op: Operation) -> list[Value]:
    loop = Loop.of(op)
    lower, upper, step = e.integers(op.operands[:3])
    if loop.variables[0].type != ir.INDEX:
        e.fail_if(f"{step} <= 0", op, "scf.for needs a positive step")
    carried = Variables(e, loop.carried, [e.values[init] for init in loop.inits], ir.terminator(op).operands)
    header, variable = _header(e, loop.variables[0], lower, upper, step)
    trip = e.variable("int64_t", "0", "trip")
    if lower == 0:
        e.trips[str(variable), step] = trip
    with e.block(header):
        carried.assign(e.body(ir.body(op), [variable, *carried.values]))
        e.assign(trip, f"{trip} + 1")
        if e.is_for_cpu and _runs_at_most_once(op):  # GCC would prepare for more trips, and spill for them.
            e.line("break;")
    return carried.values


@renders("scf.parallel")
def _parallel(e: Emitter, op: Operation) -> list[Value]:
    *bounds, inits = ir.segments(op)
    totals = Variables(e, op.results, [e.values[init] for init in inits])
    with ExitStack() as loops:
        terms = e.body(ir.body(op), nest(e, loops, op, *map(e.integers, bounds)))
        reducers = zip(ir.terminator(op).regions, totals.values, terms, strict=True)
        totals.assign([e.body(region.block, [total, term])[0] for region, total, term in reducers])
    return totals.values


def nest(e: Emitter, loops: ExitStack, op: Operation, *bounds: Sequence[Integer]) -> list[Value]:
    """Open a sequential loop for each of the op's variables. `bounds` are the lowers, the uppers and the steps."""
    variables = []
    for argument, lower, upper, step in zip(ir.body(op).args, *bounds, strict=True):
        if isinstance(step, str) or step <= 0:
            e.fail_if(f"{step} <= 0", op, f"{op.name} needs a positive step")
        header, variable = _header(e, argument, lower, upper, step)
        loops.enter_context(e.block(header))
        variables.append(variable)
    return variables


def _branches(e: Emitter, results: Sequence[SSAValue], arms: Sequence[tuple[str, Block | None]]) -> list[Value]:
    variables = Variables(e, results)
    for head, block in arms:
        if block and (results or block.first_op is not block.last_op or head != "else"):
            with e.block(head):
                variables.assign(e.body(block, []))
    return variables.values


@renders("scf.if")
def _if(e: Emitter, op: Operation) -> list[Value]:
    then, otherwise = (region.first_block for region in op.regions)
    return _branches(e, op.results, [(f"if ({e.integer(op.operands[0])})", then), ("else", otherwise)])


@renders("scf.index_switch")
def _switch(e: Emitter, op: Operation) -> list[Value]:
    default, *cases = (region.block for region in op.regions)
    heads = [f"else if ({e.integer(op.operands[0])} == {literal(case, 'index')})" for case in ir.ints(op, "cases")]
    heads.append("else")
    heads[0] = heads[0].removeprefix("else").strip()
    return _branches(e, op.results, list(zip(heads, [*cases, default], strict=True)))


@renders("scf.execute_region", "memref.alloca_scope")
def _region(e: Emitter, op: Operation) -> list[Value]:
    return _branches(e, op.results, [("", ir.body(op))])


@renders("scf.while")
def _while(e: Emitter, op: Operation) -> list[Value]:
    before = Variables(e, ir.body(op).args, [e.values[init] for init in op.operands])
    after = Variables(e, op.results)
    with e.block("for (;;)"):
        _, *passed = e.body(ir.body(op), before.values)
        after.assign(passed)
        e.line(f"if (!{e.integer(ir.terminator(op).operands[0])}) break;")
        before.assign(e.body(ir.body(op, 1), after.values))
    return after.values


_CHOICES = {"ogt": "greater", "olt": "lesser"}
"""A choice between the two floats that are compared is one instruction."""


@renders("arith.select")
def _select(e: Emitter, op: Operation) -> Value:
    test = ir.definer(op.operands[0], "arith.cmpf")
    choice = test and _CHOICES.get(FLOAT_PREDICATES[ir.integer(test, "predicate")])
    is_f32 = ir.is_vector(op.results[0]) and element_name(op.results[0]) == "f32"
    if test and choice and is_f32 and test.operands[:] == op.operands[1:]:
        return apply(
            e, "f32", lambda math, *pair: helpers.call(e.shared, choice, math.type, *pair), *map(e.lanes, test.operands)
        )
    if not ir.is_memref(op.results[0]):
        return select(e, element_name(op.results[0]), *map(e.lanes, op.operands))
    chosen = Variables(e, op.results, [e.values[op.operands[2]]])
    with e.block(f"if ({e.integer(op.operands[0])})"):
        chosen.assign([e.values[op.operands[1]]])
    return chosen.values[0]


@renders("cf.assert")
def _assert(e: Emitter, op: Operation) -> None:
    e.fail_if(f"!{e.integer(op.operands[0])}", op, ir.word(op, "msg"))
