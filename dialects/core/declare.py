"""The one way to declare an op: `DIALECT.declare`, with its record, its verifier rules and what xDSL lacks of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from xdsl.dialects import get_all_dialects
from xdsl.ir import Attribute, Dialect, Operation

from gemmc.dialects.core.classes import KINDS, Checks, Syntax, extended_class, new_class
from gemmc.dialects.core.record import Record, Rule
from gemmc.dialects.core.registry import GPU

_Stock = type[Operation] | None


class Declarations:
    """Those of one dialect. An undeclared op of xDSL's can be read and printed, but nothing is known of it."""

    def __init__(
        self,
        name: str,
        attributes: Sequence[type[Attribute]] = (),
        kinds: Mapping[str, Any] = {},
        left_out: tuple[str, ...] = (),
    ) -> None:
        """`kinds` adds types for signatures. xDSL's ops whose names begin as in `left_out` are not read."""
        self.name, self.attributes, self.kinds, self.left_out = name, attributes, {**KINDS, **kinds}, left_out
        self.records: dict[str, Record] = {}
        self._classes: dict[str, Callable[[_Stock], type[Operation]]] = {}

    def declare(
        self,
        names: str,
        record: Record,
        *rules: Rule,
        signature: str = "",
        syntax: Syntax = None,
        properties: Mapping[str, Any] = {},
        xdsl_checks: Checks | None = None,
        replaces_xdsl: bool = False,
        op_class: type[Operation] | None = None,
    ) -> None:
        """Declare the ops with these names, which are separated by spaces and lack the dialect's prefix.

        The keywords say what differs from xDSL's class, or all there is to say if xDSL has none or `replaces_xdsl` is
        set. classes.py explains them. `op_class` is for an op that they cannot describe.
        """

        def make_class(named: Record, stock: _Stock) -> type[Operation]:
            if op_class:
                return op_class
            if stock is None or replaces_xdsl:
                return new_class(named, signature, self.kinds, syntax, properties, xdsl_checks)
            return extended_class(stock, signature, self.kinds, syntax, properties, xdsl_checks)

        for name in names.split():
            named = record.but(name=f"{self.name}.{name}", rules=rules)
            self.records[named.name], self._classes[named.name] = named, partial(make_class, named)

    def build(self) -> Dialect:
        load = None if self.name in GPU else get_all_dialects().get(self.name)
        stock = load() if load else Dialect(self.name)
        left_out = tuple(f"{self.name}.{start}" for start in self.left_out)
        classes = {op.name: op for op in stock.operations if not op.name.startswith(left_out)}
        for name, make in self._classes.items():
            classes[name] = make(classes.get(name))
        attributes = {attribute.name: attribute for attribute in (*stock.attributes, *self.attributes)}
        return Dialect(self.name, list(classes.values()), list(attributes.values()))
