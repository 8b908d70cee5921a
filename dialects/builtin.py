"""The module."""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import UNKNOWN, Trait
from gemmc.dialects.core.rules import prefixed


def _module(op: Operation) -> None:
    prefixed(op, op.attributes.keys() - {"sym_name", "sym_visibility"})


DIALECT = Declarations("builtin")
DIALECT.declare("module", UNKNOWN.but(Trait.ISOLATED, Trait.TOP_LEVEL), _module)
