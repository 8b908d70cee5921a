"""The steps that turn a group into the loop nest of its plan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import inf, prod

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, projected_dims
from gemmc.limits import SUM_BLOCK
from gemmc.passes.analysis.bounds import at_most, highest
from gemmc.passes.analysis.loops import extent
from gemmc.passes.annotations import FLAT, PREFETCH, PREFETCH_NEAR
from gemmc.passes.graph.groups import Group
from gemmc.passes.schedule.cpu.plan import CpuPlan, Packing, Prefetch
from gemmc.passes.schedule.script import Script, registered_pass
from gemmc.passes.transforms.tile import LONGER, TASKS
from gemmc.passes.transforms.vectorize.structured import ALONG, decoded_factors, used_loops


def write_nests(script: Script, plans: Mapping[Group, CpuPlan], handles: Mapping[Operation, str]) -> None:
    nests = [_Nest(script, group, plan, handles) for group, plan in plans.items()]
    for nest in nests:
        nest.tile()
        nest.vectorize()
    script.clean()
    count = len(script)
    for nest in nests:
        nest.specialize()
    if len(script) > count:
        script.clean()


class _Nest:
    """The steps for one group."""

    def __init__(self, script: Script, group: Group, plan: CpuPlan, handles: Mapping[Operation, str]) -> None:
        self.script, self.group, self.plan, self.anchor = script, group, plan, group.anchor
        members = (*group.prologue, group.anchor, *group.epilogue)
        self.handles = {view.op: handles[view.op] for view in members}
        blocks = {loop: size for loop, size in enumerate(plan.blocks) if size}
        self.blocks = {loop: size for loop, size in blocks.items() if self._is_needed(loop, size)}
        self.tiles = {loop: plan.tile[loop] for loop in plan.order if self._exceeds(loop, plan.tile[loop])}
        self.tile_loops: dict[int, str] = {}
        self.step_loops: dict[int, str] = {}
        self.block_levels = 0
        self.sides = decoded_factors(self.anchor)

    def _is_needed(self, loop: int, block: int) -> bool:
        """A reduction that one block holds needs no loop over blocks, nor sums that go on from one to the next."""
        return loop in self.anchor.parallels or not at_most(extent(self.anchor, loop), block)

    def _exceeds(self, loop: int, size: int) -> bool:
        return self.blocks.get(loop, size + 1) > size and not at_most(extent(self.anchor, loop), size)

    def tile(self) -> None:
        group, anchor = self.group, self.anchor
        members = [*reversed(group.epilogue), anchor, *group.prologue]
        last, earlier = members[0], members[1:]
        outer = {loop: size for loop, size in self.blocks.items() if loop in anchor.parallels}
        depth = {loop: size for loop, size in self.blocks.items() if loop in anchor.reductions}
        if self.plan.threaded and (tasks := self.plan.tasks) and tasks[1] in outer:
            wish = tasks[0], self.group.loops_of(last).index(tasks[1]), self.plan.tile[tasks[1]]
            self.script.annotate(self.handles[last.op], TASKS, wish)
        self._tile(last, outer, "block", earlier, self.plan.threaded)
        self.block_levels = len(depth) + (min(1, len(outer)) if self.plan.threaded else len(outer))
        if not depth and not self.plan.finish:
            self.tile_loops = self._tile(last, self.tiles, "tile", earlier)
        else:
            if deeper := self.plan.deeper:
                self.script.annotate(self.handles[anchor.op], LONGER, [*deeper, self.plan.tile[deeper[2]]])
            # A fill joins the loops over the blocks of a reduction only if those certainly run.
            runs = bool(self.tiles) and all(at_most(1, extent(anchor, loop)) for loop in depth)
            self.tile_loops = self._tile(anchor, depth | self.tiles, "tile", group.prologue if runs else ())
            for view in () if runs else group.prologue:
                self._tile(view, self.tiles, "fill")
            if group.epilogue:
                self._tile(last, self._finish_tiles(), "finish", earlier[: len(group.epilogue) - 1])
        in_order = sorted(anchor.reductions, key=lambda loop: (loop == self.plan.innermost, self.plan.tile[loop]))
        steps = {loop: self.plan.tile[loop] for loop in in_order}
        widened = self.plan.innermost if self.plan.along_k else None  # Its lanes are kept apart even for one step.
        steps = {loop: size for loop, size in steps.items() if self._exceeds(loop, size) or loop == widened}
        self.step_loops = self._tile(anchor, steps, "step")

    def _finish_tiles(self) -> dict[int, int]:
        if not self.plan.finish:
            return self.tiles
        sizes = {loop: self.plan.finish[loop] for loop in self.group.output_loops}
        return {loop: size for loop, size in sizes.items() if self._exceeds(loop, size)}

    def _tile(
        self,
        view: Structured,
        sizes: Mapping[int, int],
        level: str,
        fused: Sequence[Structured] = (),
        threaded: bool = False,
    ) -> dict[int, str]:
        """Tile one member by sizes for the anchor's loops, in their order, and fuse others into it."""
        if not sizes:
            return {}
        loops = self.group.loops_of(view)
        listed = [sizes.get(loop, 0) for loop in loops]
        names = [f"{self.anchor.loop_names[loop]}_{level}" for loop in sizes]
        if threaded:
            text, names = f"structured.tile_using_forall {self.handles[view.op]} tile_sizes {listed}", ["threads"]
        else:
            text = f"structured.tile_using_for {self.handles[view.op]} tile_sizes {listed}"
            order = [loops.index(loop) for loop in sizes]
            if order != sorted(order):
                text += f" interchange = {[*order, *(at for at in view.loops if at not in order)]}"
        self.handles[view.op], *handles = self.script.step(text, level, *names)
        for member in fused:
            text = f"structured.fuse_into_containing_op {self.handles[member.op]} into {handles[0]}"
            self.handles[member.op], _ = self.script.step(text, member.op.name.removeprefix("linalg."), "fused")
        return dict(zip(sizes, handles, strict=False))

    def vectorize(self) -> None:
        script, plan = self.script, self.plan
        for view in (*self.group.prologue, self.anchor, *self.group.epilogue):
            tile = plan.finish if plan.finish and view in self.group.epilogue else plan.tile
            sizes = [tile[loop] for loop in self.group.loops_of(view)]
            if plan.along is not None:
                script.annotate(self.handles[view.op], ALONG, [self.group.loops_of(view).index(plan.along)])
            script.step(f"structured.vectorize {self.handles[view.op]} vector_sizes {sizes}")
        if plan.flat and self.tile_loops:
            names = '"vector.transfer_read", "vector.transfer_write", "vector.contract"'
            (ops,) = script.step(f"structured.match ops{{[{names}]}} in {self.tile_loops[plan.order[0]]}", "vector_ops")
            script.step(f'annotate {ops} "{FLAT}"')
        if plan.next_output and self.tile_loops:
            *_, innermost = self.tile_loops.values()
            (writes,) = script.step(f'structured.match ops{{["vector.transfer_write"]}} in {innermost}', "writes")
            script.annotate(writes, PREFETCH_NEAR, [plan.next_output])
        if not self.step_loops:
            return
        outermost, *_ = self.step_loops.values()
        script.step(f"loop.hoist_loop_invariant_subsets {outermost}")
        for packing in (packing for packing in plan.packed if packing.ahead):
            self._prefetch(outermost, Prefetch(packing.operand, packing.ahead))
        if stored := [packing for packing in plan.packed if packing.stored]:
            reads = self._reads(outermost)
            for packing in stored:
                script.run_pass(reads[packing.operand], "pack-operand", loops=self._levels(packing))
        if computed := [packing for packing in plan.packed if not packing.stored]:
            (contract,) = script.step(f'structured.match ops{{["vector.contract"]}} in {outermost}', "contract")
            for packing in computed:
                self._pack(contract, packing)
        if plan.prefetch:
            self._prefetch(outermost, plan.prefetch)
        if plan.along_k:
            loop, handle = self.step_loops.popitem()
            self.step_loops[loop] = script.run_pass(handle, "widen-sum")

    def _block_sums(self, handle: str) -> str:
        """Keep the rounding error of a long sum of floats to that of its blocks, plus that of adding those."""
        lengths = {loop: highest(extent(self.anchor, loop)) or inf for loop in self.anchor.reductions}
        if not self.anchor.sums_floats or prod(lengths.values()) <= SUM_BLOCK:
            return handle
        trips = prod(min(lengths[loop], self.blocks.get(loop, inf)) / self.plan.tile[loop] for loop in self.step_loops)
        if self.blocks.keys() & self.anchor.reductions:  # The output holds the total of the cache blocks.
            handle = self.script.run_pass(handle, "sum-from-zero")
        if trips > SUM_BLOCK:
            handle = self.script.run_pass(handle, "block-sum", size=SUM_BLOCK)
        return handle

    def _prefetch(self, loop: str, prefetch: Prefetch) -> None:
        if None not in map(projected_dims, self.anchor.maps):  # A window may be read in several pieces.
            name = PREFETCH_NEAR if prefetch.near else PREFETCH
            self.script.annotate(self._reads(loop)[prefetch.operand], name, prefetch.ahead)

    def _reads(self, loop: str) -> dict[int, str]:
        """The read of each input that is an array."""
        arrays = [number for number, value in enumerate(self.anchor.inputs) if ir.is_array(value)]
        (reads,) = self.script.step(f'structured.match ops{{["vector.transfer_read"]}} in {loop}', "reads")
        return dict(zip(arrays, self.script.step(f"split_handle {reads}", *["read"] * len(arrays)), strict=True))

    def _levels(self, packing: Packing) -> int:
        """How many loops it is packed in front of."""
        tiles = sum(loop in self.tiles for loop in self.plan.order[-packing.loops :])
        return len(self.step_loops) + (len(self.tiles) + self.block_levels if packing.once else tiles)

    def _pack(self, contract: str, packing: Packing) -> None:
        side = int(packing.operand in sides[1].inputs) if (sides := self.sides) else packing.operand
        (operand,) = self.script.step(f"get_producer_of_operand {contract}[{side}]", "factor")
        if packing.interleaved:
            (operand,) = self.script.step(f"get_producer_of_operand {operand}[0]", "narrow")
        options: dict[str, object] = {"loops": self._levels(packing)}
        loops = used_loops(self.anchor.maps[packing.operand])
        if packing.last not in (None, loops[-1]):
            options["order"] = sorted(range(len(loops)), key=lambda axis: loops[axis] == packing.last)
        if packing.interleaved:
            options["words"] = True
        if packing.piece:
            options["piece"] = packing.piece
        if self.plan.next_panel and packing.once:
            options["ahead"] = self.plan.next_panel
        registered_pass("pack-operand", **options)(self.script, operand)

    def specialize(self) -> None:
        """The steps that copy code, from the innermost loop outwards."""
        for at, (loop, handle) in enumerate(reversed(self.step_loops.items())):
            handle = self._peel_and_branch(loop, handle)
            if at == len(self.step_loops) - 1:
                handle = self._block_sums(handle)
            if at == 0 and self.plan.unroll > 1:
                self.script.step(f"loop.unroll {handle} {{factor = {self.plan.unroll}}}")
        for loop, handle in reversed(self.tile_loops.items()):
            self._peel_and_branch(loop, handle, peels=loop not in self.anchor.reductions)

    def _peel_and_branch(self, loop: int, handle: str, peels: bool = True) -> str:
        name = self.anchor.loop_names[loop]
        if peels and loop in self.plan.peeled and self.plan.tile[loop] > 1:
            handle, _ = self.script.peel(handle, f"{name}_whole", f"{name}_rest")
        if sizes := dict(self.plan.branched).get(loop):
            self.script.run_pass(handle, "branch-on-size", sizes=sizes)
        return handle
