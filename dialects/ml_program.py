"""Globals that hold tensors. They are expanded into those of memref."""

from __future__ import annotations

from xdsl.dialects.builtin import SymbolRefAttr

from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import ACTS, Trait

_USE = ACTS.but(Trait.EXPANDED, symbol=("global", "ml_program.global"))

DIALECT = Declarations("ml_program")
DIALECT.declare("global", ACTS.but(Trait.TOP_LEVEL, Trait.EXPANDED))
DIALECT.declare(
    "global_load global_load_const",
    _USE,
    signature="-> result:any",
    syntax="$global `:` type($result) attr-dict",
    properties={"global": SymbolRefAttr},
    replaces_xdsl=True,
)
DIALECT.declare(
    "global_store",
    _USE,
    signature="value:any",
    syntax="$global `=` $value `:` type($value) attr-dict",
    properties={"global": SymbolRefAttr},
)
