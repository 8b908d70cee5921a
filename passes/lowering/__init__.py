"""From structured ops on tensors to checked loops on memrefs, or to GPU kernels."""
