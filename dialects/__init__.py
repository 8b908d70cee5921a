"""The IR: ops that xDSL lacks, upstream's syntax, and a strict verifier."""

from gemmc.dialects.core.parser import parse
from gemmc.dialects.core.printer import to_text
from gemmc.dialects.core.registry import new_context, register
from gemmc.dialects.core.verifier import verify

__all__ = ["new_context", "parse", "register", "to_text", "verify"]
