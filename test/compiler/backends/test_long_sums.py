"""A long sum of floats neither drifts nor stalls, on any back end. Added in order, these are off by 1e-4 or more."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemmc

LENGTH = 1_000_003
BACKENDS = pytest.mark.parametrize("backend", ["c", "interp"])


@pytest.fixture(scope="module")
def x():
    return np.full((LENGTH, 5), 0.1, np.float32) * np.arange(1, 6, dtype=np.float32)


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=3e-5)


@BACKENDS
def test_a_sum_of_ones_passes_the_last_odd_float(backend):
    ones = np.broadcast_to(np.float32(1), (20_000_000, 2))
    np.testing.assert_array_equal(gemmc.matmul(ones.T, ones, backend=backend), 2e7)


@BACKENDS
def test_products_of_every_layout(x, backend):
    rows = np.ascontiguousarray(x.T)
    for a, b in [(x.T, x), (rows, x), (rows, rows.T), (rows[0], x), (x[:, 1], x[:, 3])]:
        assert_close(gemmc.matmul(a, b, backend=backend), a.astype(float) @ b.astype(float))


@pytest.mark.parametrize("backend", ["c", "interp", "cuda-sim"])
@pytest.mark.parametrize(("text", "axis"), [("y[j] = sum[i](x[i, j])", 0), ("y[] = sum[i, j](x[i, j])", None)])
def test_sums_in_the_notation(x, text, axis, backend):
    assert_close(gemmc.kernel(text, backend)(x=x), x.sum(axis, float))


@pytest.mark.parametrize("container", ["tensor", "memref"])
def test_static_sizes(x, container):
    a, b, c = (f"{container}<{shape}xf32>" for shape in (f"5x{LENGTH}", f"{LENGTH}x5", "5x5"))
    product = f"linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c})"
    body = f"%r = {product} -> {c}\n return %r" if container == "tensor" else f"{product}\n return %c"
    function = gemmc.compile(f"func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{ {body} : {c} }}")["f"]
    assert_close(function(x.T, x, np.ones((5, 5), np.float32)), 1 + x.T.astype(float) @ x)


@given(st.integers(1, 30), st.integers(1, 70), st.integers(1000, 4200))
def test_no_term_is_lost_between_blocks(m, n, k):
    a, b = (np.random.default_rng(k).integers(-3, 4, shape).astype(np.float32) for shape in ((m, k), (k, n)))
    np.testing.assert_array_equal(gemmc.matmul(a, b), a @ b)
