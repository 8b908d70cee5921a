"""Decides which writes need a buffer of their own, and gives it to them as a copy. After this all run in place.

A write conflicts with a tensor in the same buffer if something may read that tensor later.

A buffer is handed over where it leaves its block: returned, or yielded as anything but the update of an outer tensor.
It must then be a whole allocation of that block, and whoever receives it frees it.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.ir import Block, Operation, OpResult, SSAValue, Use

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Aliasing, Trait
from gemmc.dialects.core.structured import Structured, projected_dims
from gemmc.dialects.core.views import Loop, Slice
from gemmc.passes.analysis.boxes import same_box
from gemmc.passes.analysis.cover import Cover
from gemmc.passes.analysis.flow import MATERIALIZE, destinations, home, is_undefined, previous, updates_in_turn
from gemmc.passes.analysis.reading import reads
from gemmc.passes.build import Build
from gemmc.passes.transforms.basic_ops import DECOMPOSITIONS, private_copy


@dataclass(eq=False)
class _Buffer:
    home: Block
    writable: bool
    owned: bool
    tensors: list[SSAValue] = field(default_factory=list)


@dataclass(frozen=True)
class _Place:
    """A buffer, and the slices and reshapes that lead to a part of it."""

    buffer: _Buffer
    path: tuple[Operation, ...] = ()

    def then(self, op: Operation) -> _Place:
        return _Place(self.buffer, (*self.path, op))

    def within(self, other: _Place) -> bool:
        inside = self.buffer is other.buffer and len(self.path) >= len(other.path)
        return inside and all(map(_same_step, self.path, other.path))

    def equals(self, other: _Place) -> bool:
        return len(self.path) == len(other.path) and self.within(other)


def _same_step(first: Operation, second: Operation) -> bool:
    slices = all(op.name.endswith("_slice") for op in (first, second))
    return first is second or (slices and same_box(Slice.of(first), Slice.of(second)))


def insert_copies(function: Operation) -> set[SSAValue]:
    """Returns the results and block arguments that are handed a buffer."""
    analysis = _Analysis(function)
    for argument in ir.body(function).args:
        analysis.start(argument, writable=False)
    analysis.block(ir.body(function))
    analysis.hand_over(ir.terminator(function), range(len(ir.terminator(function).operands)))
    return analysis.received


class _Analysis:
    def __init__(self, function: Operation) -> None:
        self.order = {op: 2 * at for at, op in enumerate(ir.walk(function))}
        self.places: dict[SSAValue, _Place] = {}
        self.received: set[SSAValue] = set()
        self.current = function
        """The op that the analysis has reached."""

    def put(self, tensor: SSAValue, place: _Place) -> None:
        self.places[tensor] = place
        place.buffer.tensors.append(tensor)

    def start(self, value: SSAValue, writable: bool = True, owned: bool = False) -> None:
        if ir.is_tensor(value):
            self.put(value, _Place(_Buffer(home(value), writable, owned)))

    def receive(self, value: SSAValue) -> None:
        self.start(value, owned=isinstance(value, OpResult))
        if ir.is_tensor(value):
            self.received.add(value)

    def block(self, block: Block) -> None:
        for op in list(block.ops):
            self.current = op
            if op.name == "scf.forall.in_parallel":
                self._parallel_inserts(op)
            elif ir.is_a(op, Trait.COUNTED_LOOP):
                self._loop(op)
            elif op.regions and not ir.is_a(op, Trait.STRUCTURED):
                self._regions(op)
            elif any(map(ir.is_tensor, op.results)):
                self._op(op)

    def _op(self, op: Operation) -> None:
        result = op.results[0]
        if op.name == "tensor.extract_slice":
            self._copy_early(op)
        if ir.is_a(op, Aliasing.VIEW):
            place = self.places[op.operands[0]]
            self.put(result, place if op.name == "tensor.cast" else place.then(op))
        elif positions := destinations(op):
            self._claim(op, positions)
            for result, position in zip(op.results, positions, strict=True):
                self.put(result, self.places[op.operands[position]])
        elif op.name == "func.call":
            for result in op.results:
                self.receive(result)
        elif op.name == "bufferization.to_tensor":
            self.start(result, writable=ir.flag(op, "writable") or not ir.flag(op, "restrict"))
        elif op.name in ("tensor.empty", "arith.constant"):
            self.start(result, writable=op.name == "tensor.empty", owned=op.name == "tensor.empty")
        else:
            raise DECOMPOSITIONS.refusal(op)

    def _loop(self, op: Operation) -> None:
        loop = Loop.of(op)
        numbers = [number for number, init in enumerate(loop.inits) if ir.is_tensor(init)]
        for number in numbers:
            self._carry_source(loop, number)
        self._claim(op, [loop.init_position(number) for number in numbers])
        for carried in (loop.carried[number] for number in numbers):
            published = any(user.name == "tensor.parallel_insert_slice" for user in ir.users(carried))
            self.start(carried, writable=op.name == "scf.for" or published)
        # In the body, the buffers of the inits hold what the loop carries. Only that may write to them.
        lent = [self.places[op.operands[loop.init_position(number)]].buffer for number in numbers]
        for buffer in lent:
            buffer.writable = False
        self.block(ir.body(op))
        for buffer in lent:
            buffer.writable = True
        for number in numbers:
            if updates_in_turn(loop, number):
                self.put(op.results[number], self.places[op.operands[loop.init_position(number)]])
        if moving := [number for number in numbers if op.results[number] not in self.places]:
            self.hand_over(ir.terminator(op), moving)
        for number in moving:
            self._copy(op, loop.init_position(number))
            self.received.add(loop.carried[number])
            self.receive(op.results[number])

    def _carry_source(self, loop: Loop, number: int) -> None:
        """A loop that replaces each tile of its buffer by a function of that tile can read it where it carries it."""
        target = self.places[loop.inits[number]]
        sources = (tensor for tensor in self._alive(target.buffer) if self.places[tensor].equals(target))
        for source in (tensor for tensor in sources if tensor.type == loop.inits[number].type):
            users = [op for op in ir.users(source) if op is not loop.op and loop.op.is_ancestor(op)]
            cover = Cover.of(loop.op, number) if users else None
            if cover is None or cover.repeats or reads(loop.op.operand_uses[loop.init_position(number)]):
                continue
            tile, block = Slice.of(cover.insert), cover.extracts[0].parent if cover.extracts else None
            sliced = all(op.name == "tensor.extract_slice" and op.parent is block for op in users)
            if sliced and all(same_box(tile, Slice.of(op)) for op in users):
                loop.op.operands[loop.init_position(number)] = source
                for op in users:
                    op.operands[0] = tile.whole
                return

    def _regions(self, op: Operation) -> None:
        blocks = [block for region in op.regions for block in region.blocks]
        if not ir.is_a(op, Trait.BRANCH, "scf.while") and any(map(ir.is_tensor, (*op.operands, *op.results))):
            raise DECOMPOSITIONS.refusal(op)
        for position in (at for at, operand in enumerate(op.operands) if ir.is_tensor(operand)):
            self._copy(op, position)
        for block in blocks:
            for argument in block.args:
                self.receive(argument)
            self.block(block)
        moving = []
        for result in filter(ir.is_tensor, op.results):
            if older := previous(result):
                self.put(result, self.places[older])
            else:
                moving.append(result.index)
                self.receive(result)
        for last in (block.last_op for block in blocks if block.last_op):
            self.hand_over(last, range(len(last.operands)) if op.name == "scf.while" else moving)

    def _parallel_inserts(self, op: Operation) -> None:
        """Their sources must not change while they are copied."""
        for insert in ir.body(op).ops:
            source = self.places[insert.operands[0]]
            shared = any(source.buffer is self.places[other.operands[1]].buffer for other in ir.body(op).ops)
            if shared and not source.equals(self.places[insert.operands[1]].then(insert)):
                self._copy(insert, 0)

    def hand_over(self, last: Operation, positions: range | list[int]) -> None:
        given = set()
        for position in (at for at in positions if ir.is_tensor(last.operands[at])):
            place = self.places[last.operands[position]]
            buffer = place.buffer
            if place.path or not buffer.owned or buffer.home is not last.parent or buffer in given:
                self._copy(last, position)
            given.add(buffer)

    def _claim(self, op: Operation, positions: range | list[int]) -> None:
        """Make sure that the op may write to each of these operands."""
        claimed = set()
        for position in positions:
            if self.places[op.operands[position]].buffer in claimed or not self._may_write(op, position):
                self._copy(op, position, needed=reads(op.operand_uses[position]))
            claimed.add(self.places[op.operands[position]].buffer)

    def _copy_early(self, extract: Operation) -> None:
        """If the slice will be put back into a copy of its source, copy first, so that it is updated in place."""
        source = extract.operands[0]
        for op in ir.users(source):
            returns = op.name == "tensor.insert_slice" and op.operands[1] is source and op.parent is extract.parent
            if returns and self.order[op] > self.order[extract] and _same_step(op, extract):
                if not self._may_write(op, 1):
                    self._copy(extract, 0)
                    op.operands[1] = extract.operands[0]
                return

    def _copy(self, op: Operation, position: int, needed: bool = True) -> None:
        tensor, anchor = op.operands[position], op
        if ir.is_unranked(tensor):
            raise ir.error(op, f"cannot bufferize {op.name} on an unranked tensor; cast it to a ranked one")
        if (parent := op.parent_op()) and ir.is_a(parent, Trait.HOLDS_NO_CODE):
            anchor = parent
        b, before = Build.before(anchor), anchor.prev_op
        copy = private_copy(b, tensor) if needed and not is_undefined(tensor) else b.empty_like(tensor)
        added = anchor.prev_op
        while added is not before and added is not None:
            self.order[added] = self.order[anchor] - 1
            added = added.prev_op
        self.start(copy, owned=True)
        op.operands[position] = copy

    def _may_write(self, op: Operation, position: int) -> bool:
        target = self.places[op.operands[position]]
        if op.name == "tensor.insert_slice":
            target = target.then(op)
            if op.operands[0] in self.places and self.places[op.operands[0]].equals(target):
                return True
        buffer = target.buffer
        threads = (parent for parent in ir.ancestors(op) if ir.is_a(parent, Trait.CONCURRENT))
        if not buffer.writable or any(not parent.is_ancestor(buffer.home) for parent in threads):
            return False
        for tensor in (tensor for tensor in self._alive(buffer) if not is_undefined(tensor)):
            # If the write repeats while the tensor stays, every use in that loop comes after it.
            loops = [up for up in ir.ancestors(op) if ir.is_a(up, Trait.REPEATS) and not ir.defined_in(tensor, up)]
            for use in tensor.uses:
                if loops:
                    matters = self.order[use.operation] > self.order[loops[-1]]
                else:
                    matters = self._comes_after(use, op, position, target)
                if matters and reads(use):
                    return False
        return True

    def _alive(self, buffer: _Buffer) -> list[SSAValue]:
        """Forgets the tensors that nothing from here on can use, so that a long chain of updates takes linear time."""

        def is_alive(tensor: SSAValue) -> bool:
            around = home(tensor).find_ancestor_op_in_block(self.current)
            return around is not None and any(self.order[user] >= self.order[around] for user in ir.users(tensor))

        buffer.tensors = list(filter(is_alive, buffer.tensors))
        return buffer.tensors

    def _comes_after(self, use: Use[SSAValue], op: Operation, position: int, target: _Place) -> bool:
        """Whether a use may see what `op` writes to `target` in the same iteration."""
        user, place = use.operation, self.places[use.operation.operands[use.index]]
        if user is op:
            return use.index != position and not (place.equals(target) and _same_elements(op, use.index, position))
        if self.order[user] < self.order[op] or _exclusive(user, op):
            return False
        put_back = ir.is_a(user, Trait.INSERTS_SLICE) and use.index == 1 and not (op.regions and op.is_ancestor(user))
        return not (put_back and target.within(place.then(user)))


def _same_elements(op: Operation, read: int, written: int) -> bool:
    """Whether the op reads each element of one operand only where it writes that element of the other."""
    if not ir.is_a(op, Trait.STRUCTURED):
        return op.name == MATERIALIZE
    view = Structured.of(op)
    return view.maps[read] == view.maps[written] and len(projected_dims(view.maps[read]) or ()) == len(view.loops)


def _exclusive(first: Operation, second: Operation) -> bool:
    """Whether two ops are in different arms of one branch."""
    for op in (second, *ir.ancestors(second)):
        parent, region = op.parent_op(), op.parent_region()
        if parent and region and ir.is_a(parent, Trait.BRANCH) and parent is not first and parent.is_ancestor(first):
            return not region.is_ancestor(first)
    return False
