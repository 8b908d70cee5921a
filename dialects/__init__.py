"""The IR: ops that xDSL lacks, upstream's syntax, and a strict verifier."""

from gemmc.dialects.parser import parse
from gemmc.dialects.printer import to_text
from gemmc.dialects.registry import new_context, register
from gemmc.dialects.verifier import verify

__all__ = ["new_context", "parse", "register", "to_text", "verify"]
