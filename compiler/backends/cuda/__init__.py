"""The CUDA emitter. It adds the GPU's ops to the C emitter's scalars, loops and memrefs."""
