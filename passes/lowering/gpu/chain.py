"""The structured ops on memrefs that one kernel computes, and what they do to one element of the output.

    fill(0, T); matmul(A, B, T); relu(T, C)    =>    C[m, n] = finish(start() + sum of A[m, k] * B[k, n])

The value passes from op to op in a register, so a buffer that only the chain uses is never touched.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.arith import neutral
from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Combiner, Structured, projected_dims, structured_ops
from gemmc.passes.analysis.effects import is_pure, may_alias, only_reads
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
from gemmc.passes.analysis.overlap import overlap
from gemmc.passes.graph.groups import output_loops
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.kernel import touches
from gemmc.passes.rewriting import erase, move
from gemmc.passes.transforms.cut import is_reorderable

Point = Mapping[int, Index]
"""A value for each of some loops of an op."""
_BETWEEN = ("memref.alloc", "memref.dealloc", "cf.assert")


def launch_refusal(view: Structured) -> str | None:
    """Why the op cannot have a thread for each element of its outputs, if it cannot."""
    if any(map(ir.is_tensor, view.operands)):
        return "it is on tensors; apply gemmc-place-on-gpu first"
    if any(ir.is_a(parent, Trait.STRUCTURED) for parent in ir.ancestors(view.op)):
        return "it is inside another structured op"
    if not view.outputs or any(op.regions or not (only_reads(op) or op.name == "cf.assert") for op in view.body.ops):
        return "its body does more than compute values"
    kept = [projected_dims(map) for map in view.output_maps]
    if any(dims is None or set(dims) != set(view.parallels) for dims in kept) or overlap(view):
        return "one of its iterations may write what another reads"
    return None


def require_launchable(op: Operation) -> Structured:
    if refusal := launch_refusal(view := Structured.of(op)):
        raise ir.error(op, f"cannot give {op.name} to threads: {refusal}")
    return view


def can_merge(view: Structured) -> bool:
    """Whether parts of its reduction can be combined later."""
    return bool(view.reductions) and len(view.outputs) == 1 and is_reorderable(view)


@dataclass(frozen=True, eq=False)
class Chain:
    """An op, the elementwise ops just before it that write its output, and those just after it that take it on."""

    prologue: Sequence[Structured]
    anchor: Structured
    epilogue: Sequence[Structured]
    span: Operation
    """The anchor, or the loops around it that the other ops stand next to."""

    @staticmethod
    def of(anchor: Structured, span: Operation | None = None, taken: Collection[Operation] = ()) -> Chain:
        chain = Chain((), anchor, (), span or anchor.op)
        if len(chain.anchor.outputs) > 1:
            return chain
        for forwards in (False, True):
            for view in _neighbours(chain.span, forwards, taken):
                if forwards:
                    longer = replace(chain, epilogue=[*chain.epilogue, view])
                else:
                    longer = replace(chain, prologue=[view, *chain.prologue])
                if not longer._is_legal():
                    break
                chain = longer
        return chain

    @property
    def members(self) -> list[Structured]:
        return [*self.prologue, self.anchor, *self.epilogue]

    @property
    def loops(self) -> tuple[int, ...]:
        """The anchor's loop for each dimension of the output."""
        return output_loops(self.anchor)

    @property
    def statements(self) -> list[Operation]:
        return [*(view.op for view in self.prologue), self.span, *(view.op for view in self.epilogue)]

    def sizes(self, b: KernelBuild) -> list[Index]:
        """Those of the anchor's loops."""
        return [b.named(name, extent(self.anchor, loop)) for loop, name in enumerate(self.anchor.loop_names)]

    @property
    def combiner(self) -> Combiner:
        combiner = self.anchor.combiner()
        assert combiner is not None
        return combiner

    def neutral(self, b: KernelBuild) -> SSAValue:
        """What a share of the reduction starts from."""
        total = self.anchor.outputs[0]
        return b.constant(neutral(self.combiner.kind, total), ir.element(total))

    @property
    def result(self) -> SSAValue:
        return self.members[-1].outputs[0]

    @property
    def temporaries(self) -> list[SSAValue]:
        return list(dict.fromkeys(view.outputs[0] for view in self.members if view.outputs[0] is not self.result))

    @property
    def starts_from_fill(self) -> bool:
        return [view.op.name for view in self.prologue] == ["linalg.fill"]

    def keep_buffers(self) -> None:
        """Free nothing before the last op, so that the work of the earlier ones may move there."""
        between, last = self.statements[0], self.statements[-1]
        while between is not last:
            op, between = between, between.next_op or last
            if op.name == "memref.dealloc":
                move(op, KernelBuild.after(last))

    def erase(self, views: Sequence[Structured]) -> None:
        """These members, and the temporaries that nothing uses then."""
        for view in views:
            erase(view.op)
        for buffer in self.temporaries:
            if all(user.name == "memref.dealloc" for user in ir.users(buffer)):
                for op in (*ir.users(buffer), *filter(None, [ir.definer(buffer)])):
                    erase(op)

    def _is_legal(self) -> bool:
        """Whether each op meets what the chain writes at its own element only, and only the last write is needed."""
        if any(view.outputs[0] is not self.anchor.outputs[0] for view in self.prologue):
            return False
        written = [view.outputs[0] for view in self.members]
        for at, view in enumerate(self.members):
            previous, output = written[max(0, at - 1)], written[at]
            if previous not in view.operands or (output is not previous and output in written[:at]):
                return False
            for operand, map in zip(view.operands, view.maps, strict=True):
                if operand in (previous, output) and map == view.output_maps[0]:
                    continue
                if ir.is_memref(operand) and any(may_alias(operand, buffer) for buffer in written):
                    return False
        if any(may_alias(memref, buffer) for memref in self._other_memory() for buffer in written):
            return False
        return all(self._is_private(buffer) for buffer in self.temporaries)

    def _other_memory(self) -> Iterator[SSAValue]:
        """What the bodies of the ops read, and what the span touches beside the anchor."""
        own = [view.op for view in self.members]
        ops = (op for outer in self.statements for op in ir.walk(outer) if op not in own)
        for op in (op for op in ops if not op.regions or ir.is_a(op, Trait.STRUCTURED)):
            yield from (memref for memref, _ in touches(op))

    def _is_private(self, buffer: SSAValue) -> bool:
        """Whether nothing that it holds before or after the chain matters."""
        first = next(view for view in self.members if view.outputs[0] is buffer)
        is_read = any(first.reads(at) for at, operand in enumerate(first.operands) if operand is buffer)
        others = {user for user in ir.users(buffer) if not self.span.is_ancestor(user)} - {*self.statements}
        if (made := ir.definer(buffer, "memref.alloc")) is None or (is_read and made.parent is not first.op.parent):
            return False
        return all(user.name == "memref.dealloc" for user in others)

    def start(self, b: KernelBuild, point: Point) -> SSAValue:
        """What the anchor finds in its first output."""
        known = self._run(b, self.prologue, point, {})
        return known.get(self.anchor.outputs[0]) or b.load(self.anchor.outputs[0], *(point[n] for n in self.loops))

    def finish(self, b: KernelBuild, point: Point, value: SSAValue) -> SSAValue:
        """What the chain leaves in its result, given what the anchor leaves in its output."""
        return self._run(b, self.epilogue, point, {self.anchor.outputs[0]: value})[self.result]

    def _run(
        self, b: KernelBuild, views: Sequence[Structured], point: Point, known: Mapping[SSAValue, SSAValue]
    ) -> Mapping[SSAValue, SSAValue]:
        known = {buffer: b.constant(0, ir.element(buffer)) for buffer in self.temporaries} | dict(known)
        for view in views:
            own = {loop: point[same] for loop, same in zip(output_loops(view), self.loops, strict=True)}
            (known[view.outputs[0]],) = iteration(b, view, own, [known.get(operand) for operand in view.operands])
        return known


def iteration(b: KernelBuild, view: Structured, point: Point, given: Sequence[SSAValue | None]) -> list[SSAValue]:
    """What the op's body yields at a point. It loads each operand's element that is not given."""
    values: dict[SSAValue, SSAValue] = {}
    for argument, operand, map, value in zip(view.body.args, view.operands, view.maps, given, strict=False):
        if value is None and argument.uses and ir.is_array(operand):
            dims = [point.get(loop, Index(0)) for loop in view.loops]
            value = b.load(operand, *(Index.affine(expr, dims) for expr in map.results))
        values[argument] = value or operand
    for op in list(view.body.ops)[:-1]:
        if op.name == "linalg.index":
            values[op.results[0]] = b.ssa(point[ir.integer(op, "dim")])
        else:
            b.insert(op.clone(values))
    return [values.get(value, value) for value in view.yielded]


def find_chains(root: Operation) -> list[Chain]:
    """Chains that hold each op that can be launched, in the order in which to launch them."""
    views = [view for op in structured_ops(root) if not launch_refusal(view := Structured.of(op))]
    chains, taken = [], set[Operation]()
    for view in sorted(views, key=lambda view: not view.reductions):
        if view.op not in taken:
            chains.append(Chain.of(view, taken=taken))
            taken |= {member.op for member in chains[-1].members}
    return chains


def _neighbours(op: Operation, forwards: bool, taken: Collection[Operation]) -> Iterator[Structured]:
    """The elementwise ops that run next to an op, with no other access to memory in between."""
    while other := (op.next_op if forwards else op.prev_op):
        op = other
        if ir.is_a(op, Trait.STRUCTURED):
            view = Structured.of(op)
            if op in taken or view.reductions or len(view.outputs) != 1 or launch_refusal(view):
                return
            yield view
        elif not (op.name in _BETWEEN or is_pure(op)):
            return
