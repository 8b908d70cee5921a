"""Probes of Hopper primitives. Module NAME feeds the kernels of NAME.cu and lists its generators of cases in PROBES."""
