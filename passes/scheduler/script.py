"""Writes plans as transform IR."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from xdsl.ir import Operation

from gemmc.dialects import structured
from gemmc.dialects.structured import Structured
from gemmc.passes.analysis.bounds import at_most
from gemmc.passes.cut import extent
from gemmc.passes.scheduler.groups import Group, output_loops
from gemmc.passes.scheduler.plan import Plan
from gemmc.passes.transform.control import innermost_first
from gemmc.passes.vectorize import is_contraction

_HANDLE, _LOOP = "!transform.any_op", '!transform.op<"scf.for">'


def write_script(root: Operation, plans: Mapping[Group, Plan]) -> str:
    script = _Script()
    ops = [op for op in innermost_first(root) if op.name in structured.NAMES]
    (matched,) = script.step("structured.match interface{LinalgOp} in %root", "ops")
    names = script.step(f"split_handle {matched}", *(op.name.removeprefix("linalg.") for op in ops))
    handles = dict(zip(ops, names, strict=True))
    nests = [_Nest(script, group, plan, handles) for group, plan in plans.items()]
    for nest in nests:
        nest.tile()
        nest.vectorize()
    script.clean()
    if [nest.finish() for nest in nests].count(True):
        script.clean()
    lines = "".join(f"    {line}\n" for line in (*script.lines, "transform.yield"))
    head = f"  transform.named_sequence @__transform_main(%root: {_HANDLE} {{transform.readonly}})"
    return f"module attributes {{transform.with_named_sequence}} {{\n{head} {{\n{lines}  }}\n}}\n"


class _Script:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: Counter[str] = Counter()

    def step(self, text: str, *results: str) -> list[str]:
        """Add a step, and return the handles that it gives."""
        handles = []
        for name in results:
            self.names[name] += 1
            handles.append(f"%{name}{self.names[name] if self.names[name] > 1 else ''}")
        inputs, outputs = (", ".join([_HANDLE] * count) for count in (text.count("%"), len(handles)))
        self.lines.append(
            f"{', '.join(handles)} = transform.{text} : ({inputs}) -> ({outputs})"
            if handles
            else f"transform.{text} : {inputs}"
        )
        return handles

    def peel(self, loop: str, *results: str) -> None:
        """Upstream's peel takes a typed handle."""
        self.lines.append(f"{loop}_for = transform.cast {loop} : {_HANDLE} to {_LOOP}")
        self.step(f"loop.peel {loop}_for", *results)
        self.lines[-1] = self.lines[-1].replace(_HANDLE, _LOOP, 1)

    def clean(self) -> None:
        self.step("apply_patterns to %root { transform.apply_patterns.canonicalization } {apply_cse}")


class _Nest:
    """The steps for one group."""

    def __init__(self, script: _Script, group: Group, plan: Plan, handles: Mapping[Operation, str]) -> None:
        self.script, self.group, self.plan, self.anchor = script, group, plan, group.anchor
        members = (*group.prologue, group.anchor, *group.epilogue)
        self.handles = {view.op: handles[view.op] for view in members}
        self.blocks = {loop: size for loop, size in enumerate(plan.blocks) if size}
        self.tiles = {loop: plan.tile[loop] for loop in plan.order if self._exceeds(loop, plan.tile[loop])}
        self.tile_loops: dict[int, str] = {}
        self.step_loops: list[str] = []

    def _exceeds(self, loop: int, size: int) -> bool:
        return self.blocks.get(loop, size + 1) > size and not at_most(extent(self.anchor, loop), size)

    def tile(self) -> None:
        group, anchor = self.group, self.anchor
        last, *earlier = [*reversed(group.epilogue), anchor, *group.prologue]
        outer = {loop: size for loop, size in self.blocks.items() if loop in anchor.parallels}
        depth = {loop: size for loop, size in self.blocks.items() if loop in anchor.reductions}
        self._tile(last, outer, "block", earlier, self.plan.threaded)
        if not depth:
            self.tile_loops = self._tile(last, self.tiles, "tile", earlier)
        else:
            # A fill joins the loops over the blocks of a reduction only if those certainly run.
            runs = all(at_most(1, extent(anchor, loop)) for loop in depth)
            self.tile_loops = self._tile(anchor, depth | self.tiles, "tile", group.prologue if runs else ())
            for view in () if runs else group.prologue:
                self._tile(view, self.tiles, "fill")
            if group.epilogue:
                self._tile(last, self.tiles, "finish", earlier[: len(group.epilogue) - 1])
        steps = {loop: self.plan.tile[loop] for loop in anchor.reductions}
        steps = {loop: size for loop, size in steps.items() if self._exceeds(loop, size)}
        self.step_loops = list(self._tile(anchor, steps, "step").values())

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
        loops = self._loops_of(view)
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

    def _loops_of(self, view: Structured) -> list[int]:
        """The anchor's loop for each loop of a member."""
        if view is self.anchor:
            return list(view.loops)
        return [self.group.output_loops[output_loops(view).index(loop)] for loop in view.loops]

    def vectorize(self) -> None:
        script, plan = self.script, self.plan
        for view in (*self.group.prologue, self.anchor, *self.group.epilogue):
            sizes = [plan.tile[loop] for loop in self._loops_of(view)]
            script.step(f"structured.vectorize {self.handles[view.op]} vector_sizes {sizes}")
        if not self.step_loops:
            return
        script.step(f"loop.hoist_loop_invariant_subsets {self.step_loops[0]}")
        if plan.packed and is_contraction(self.anchor):
            (contract,) = script.step(
                f'structured.match ops{{["vector.contract"]}} in {self.step_loops[0]}', "contract"
            )
            levels = len(self.step_loops) + len(self.tiles)
            for number in plan.packed:
                (operand,) = script.step(f"get_producer_of_operand {contract}[{number}]", "operand")
                script.step(
                    f'apply_registered_pass "gemmc-pack-operand" with options = {{loops = {levels}}} to {operand}',
                    "packed",
                )

    def finish(self) -> bool:
        """Unroll and peel, which copy code, and so come after the first clean-up. Says whether there was any."""
        count = len(self.script.lines)
        if self.step_loops and self.plan.unroll > 1:
            self.script.step(f"loop.unroll {self.step_loops[-1]} {{factor = {self.plan.unroll}}}")
        for loop, handle in reversed(self.tile_loops.items()):
            if loop in self.plan.peeled:
                name = self.anchor.loop_names[loop]
                self.script.peel(handle, f"{name}_whole", f"{name}_rest")
        return len(self.script.lines) > count
