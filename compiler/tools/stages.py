"""The program as it stands after each schedule step and lowering stage that changes it."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from xdsl.ir import Operation

from gemmc.compiler.pipeline import entry_points
from gemmc.dialects import parse, to_text
from gemmc.dialects.core import ir
from gemmc.errors import Place, Source
from gemmc.passes.schedule.graph import has_graph
from gemmc.passes.transform_dialect import erase_schedule
from gemmc.passes.watch import watching

_AUTOMATIC = "<automatic schedule>"
_TYPES = re.compile(r" : [(!][^{}]*$")


@dataclass(frozen=True, eq=False)
class Stage:
    name: str
    module: Operation
    """A copy of the payload, with no schedule."""
    text: str
    step: str = ""
    """The transform op that made it, less its types."""
    place: Place | None = None
    """Where that stands, if the user wrote it."""

    @property
    def origin(self) -> str:
        return f"line {self.place.line}" if self.place else "automatic" if self.step else "lowering"

    def function(self, name: str) -> Operation:
        return entry_points(self.module)[name][0]


def payload_of(source: Source) -> Stage:
    with source.quoted_in_errors():
        erase_schedule(module := parse(source))
    return Stage(source.name, module, to_text(module))


def _is_on_one_kernel(step: Operation) -> bool:
    """Whether it is one of the automatic schedule's many steps between those on the whole module."""
    place, handle = ir.place(step), step.operands[0].name_hint if step.operands else ""
    return bool(place and place.file == _AUTOMATIC) and not (handle or "").startswith(("root", "module"))


def record[Code](source: Source, emit: Callable[[], Code], brief: bool = False) -> tuple[list[Stage], Code]:
    """The payload and then each stage that `emit` takes the source through, and the code that it gives.

    `brief` stages are only to be read: they leave out large constants, and the steps on each kernel of a program.
    """

    def shown(text: str) -> str:
        return Source.of(text).text if brief else text

    payload = payload_of(source)
    stages, is_program = [replace(payload, text=shown(payload.text))], brief and has_graph(payload.module)

    def keep(root: Operation, step: Operation | str) -> None:
        if step == "start_over":
            del stages[1:]
        if is_program and isinstance(step, Operation) and _is_on_one_kernel(step):
            return
        erase_schedule(module := [root, *ir.ancestors(root)][-1].clone())
        if (text := shown(to_text(module))) == stages[-1].text:
            return
        if isinstance(step, str):
            stages.append(Stage(step.replace("_", "-"), module, text))
        else:
            place = ir.place(step)
            own = place if place and place.file != _AUTOMATIC else None
            name = ir.word(step, "pass_name", step.name)
            stages.append(Stage(name, module, text, _TYPES.sub("", to_text(step).strip()), own))

    with watching(keep):
        return stages, emit()
