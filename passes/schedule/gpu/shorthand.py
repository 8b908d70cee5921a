"""`gemmc-launch`: one step that stands for all those of a plan."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured
from gemmc.passes.base import Pass
from gemmc.passes.lowering.gpu.chain import Chain, launch_refusal
from gemmc.passes.lowering.gpu.kernel import kernel_around
from gemmc.passes.schedule.gpu.layout import plan_refusal
from gemmc.passes.schedule.gpu.plan import GpuPlan
from gemmc.passes.schedule.gpu.site import Site
from gemmc.passes.schedule.gpu.steps import write_kernel
from gemmc.passes.schedule.script import Script, run_script
from gemmc.passes.watch import unwatched
from gemmc.target import GPUS


def launch(op: Operation, plan: GpuPlan) -> None:
    view, gpu = Structured.of(op), GPUS["sm_90a"]
    refusal = "it is inside a kernel" if kernel_around(op) else launch_refusal(view)
    if refusal := refusal or plan_refusal(Chain.of(view), plan, gpu):
        raise ir.error(op, f"cannot launch {op.name} as {plan.kind}: {refusal}")
    script = Script()
    write_kernel(script, "%root", Site(Chain.of(view)), plan, gpu)
    with unwatched():
        run_script(script, op)


@dataclass(frozen=True)
class LaunchPass(Pass, GpuPlan):
    """As a schedule step on a structured op on memrefs: make it a kernel of kind threads, fma, mma or wgmma."""

    name = "gemmc-launch"

    def run(self, root: Operation) -> None:
        launch(root, self)
