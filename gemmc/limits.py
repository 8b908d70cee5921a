"""The bounds on input that several modules share."""

MAX_TEXT_BYTES = 512 << 20
"""Of a file, less its hexadecimal constants."""
DATA_BYTES = 4096
"""A constant of so many bytes is data, which is never turned into text on its way to the CPU."""
MAX_RANK = 32
"""As many dimensions as every function of NumPy takes."""
MAX_LANES = 1 << 16
"""Of one vector."""
MAX_SIZE = 1 << 56
"""Of a dimension that indices are computed from: more than any memory holds, and small enough to add to."""
MAX_CALLS = 4096
"""A front end remembers the kernels for so many combinations of types and shapes, and then starts over."""
LINE_BYTES = 64
"""Of a line of a CPU's cache."""
SMALL_STEP = 4
"""Elements that lie up to so many apart are loaded together with those between them."""
SUM_BLOCK = 1024
"""A longer sum of floats is added in blocks of so many terms, each of which starts from zero."""
FEW_SUMS, LONG_SUM = 4096, 8192
"""Threads share the terms of a product of unknown size if it has at most so many sums, each at least so long."""
