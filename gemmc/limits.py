"""The bounds on input that several readers share."""

MAX_FILE_BYTES = 512 << 20
MAX_RANK = 32
"""As many dimensions as every function of NumPy takes."""
