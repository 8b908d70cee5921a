"""The ways in other than MLIR files. Each writes linalg IR as text, so a cached kernel needs no xDSL."""
