"""One layer of a network, three ways: as matmul, as one fused gemm, and compiled with its weights bound."""

from pathlib import Path

import numpy as np

import gemmc

rng = np.random.default_rng(0)
x, weights, bias = (rng.integers(-3, 4, shape).astype(np.float32) for shape in ((8, 300), (300, 200), 200))

separate = np.maximum(gemmc.matmul(x, weights) + bias, 0)
fused = gemmc.gemm(x, weights, bias, activation="relu")
project = gemmc.compile(Path(__file__).with_name("matmul.mlir"))["matmul"].bind({1: weights})
bound = np.maximum(project(x) + bias, 0)

print("all agree:", np.array_equal(separate, fused) and np.array_equal(fused, bound))
