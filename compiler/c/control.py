"""Loops, branches and threads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import reduce

from xdsl.ir import Block, Operation, SSAValue

from gemmc.compiler.c.elementwise import select
from gemmc.compiler.c.emitter import Emitter, Value, renders
from gemmc.compiler.c.memory import dealloc_of, fits_stack
from gemmc.compiler.c.types import element_name, storage
from gemmc.compiler.c.values import Buffer, Integer, Lane, add, bare, lanes_of, multiply, splat
from gemmc.dialects import ir, views
from gemmc.dialects.views import Loop
from gemmc.errors import Error


class Variables:
    """Mutable C variables that hold values of these types, such as what a loop carries."""

    def __init__(self, e: Emitter, like: Sequence[SSAValue], start: Sequence[Value] = ()) -> None:
        self.e, self.like = e, like
        self.names: list[str] = []
        initial = iter(self._parts(start))
        self.values = [self._declare(value, initial) for value in like]

    def assign(self, values: Sequence[Value]) -> None:
        parts = self._parts(values)
        # A variable that another is about to receive must be read before it is overwritten.
        moved = [part in self.names and part != name for name, part in zip(self.names, parts, strict=True)]
        parts = [
            self.e.variable("__auto_type", part) if move else part for part, move in zip(parts, moved, strict=True)
        ]
        for name, part in zip(self.names, parts, strict=True):
            self.e.assign(name, part)

    def _declare(self, value: SSAValue, initial: Iterator[str]) -> Value:
        e, element = self.e, element_name(value)

        def variable(type: object) -> str:
            self.names.append(
                e.variable(type, next(initial, "{0}"), value.name_hint or ("acc" if ir.is_vector(value) else "v"))
            )
            return self.names[-1]

        if ir.is_memref(value):
            base, pointer = (variable(f"{storage(element)} *") for _ in range(2))
            numbers = [variable("int64_t") if number == ir.DYNAMIC else number for number in _static(value)]
            return Buffer(element, base, pointer, numbers[: ir.rank(value)], numbers[ir.rank(value) :])
        lanes: list[Lane] = []
        for chunk in e.chunks(ir.shape(value), element):
            lanes += chunk.lanes(variable(e.type(element, chunk.width)))
        return lanes_of(lanes, ir.shape(value))

    def _parts(self, values: Sequence[Value]) -> list[str]:
        e, parts = self.e, []
        for like, value in zip(self.like, values, strict=False):
            if isinstance(value, Buffer):
                numbers = zip((*value.sizes, *value.strides), _static(like), strict=True)
                parts += [
                    value.base,
                    value.pointer,
                    *(str(number) for number, static in numbers if static == ir.DYNAMIC),
                ]
            else:
                element, flat = element_name(like), value.ravel()
                parts += [
                    e.pack(chunk.of(flat), e.type(element, chunk.width)) for chunk in e.chunks(value.shape, element)
                ]
        return parts


def _static(memref: SSAValue) -> list[int]:
    if ir.is_unranked(memref):
        raise Error(f"the C back end cannot pass on {memref.type}; cast it to a ranked memref")
    return [*ir.shape(memref), *views.layout(memref)[0]]


def _header(e: Emitter, variable: SSAValue, lower: Integer, upper: Integer, step: Integer) -> tuple[str, Value]:
    name = e.name(variable.name_hint or "i")
    advance = f"{name}++" if step == 1 else f"{name} += {step}"
    return f"for (int64_t {name} = {lower}; {name} < {upper}; {advance})", splat(name)


@renders("scf.for")
def _for(e: Emitter, op: Operation) -> list[Value]:
    loop = Loop.of(op)
    lower, upper, step = e.integers(op.operands[:3])
    if loop.variables[0].type != ir.INDEX:
        e.fail_if(f"{step} <= 0", op, "scf.for needs a positive step")
    carried = Variables(e, loop.carried, [e.values[init] for init in loop.inits])
    header, variable = _header(e, loop.variables[0], lower, upper, step)
    with e.block(header):
        carried.assign(e.body(ir.body(op), [variable, *carried.values]))
    return carried.values


@renders("scf.parallel")
def _parallel(e: Emitter, op: Operation) -> list[Value]:
    *bounds, inits = ir.segments(op)
    totals = Variables(e, op.results, [e.values[init] for init in inits])
    with ExitStack() as loops:
        terms = e.body(ir.body(op), _nest(e, loops, op, *map(e.integers, bounds)))
        reducers = zip(ir.terminator(op).regions, totals.values, terms, strict=True)
        totals.assign([e.body(region.block, [total, term])[0] for region, total, term in reducers])
    return totals.values


def _nest(e: Emitter, loops: ExitStack, op: Operation, *bounds: Sequence[Integer]) -> list[Value]:
    variables = []
    for argument, lower, upper, step in zip(ir.body(op).args, *bounds, strict=True):
        if isinstance(step, str) or step <= 0:
            e.fail_if(f"{step} <= 0", op, f"{op.name} needs a positive step")
        header, variable = _header(e, argument, lower, upper, step)
        loops.enter_context(e.block(header))
        variables.append(variable)
    return variables


@renders("scf.forall")
def _forall(e: Emitter, op: Operation) -> None:
    loop, body = Loop.of(op), ir.body(op)
    lowers, uppers, steps = map(e.integers, (loop.lowers, loop.uppers, loop.steps))
    scratch = [inner for inner in body.ops if inner.name == "memref.alloc" and not inner.operands and dealloc_of(inner)]
    scratch = [inner for inner in scratch if not fits_stack(inner)]
    nested, ordered = e.escape != "return;", bool(ir.walk(op, "vector.print", "func.call"))
    with ExitStack() as blocks:
        if nested or ordered or e.shared.target.threads == 1:
            e.body(body, _nest(e, blocks, op, lowers, uppers, steps))
            return
        e.shared.threaded = True
        spans = (add(upper, multiply(lower, -1)) for lower, upper in zip(lowers, uppers, strict=True))
        counts = [_trips(e, span, step) for span, step in zip(spans, steps, strict=True)]
        tasks, task, end = (
            e.variable("int64_t", bare(reduce(multiply, counts, 1)), "tasks"),
            e.name("task"),
            e.name("next"),
        )
        blocks.enter_context(e.block(f"GEMMC_TEAM({tasks})"))
        e.escape = ""  # Every thread has to reach the loop, which then does nothing.
        for inner in scratch:
            e.op(inner)
        e.done.update(scratch, filter(None, map(dealloc_of, scratch)))
        with e.block(f"GEMMC_SHARE({tasks}) for (int64_t {task} = 0; {task} < {tasks}; {task}++)"):
            e.line("if (gemmc_failed(call)) continue;")
            e.escape, variables = f"goto {end};", []
            for at, (argument, lower, step) in enumerate(zip(loop.variables, lowers, steps, strict=True)):
                position = "".join(
                    [task, *(f" / {count}" for count in counts[at + 1 :]), f" % {counts[at]}" * bool(at)]
                )
                e.hint = argument.name_hint or "i"
                variables.append(e.scalar(add(lower, multiply(f"({position})", step))))
            e.body(body, variables)
            e.line(f"{end}:;")
        for inner in scratch:
            e.line(f"gemmc_free(call, {e.buffer(inner.results[0]).base});")
    e.escape = "return;"
    e.line("if (gemmc_failed(call)) return;")


def _trips(e: Emitter, span: Integer, step: Integer) -> Integer:
    if isinstance(span, int) and isinstance(step, int) and span > 0:
        return -(-span // step)
    return e.variable("int64_t", f"gemmc_max(0, gemmc_ceildiv({bare(span)}, {step}))", "trips")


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
    tests = (
        f"{'else ' * bool(at)}if ({e.integer(op.operands[0])} == {n})" for at, n in enumerate(ir.ints(op, "cases"))
    )
    return _branches(e, op.results, [*zip(tests, cases, strict=True), ("else" * bool(cases), default)])


@renders("scf.execute_region")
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


@renders("arith.select")
def _select(e: Emitter, op: Operation) -> Value:
    if not ir.is_memref(op.results[0]):
        return select(e, element_name(op.results[0]), *map(e.lanes, op.operands))
    chosen = Variables(e, op.results, [e.values[op.operands[2]]])
    with e.block(f"if ({e.integer(op.operands[0])})"):
        chosen.assign([e.values[op.operands[1]]])
    return chosen.values[0]


@renders("cf.assert")
def _assert(e: Emitter, op: Operation) -> None:
    e.fail_if(f"!{e.integer(op.operands[0])}", op, ir.word(op, "msg"))
