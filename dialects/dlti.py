"""Attributes that describe a target. They are kept, and mean nothing to gemmc."""

from __future__ import annotations

from gemmc.dialects.core.declare import Declarations

DIALECT = Declarations("dlti")
