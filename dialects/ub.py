"""The value that a program promises not to depend on."""

from __future__ import annotations

from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import PURE, Trait

DIALECT = Declarations("ub")
DIALECT.declare("poison", PURE.but(Trait.CONSTANT))
