"""The transform interpreter: runs a schedule, written as transform IR, on the module that holds it."""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.dialects import ir
from gemmc.passes.rewriting import erase, is_erased
from gemmc.passes.transform import control, loops, structured
from gemmc.passes.transform.state import State

MAIN = "__transform_main"
_STEPS = control.STEPS | loops.STEPS | structured.STEPS


def apply_own_schedule(root: Operation) -> None:
    """Apply the module's schedule, if it has one."""
    if _sequences(root):
        apply_schedule(root)


def apply_schedule(root: Operation, entry: str = MAIN) -> None:
    """Run the named sequence, or else each top-level transform.sequence, and erase them all so that none runs twice."""
    sequences = _sequences(root)
    entries = [op for op in sequences if ir.word(op, "sym_name", "") == entry]
    entries = entries or [op for op in sequences if op.name == "transform.sequence" and entry == MAIN]
    if not entries:
        raise ir.error(root, f"there is no schedule to apply; add a transform.named_sequence @{entry}")
    for sequence in entries:
        run_sequence(sequence, root)
    for sequence in sequences:
        if not is_erased(sequence):
            erase(sequence)


def run_sequence(sequence: Operation, root: Operation) -> None:
    if not sequence.regions[0].first_block or len(ir.body(sequence).args) != 1:
        raise ir.error(sequence, "the schedule's entry point needs a body with one argument, the root of the payload")
    State(_STEPS, root).run(ir.body(sequence), [[root]], control.suppresses(sequence))


def _sequences(root: Operation) -> list[Operation]:
    found = []
    for op in (op for region in root.regions for block in region.blocks for op in block.ops):
        if op.name == "builtin.module":
            found += _sequences(op)
        elif op.name in ("transform.named_sequence", "transform.sequence"):
            found.append(op)
    return found
