"""The transform interpreter: runs a schedule, written as transform IR, on the module that holds it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from xdsl.ir import Operation

from gemmc.dialects import parse
from gemmc.dialects.core import ir
from gemmc.errors import Source
from gemmc.passes.base import Pass
from gemmc.passes.rewriting import erase, is_erased
from gemmc.passes.transform_dialect.control import suppresses
from gemmc.passes.transform_dialect.state import State

MAIN = "__transform_main"


def has_schedule(root: Operation) -> bool:
    return bool(_sequences(root))


def apply_own_schedule(root: Operation) -> None:
    """Apply the module's schedule, if it has one."""
    if has_schedule(root):
        apply_schedule(root)


def apply_schedule(root: Operation, entry: str = MAIN, tag: str | None = None) -> None:
    """Run the named sequence, or else each top-level transform.sequence, and erase them all so that none runs twice.

    The payload is `root`, or the op in it whose `transform.target_tag` is `tag`.
    """
    sequences = _sequences(root)
    entries = [op for op in sequences if ir.word(op, "sym_name", "") == entry and op.regions[0].first_block]
    entries = entries or [op for op in sequences if op.name == "transform.sequence" and entry == MAIN]
    if not entries:
        raise ir.error(root, f"there is no schedule to apply; add a transform.named_sequence @{entry}")
    payloads = [op for op in ir.walk(root) if ir.word(op, "transform.target_tag", "") == tag] if tag else [root]
    if len(payloads) != 1:
        raise ir.error(root, f'{len(payloads)} ops have transform.target_tag = "{tag}"; give it to one')
    for sequence in entries:
        run_sequence(sequence, payloads[0])
    for sequence in sequences:
        if not is_erased(sequence):
            erase(sequence)


def erase_schedule(root: Operation) -> None:
    for sequence in _sequences(root):
        erase(sequence)
    for module in reversed(ir.walk(root, "builtin.module")):
        if module is not root and ir.has(module, "transform.with_named_sequence") and not ir.body(module).ops:
            erase(module)


def preload(root: Operation, path: str) -> None:
    """Append a file of named sequences, as a nested module."""
    if root.name != "builtin.module":
        raise ir.error(root, f"a library can only be loaded into a module, not into {root.name}")
    ir.body(root).add_op(parse(Source.read(Path(path))))


def run_sequence(sequence: Operation, root: Operation) -> None:
    if not sequence.regions[0].first_block or len(ir.body(sequence).args) != 1:
        raise ir.error(sequence, "the schedule's entry point needs a body with one argument, the root of the payload")
    State(root).run(ir.body(sequence), [[root]], suppresses(sequence))


def _sequences(root: Operation) -> list[Operation]:
    found = []
    for op in ir.children(root):
        if op.name == "builtin.module":
            found += _sequences(op)
        elif op.name in ("transform.named_sequence", "transform.sequence"):
            found.append(op)
    return found


@dataclass(frozen=True)
class TransformInterpreterPass(Pass):
    """Apply the schedule in the module, and erase it."""

    name = "gemmc-transform-interpreter"
    entry_point: str = "__transform_main"
    debug_payload_root_tag: str | None = None
    disable_expensive_checks: bool = False

    def run(self, root: Operation) -> None:
        apply_schedule(root, self.entry_point, self.debug_payload_root_tag)


@dataclass(frozen=True)
class PreloadLibraryPass(Pass):
    """Add the named sequences in these files, separated by commas, to the module."""

    name = "gemmc-transform-preload-library"
    transform_library_paths: str

    def run(self, root: Operation) -> None:
        for path in self.transform_library_paths.split(","):
            preload(root, path)


@dataclass(frozen=True)
class EraseSchedulePass(Pass):
    """Erase the module's schedule, and each nested module that held nothing else."""

    name = "gemmc-test-transform-dialect-erase-schedule"

    def run(self, root: Operation) -> None:
        erase_schedule(root)
