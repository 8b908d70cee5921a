"""Only its types: older schedules write `!pdl.operation` for `!transform.any_op`."""

from __future__ import annotations

from gemmc.dialects.core.declare import Declarations

DIALECT = Declarations("pdl", left_out=("",))
