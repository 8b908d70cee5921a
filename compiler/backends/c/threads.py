"""scf.forall: its iterations are tasks that a team of threads shares out. Each thread has its own scratch."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

from xdsl.ir import Operation

from gemmc.compiler.backends.c.control import nest
from gemmc.compiler.backends.c.emitter import Emitter, Value, renders
from gemmc.compiler.backends.c.memory import dealloc_of
from gemmc.compiler.backends.c.types import declaration
from gemmc.compiler.backends.c.values import Integer, add, bare, multiply, product
from gemmc.dialects.core import ir
from gemmc.dialects.core.views import Loop


@renders("scf.forall")
def _forall(e: Emitter, op: Operation) -> None:
    loop = Loop.of(op)
    in_order = bool(ir.walk(op, "vector.print", "func.call"))
    if not (e.in_team or in_order) and e.shared.target.threads > 1:
        _in_team(e, loop)
        return
    with ExitStack() as blocks:
        scratch = _allocate_scratch(e, op)
        variables = nest(e, blocks, op, *map(e.integers, (loop.lowers, loop.uppers, loop.steps)))
        e.body(ir.body(op), variables)
    _free_scratch(e, scratch)


def _in_team(e: Emitter, loop: Loop) -> None:
    """The body becomes a function that each thread runs, with a copy of the variables that it uses."""
    counts = [_trips(e, *e.integers(bounds)) for bounds in zip(loop.lowers, loop.uppers, loop.steps, strict=True)]
    with e.outlined() as body:
        e.in_team = True
        e.line("gemmc_claim claim = {0};")
        e.line("if (!gemmc_next_task(job, thread, &claim)) return;")
        scratch = _allocate_scratch(e, loop.op)
        with e.block("do"):
            e.body(ir.body(loop.op), _variables(e, loop, "claim.task", counts))
        e.line("while (gemmc_next_task(job, thread, &claim));")
        _free_scratch(e, scratch)
        e.in_team = False
    name, captured = f"tasks{len(e.shared.tasks)}", {"call": "gemmc_call *", **body.captured}
    members = [declaration(type, variable) for variable, type in captured.items()]
    copies = "".join(
        f"  {member} = captured->{variable};\n" for member, variable in zip(members, captured, strict=True)
    )
    head = f"void {name}(const void *argument, gemmc_job *job, int thread)"
    e.shared.definitions[name] = f"typedef struct {{ {'; '.join(members)}; }} {name}_captured;\nGEMMC_OUTLINED {head};"
    e.shared.tasks.append(
        f"GEMMC_OUTLINED {head} {{\n"
        f"  const {name}_captured *captured = argument;\n{copies}  (void)call;\n{''.join(body.lines)}}}"
    )
    e.line(f"gemmc_parallel(call, {bare(product(*counts))}, {name}, &({name}_captured){{{', '.join(captured)}}});")
    e.line("if (gemmc_failed(call)) return;")


def _trips(e: Emitter, lower: Integer, upper: Integer, step: Integer) -> Integer:
    span = add(upper, multiply(lower, -1))
    if isinstance(span, int) and isinstance(step, int) and span > 0:
        return -(-span // step)
    return e.variable("int64_t", f"gemmc_max(0, gemmc_ceildiv({bare(span)}, {step}))", "trips")


def _variables(e: Emitter, loop: Loop, task: str, counts: Sequence[Integer]) -> list[Value]:
    """The iteration that a task stands for. The last variable changes fastest."""
    variables: list[Value] = []
    for at, (variable, lower, step) in enumerate(zip(loop.variables, loop.lowers, loop.steps, strict=True)):
        trip = " / ".join(map(str, [task, *counts[at + 1 :]])) + (f" % {counts[at]}" if at else "")
        e.hint = variable.name_hint or "i"
        variables.append(e.scalar(add(e.integer(lower), multiply(f"({trip})", e.integer(step)))))
    return variables


def _allocate_scratch(e: Emitter, forall: Operation) -> list[Operation]:
    """Allocate here the static buffers that each iteration would allocate and free for itself."""
    static = (op for op in ir.body(forall).ops if op.name == "memref.alloc" and not op.operands)
    scratch = [op for op in static if dealloc_of(op) and op not in e.on_stack]
    for op in scratch:
        e.op(op)
    e.done.update(scratch, filter(None, map(dealloc_of, scratch)))
    return scratch


def _free_scratch(e: Emitter, scratch: Sequence[Operation]) -> None:
    for op in scratch:
        e.line(f"gemmc_free(call, {e.buffer(op.results[0]).base});")
