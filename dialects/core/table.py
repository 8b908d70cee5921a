"""How a back end or a pass keeps its rule for each op."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.registry import RECORDS
from gemmc.errors import Error


class RuleTable[R]:
    """A rule is for an op's name, or else for one of its traits or its dialect. The narrowest one counts."""

    def __init__(self, problem: str, remedy: str = "rewrite it with the ops in docs/ir.md") -> None:
        """An op without a rule is refused with `problem`, in which `{}` stands for its name, and a remedy."""
        self.problem, self.remedy = problem, remedy
        self.rules: dict[str, R] = {}
        self.remedies: dict[str, str] = {}
        """For the ops that are refused on purpose."""

    def on(self, *kinds: str) -> Callable[[R], R]:
        def add(rule: R) -> R:
            self.rules.update(dict.fromkeys(kinds, rule))
            return rule

        return add

    def refuse(self, *kinds: str, remedy: str) -> None:
        self.remedies.update(dict.fromkeys(kinds, remedy))

    def entry(self, name: str) -> str | None:
        """The kind under which an op has a rule or a refusal."""
        for kind in RECORDS[name].kinds:
            if kind in self.rules or kind in self.remedies:
                return kind
        return None

    def find(self, op: Operation) -> R | None:
        return self.rules.get(op.name) or self.rules.get(self.entry(op.name) or "")

    def require(self, op: Operation) -> R:
        if rule := self.find(op):
            return rule
        raise self.refusal(op)

    def refusal(self, op: Operation) -> Error:
        remedy = self.remedies.get(self.entry(op.name) or "", self.remedy)
        return ir.error(op, f"{self.problem.format(ir.written_name(op))}; {remedy}")
