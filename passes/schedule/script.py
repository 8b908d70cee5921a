"""Writes transform IR as text."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence

from xdsl.ir import Operation

from gemmc.dialects import parse
from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.errors import Source
from gemmc.passes.transform_dialect import run_sequence
from gemmc.passes.transform_dialect.control import innermost_first

TARGET = "%target"
_HANDLE, _LOOP, _PARAMETER = "!transform.any_op", '!transform.op<"scf.for">', "!transform.any_param"


def registered_pass(name: str, **options: object) -> str:
    listed = ", ".join(f"{key} = {json.dumps(value)}" for key, value in options.items())
    return f'apply_registered_pass "gemmc-{name}"{f" with options = {{{listed}}}" * bool(listed)} to {TARGET}'


class Script:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: Counter[str] = Counter()
        self._taken = 0

    def text(self, start: int = 0) -> str:
        lines = "".join(f"    {line}\n" for line in (*self.lines[start:], "transform.yield"))
        head = f"  transform.named_sequence @__transform_main(%root: {_HANDLE} {{transform.readonly}})"
        return f"module attributes {{transform.with_named_sequence}} {{\n{head} {{\n{lines}  }}\n}}\n"

    def take(self) -> str:
        """A schedule of the steps that were added since the last call, if any were."""
        start, self._taken = self._taken, len(self.lines)
        return self.text(start) if start < self._taken else ""

    def step(self, text: str, *results: str) -> list[str]:
        """Add a step, and return the handles that it gives."""
        handles = [self._name(name) for name in results]
        inputs, outputs = (", ".join([_HANDLE] * count) for count in (text.count("%"), len(handles)))
        types = f"({inputs}) -> ({outputs})" if handles else inputs
        self.lines.append(f"{', '.join(handles) + ' = ' if handles else ''}transform.{text} : {types}")
        return handles

    def match(self, root: Operation) -> dict[Operation, str]:
        """A handle for each structured op."""
        ops = [op for op in innermost_first(root) if ir.is_a(op, Trait.STRUCTURED)]
        (matched,) = self.step("structured.match interface{LinalgOp} in %root", "ops")
        handles = self.step(f"split_handle {matched}", *(op.name.removeprefix("linalg.") for op in ops))
        return dict(zip(ops, handles, strict=True))

    def apply(self, step: str, handle: str) -> str:
        """Add a step on TARGET, and return its first result."""
        others = ("fill", "parts", "merge") if step.startswith("structured.split_reduction") else ()
        return self.step(step.replace(TARGET, handle), handle[1:].rstrip("0123456789"), *others)[0]

    def annotate(self, handle: str, name: str, numbers: Sequence[int]) -> None:
        value = self._name("value")
        self.lines.append(f"{value} = transform.param.constant {list(numbers)} -> {_PARAMETER}")
        self.lines.append(f'transform.annotate {handle} "{name}" = {value} : {_HANDLE}, {_PARAMETER}')

    def peel(self, loop: str, *results: str) -> list[str]:
        """Upstream's peel takes a typed handle."""
        self.lines.append(f"{loop}_for = transform.cast {loop} : {_HANDLE} to {_LOOP}")
        handles = self.step(f"loop.peel {loop}_for", *results)
        self.lines[-1] = self.lines[-1].replace(_HANDLE, _LOOP, 1)
        return handles

    def clean(self) -> None:
        self.step("apply_patterns to %root { transform.apply_patterns.canonicalization } {apply_cse}")

    def _name(self, stem: str) -> str:
        self._names[stem] += 1
        return f"%{stem}{self._names[stem] if self._names[stem] > 1 else ''}"


def run_script(script: Script, root: Operation) -> None:
    if text := script.take():
        run_sequence(ir.walk(parse_script(text), "transform.named_sequence")[0], root)


def parse_script(text: str) -> Operation:
    return parse(Source(text, "<automatic schedule>"))
