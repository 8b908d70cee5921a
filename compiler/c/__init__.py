"""The C emitter. It renders scalars, loops, memrefs and vectors, and knows nothing of matmul."""

from gemmc.compiler.c.unit import Unit, emit

__all__ = ["Unit", "emit"]
