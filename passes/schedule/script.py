"""Writes an automatic schedule as transform IR, runs it, or appends it to the module."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from xdsl.ir import Operation

from gemmc.dialects import parse
from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import Builder
from gemmc.dialects.core.record import Trait
from gemmc.errors import Source
from gemmc.passes.graph.groups import Group
from gemmc.passes.transform_dialect import apply_own_schedule, run_sequence
from gemmc.passes.transform_dialect.control import innermost_first

_HANDLE, _LOOP, _PARAMETER = "!transform.any_op", '!transform.op<"scf.for">', "!transform.any_param"

Rewrite = Callable[["Script", str], str]
"""Adds steps on the op of a handle, and gives the handle of the op that takes its place."""


def registered_pass(name: str, **options: object) -> Rewrite:
    return lambda script, handle: script.run_pass(handle, name, **options)


class Script:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._names: Counter[str] = Counter()
        self._taken = 0
        self._root = "%root"
        """The handle of the payload, which changes when a pass consumes it."""
        self._taken_root = self._root

    def __len__(self) -> int:
        return len(self._lines)

    def text(self) -> str:
        return self._sequence("%root", self._lines)

    def _sequence(self, root: str, lines: Sequence[str]) -> str:
        effect = "readonly" if root == self._root else "consumed"
        head = f"  transform.named_sequence @__transform_main({root}: {_HANDLE} {{transform.{effect}}})"
        body = "".join(f"    {line}\n" for line in (*lines, "transform.yield"))
        return f"module attributes {{transform.with_named_sequence}} {{\n{head} {{\n{body}  }}\n}}\n"

    def take(self) -> str:
        """A schedule of the steps that were added since the last call, if any were."""
        lines, root = self._lines[self._taken :], self._taken_root
        self._taken, self._taken_root = len(self), self._root
        return self._sequence(root, lines) if lines else ""

    def step(self, text: str, *results: str, operand_type: str = _HANDLE) -> list[str]:
        """Add a step, and return the handles that it gives."""
        handles = [self._name(name) for name in results]
        inputs, outputs = ", ".join([operand_type] * text.count("%")), ", ".join([_HANDLE] * len(handles))
        if handles:
            self._lines.append(f"{', '.join(handles)} = transform.{text} : ({inputs}) -> ({outputs})")
        else:
            self._lines.append(f"transform.{text} : {inputs}")
        return handles

    def match(self, root: Operation) -> dict[Operation, str]:
        """A handle for each structured op."""
        ops = [op for op in innermost_first(root) if ir.is_a(op, Trait.STRUCTURED)]
        (matched,) = self.step(f"structured.match interface{{LinalgOp}} in {self._root}", "ops")
        handles = self.step(f"split_handle {matched}", *(op.name.removeprefix("linalg.") for op in ops))
        return dict(zip(ops, handles, strict=True))

    def run_pass(self, handle: str, name: str, result: str = "", /, **options: object) -> str:
        """Apply one of gemmc's passes. The handle that it gives is named `result`, or else like the one it takes."""
        listed = ", ".join(f"{key} = {json.dumps(value)}" for key, value in options.items())
        clause = f" with options = {{{listed}}}" if options else ""
        return self.step(f'apply_registered_pass "gemmc-{name}"{clause} to {handle}', result or stem(handle))[0]

    def effect(self, text: str) -> None:
        """Add a step that has no result, and states its types as those that have do."""
        self._lines.append(f"transform.{text} : ({_HANDLE}) -> ()")

    def run_on_root(self, name: str, result: str, /, **options: object) -> None:
        self._root = self.run_pass(self._root, name, result, **options)

    def annotate(self, handle: str, name: str, numbers: Sequence[int] | int) -> None:
        value = self._name("value")
        held = numbers if isinstance(numbers, int) else list(numbers)
        self._lines.append(f"{value} = transform.param.constant {held} -> {_PARAMETER}")
        self._lines.append(f'transform.annotate {handle} "{name}" = {value} : {_HANDLE}, {_PARAMETER}')

    def peel(self, loop: str, *results: str) -> list[str]:
        """Upstream's peel takes a typed handle."""
        self._lines.append(f"{loop}_for = transform.cast {loop} : {_HANDLE} to {_LOOP}")
        return self.step(f"loop.peel {loop}_for", *results, operand_type=_LOOP)

    def clean(self) -> None:
        self.step(f"apply_patterns to {self._root} {{ transform.apply_patterns.canonicalization }} {{apply_cse}}")

    def _name(self, word: str) -> str:
        self._names[word] += 1
        return f"%{word}" if self._names[word] == 1 else f"%{word}{self._names[word]}"


def stem(handle: str) -> str:
    return handle.removeprefix("%").rstrip("0123456789")


def rewrite_anchors(
    script: Script, root: Operation, groups: Iterable[Group], rewrites_of: Callable[[Group], Iterable[Rewrite]]
) -> None:
    """Add the steps that the anchor of each group needs."""
    wanted = [(group.anchor.op, rewrite) for group in groups for rewrite in rewrites_of(group)]
    handles = script.match(root) if wanted else {}
    for op, rewrite in wanted:
        handles[op] = rewrite(script, handles[op])


def run_script(script: Script, root: Operation) -> None:
    """Run the steps that have not run yet."""
    if text := script.take():
        run_sequence(ir.walk(_parse(text), "transform.named_sequence")[0], root)


def append_schedule(root: Operation, write: Callable[[Operation], Script]) -> None:
    """Append, unapplied, the script that `write` makes for a copy of the module."""
    if root.name != "builtin.module":
        raise ir.error(root, f"a schedule can only be appended to a module, not to {root.name}")
    apply_own_schedule(root)
    if script := write(root.clone()):
        Builder(ir.body(root)).insert(_parse(script.text()))


def _parse(text: str) -> Operation:
    return parse(Source(text, "<automatic schedule>"))
