"""The C emitter. It renders scalars, loops, memrefs and vectors, and knows nothing of matmul."""
