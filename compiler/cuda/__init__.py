"""The CUDA emitter. It adds the GPU's ops to the C emitter's scalars, loops and memrefs."""

from gemmc.compiler.cuda.unit import Unit, emit

__all__ = ["Unit", "emit"]
