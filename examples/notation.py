"""Index notation: a dense layer, attention, and shortest paths."""

import numpy as np

import gemmc

rng = np.random.default_rng(0)
x, w, b = (rng.standard_normal(shape, np.float32) for shape in [(8, 32), (32, 16), 16])

layer = gemmc.kernel("y[m, n] = relu(sum[k](x[m, k] * w[k, n]) + b[n])")
np.testing.assert_allclose(layer(x=x, w=w, b=b), np.maximum(x @ w + b, 0), atol=1e-5)

attention = gemmc.kernel("""
    score[i, j] = scale * sum[d](q[i, d] * k[j, d])
    peak[i] = max[j](score[i, j])
    weight[i, j] = exp(score[i, j] - peak[i])
    y[i, e] = sum[j](weight[i, j] * v[j, e]) / sum[j](weight[i, j])
""")
weight = np.exp(0.125 * x @ w)
want = weight / weight.sum(1, keepdims=True) @ w.T
np.testing.assert_allclose(attention(q=x, k=w.T, v=w.T, scale=0.125), want, atol=1e-5)

# A product in which min adds and + multiplies. Each squaring doubles the number of edges that a path may have.
square = gemmc.kernel("longer[i, j] = min[k](d[i, k] + d[k, j])")
d = np.array([[0, 3, np.inf, 9], [np.inf, 0, 1, np.inf], [np.inf, np.inf, 0, 2], [4, np.inf, np.inf, 0]])
for _ in range(2):
    square(d=d, out=d)
print("distances from node 0:", d[0])
