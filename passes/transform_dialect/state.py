"""What each handle stands for while a schedule runs, and which handles have gone stale."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.transform.syntax import operand_groups
from gemmc.errors import Diagnostic, Error
from gemmc.passes.registry import load_step
from gemmc.passes.rewriting import is_available, is_erased
from gemmc.passes.watch import finished

Item = Operation | SSAValue | Attribute
"""A payload op, a payload value, or a parameter."""
Results = Sequence[Sequence[Item]]
Run = Callable[["State", Operation], Results | None]
_MAX_DEPTH = 50


class Misuse(Error):
    """A fault in the schedule itself, which `failures(suppress)` does not hide."""


@dataclass(frozen=True)
class StepRule:
    run: Run
    consumes: bool
    """Whether the ops of its first handle are replaced, so that every handle into them goes stale."""
    consumes_all: bool = False
    """The same for its other handles."""


class Steps(dict[str, StepRule]):
    def on(self, *names: str, consumes: bool = False, consumes_all: bool = False) -> Callable[[Run], None]:
        def add(run: Run) -> None:
            self.update({f"transform.{name}": StepRule(run, consumes, consumes_all) for name in names})

        return add


STEPS = Steps()
"""The steps whose modules have been imported."""


def columns(rows: Iterable[Sequence[Item | Sequence[Item] | None]], count: int) -> Results:
    """The results of a step, from what each of its targets gave for each result."""
    results: list[list[Item]] = [[] for _ in range(count)]
    for row in rows:
        for result, cell in zip(results, row, strict=False):
            result += [cell] if isinstance(cell, Operation | SSAValue | Attribute) else cell or ()
    return results


def parameter(number: int) -> Attribute:
    return IntegerAttr(number, i64)


class State:
    def __init__(self, root: Operation) -> None:
        self.root = root
        self.payload: dict[SSAValue, Sequence[Item]] = {}
        self.holders: defaultdict[Operation, set[SSAValue]] = defaultdict(set)
        self.consumer: dict[SSAValue, Operation] = {}
        self.depth = 0

    def run(self, block: Block, arguments: Results, suppress: bool = False) -> Results:
        """Run a sequence's body, and return what it yields."""
        *steps, last = block.ops
        if self.depth > _MAX_DEPTH:
            raise Misuse(f"sequences are included more than {_MAX_DEPTH} deep; remove the recursion", ir.place(last))
        self.depth += 1
        try:
            for argument, items in zip(block.args, arguments, strict=True):
                self._bind(argument, items, last.parent_op() or last)
            for step in steps:
                self._step(step, suppress)
                finished(self.root, step)
        finally:
            self.depth -= 1
        self._require_fresh(last)
        return [self.items(handle) for handle in last.operands]

    def items(self, handle: SSAValue) -> list[Item]:
        return [item for item in self.payload[handle] if not ((op := _owner(item)) and is_erased(op))]

    def ops(self, handle: SSAValue) -> list[Operation]:
        items = self.items(handle)
        if not all(isinstance(item, Operation) for item in items):
            raise Misuse(f"this step needs a handle to ops, not {handle.type}")
        return [item for item in items if isinstance(item, Operation)]

    def values(self, handle: SSAValue) -> list[SSAValue]:
        items = self.items(handle)
        if not all(isinstance(item, SSAValue) for item in items):
            raise Misuse(f"this step needs a handle to values, not {handle.type}")
        return [item for item in items if isinstance(item, SSAValue)]

    def targets(self, step: Operation) -> list[Operation]:
        return self.ops(step.operands[0])

    def one(self, handle: SSAValue, what: str) -> Operation:
        if len(ops := self.ops(handle)) != 1:
            raise Error(f"{what} must be one op, but its handle has {len(ops)}; use foreach or split_handle")
        return ops[0]

    def numbers(self, handle: SSAValue) -> list[ir.Mixed]:
        """The integers of a parameter, or the indices that a handle's ops compute."""
        numbers: list[ir.Mixed] = []
        for item in self.items(handle):
            if isinstance(item, IntegerAttr):
                numbers.append(item.value.data)
            elif isinstance(item, Operation) and item.result_types == (ir.INDEX,):
                known = ir.constant_int(item.results[0])
                numbers.append(item.results[0] if known is None else known)
            else:
                name = item.name if isinstance(item, Operation) else item
                raise Error(f"a size must be an integer parameter or an op that gives one index, not {name}")
        return numbers

    def sizes_for(self, targets: Sequence[Operation], handle: SSAValue) -> list[ir.Mixed]:
        """One number of the handle for each target."""
        numbers = self.numbers(handle)
        sizes = numbers * len(targets) if len(numbers) == 1 else numbers
        if len(sizes) != len(targets):
            raise Error(f"a handle gives {len(numbers)} sizes for {len(targets)} op(s); give one for each")
        for target, size in zip(targets, sizes, strict=True):
            require_visible(size, target)
        return sizes

    def sized_targets(self, step: Operation, *lists: tuple[str, str]) -> list[tuple[Operation, list[list[ir.Mixed]]]]:
        """Each target with its own value of each list, named by its operand group and its static part."""
        targets = self.targets(step)
        handles = (handle for group, _ in lists for handle in operand_groups(step)[group])
        given = {handle: self.sizes_for(targets, handle) for handle in handles}
        merged = [ir.merge(ir.ints(step, static), operand_groups(step)[group]) for group, static in lists]

        def of_target(at: int, sizes: Sequence[ir.Mixed]) -> list[ir.Mixed]:
            return [size if isinstance(size, int) else given[size][at] for size in sizes]

        return [(target, [of_target(at, sizes) for sizes in merged]) for at, target in enumerate(targets)]

    def _step(self, step: Operation, suppress: bool) -> None:
        load_step(step.name)
        if step.name not in STEPS:
            raise Misuse(f"{step.name} is not supported; docs/schedules.md lists the steps", ir.place(step))
        self._require_fresh(step)
        kind = STEPS[step.name]
        consumed = step.operands if kind.consumes_all else step.operands[:1] if kind.consumes else ()
        doomed = {stale for handle in consumed for stale in self._doomed(step, handle)}
        try:
            results = kind.run(self, step) or ()
        except Error as error:
            if not step.regions and step.name not in ("transform.include", "transform.foreach_match"):
                _point_at(step, error)
            error.place = error.place or ir.place(step)
            if not suppress or isinstance(error, Misuse):
                raise
            results = [[] for _ in step.results]
        self.consumer |= dict.fromkeys(doomed, step)
        for handle, items in zip(step.results, results, strict=True):
            self._bind(handle, items, step)

    def _doomed(self, step: Operation, handle: SSAValue) -> set[SSAValue]:
        inside = [op for target in self.ops(handle) for op in ir.walk(target)]
        if len(set(inside)) < len(inside) and not step.name.startswith("transform.loop."):
            raise Misuse("this step's handle lists an op twice, or one inside another; remove one", ir.place(step))
        return {handle}.union(*(self.holders[op] for op in inside if op in self.holders))

    def _require_fresh(self, step: Operation) -> None:
        for number, handle in enumerate(step.operands):
            if consumer := self.consumer.get(handle):
                note = Diagnostic(
                    "note", f"{consumer.name} consumed it, or ops that it points into", ir.place(consumer)
                )
                problem = f"operand {number} of {step.name} is a stale handle, as an earlier step consumed it"
                raise Misuse(f"{problem}; use that step's results, or match again", ir.place(step), [note])

    def _bind(self, handle: SSAValue, items: Sequence[Item], step: Operation) -> None:
        for old in filter(None, map(_owner, self.payload.get(handle, ()))):
            self.holders[old].discard(handle)
        self.payload[handle] = items
        self.consumer.pop(handle, None)
        wanted = getattr(handle.type, "operation", None)
        for op in filter(None, map(_owner, items)):
            self.holders[op].add(handle)
            if wanted is not None and wanted.data != ir.written_name(op):
                note = Diagnostic("note", "the op is here", ir.place(op))
                raise Error(f"a handle of type {handle.type} cannot hold {ir.written_name(op)}", ir.place(step), [note])


def _owner(item: Item) -> Operation | None:
    """The op that the item is, or that defines it."""
    if isinstance(item, SSAValue):
        return item.owner if isinstance(item.owner, Operation) else item.owner.parent_op()
    return item if isinstance(item, Operation) else None


def require_visible(number: ir.Mixed, op: Operation) -> None:
    if isinstance(number, SSAValue) and (source := ir.definer(number)) and not is_available(number, op):
        raise ir.error(op, f"the size that {source.name} computes is not available at {op.name}")


def _point_at(step: Operation, error: Error) -> None:
    if error.place not in (None, ir.place(step)):
        error.notes = (Diagnostic("note", "the op is here", error.place), *error.notes)
    error.place = ir.place(step)
