"""What every pass is."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from gemmc.dialects import register


@dataclass(frozen=True)
class Pass(ModulePass):
    """Its flag is its name less `gemmc-`, its options are its fields, and its docstring is its help."""

    name: ClassVar[str]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        """Run on a host's module. Its context learns the ops that it lacks."""
        register(ctx)
        self.run(op)

    @abstractmethod
    def run(self, root: Operation) -> Sequence[Operation] | None:
        """Rewrite what is nested in a module, a function or any other op. One that replaces the op gives the new."""
