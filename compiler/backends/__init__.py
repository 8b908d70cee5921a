"""Each back end turns a source into callable functions. xDSL is imported only when something has to be compiled."""

BACKENDS = ("c", "interp", "cuda", "cuda-sim")
