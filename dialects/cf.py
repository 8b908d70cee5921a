"""The assertion. The branches of this dialect are read, and then refused with the blocks that they need."""

from __future__ import annotations

from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import ACTS

DIALECT = Declarations("cf")
DIALECT.declare("assert", ACTS)
