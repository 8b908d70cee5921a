"""The reference interpreter: runs the IR of every stage on NumPy and checks every access.

A scalar is a NumPy scalar, a vector or a tensor is an ndarray, and a memref is a `storage.MemRef`. `code` turns each op
into a closure, through the decoders that the modules below register.
"""

from gemmc.runtime.interpreter import affine, control, elementwise, memrefs, structured, tensors, transfers, vectors  # noqa: F401
from gemmc.runtime.interpreter.calls import Interpreter

__all__ = ["Interpreter"]
