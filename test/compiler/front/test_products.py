"""gemmc.matmul and gemmc.gemm against NumPy."""

import math
import platform
import subprocess
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmc
from gemmc.compiler.front import gemm as gemm_module
from gemmc.compiler.front import matmul as matmul_module
from gemmc.runtime.toolchain import Compiler

rng = np.random.default_rng(0)


def ints(*shape, dtype=np.float32):
    return rng.integers(-4, 6, shape).astype(dtype)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@st.composite
def operands(draw):
    """Shapes that multiply, of any ranks, with batch dimensions that broadcast and any strides."""
    m, n, k = (draw(st.integers(0, 5)) for _ in range(3))
    batch = draw(st.lists(st.integers(1, 3), max_size=2))
    arrays = []
    for core in ((m, k), (k, n)):
        own = [draw(st.sampled_from([size, 1])) for size in batch[draw(st.integers(0, len(batch))) :]]
        shape = (k,) if draw(st.integers(0, 4)) == 0 else (*own, *core)
        type = draw(st.sampled_from(["f2", "f4", "f8", ">f4", "i1", "u1", "i2", "u4", "i8", "u8", "?"]))
        step = draw(st.sampled_from([1, 2, -1]))
        array = ints(*shape[:-1], shape[-1] * abs(step), dtype=np.int8)
        array = (array if type[0] in "iu" else abs(array)).astype(type)[..., ::step]
        arrays.append(np.asfortranarray(array) if draw(st.booleans()) else array)
    return arrays


@settings(max_examples=150)
@given(operands())
def test_matmul_follows_numpy(pair):
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(gemmc.matmul(*pair, backend="interp"), np.matmul(*pair), strict=True)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (ints(131, 77), ints(77, 150)),
        (ints(77, 31).T, ints(150, 77).T),
        (ints(62, 90)[::2, 3:80], ints(154, 150)[::2]),
        (ints(31, 154)[:, ::-2], ints(77, 150)),
        (ints(2, 1, 7, 9), ints(3, 9, 5)),
        (ints(40, 300), ints(300)),
        (ints(300), ints(300)),
        (ints(9, 300, dtype=np.uint8), ints(300, 20, dtype=np.uint8)),
        (ints(0, 3), ints(3, 4)),
        (ints(4, 0), ints(0, 4)),
    ],
)
def test_native_matmul_the_first_time_and_again(a, b):
    for _ in range(2):  # The second call takes the dispatcher's way.
        np.testing.assert_array_equal(gemmc.matmul(a, b), a @ b, strict=True)


@pytest.mark.parametrize(("least", "most"), [(17, 32), (81, 257)])
def test_shapes_of_one_class_and_new_factors_share_a_kernel(monkeypatch, least, most):
    for number, (m, n, k) in enumerate(rng.integers(least, most, (20, 3))):
        a, b, c = ints(m, k), ints(k, n), ints(n)
        np.testing.assert_array_equal(gemmc.matmul(a, b), a @ b)
        np.testing.assert_array_equal(gemmc.gemm(a, b, c, m, -2, activation="relu"), np.maximum(m * (a @ b) - 2 * c, 0))
        if not number:
            monkeypatch.delattr(Compiler, "build")


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (ints(1, 700), ints(700, 300)),
        (ints(301, 4200), ints(4200, 9)[:, 3]),
        (ints(90, 677), ints(1175, 677).T),
        (ints(5003, 90), ints(90, 7)),
        (ints(7, 19, 389).swapaxes(1, 2), ints(7, 19, 3)),
        (ints(16, 9, 2, 70), ints(70, 90)[:, ::3]),
        (ints(5, 1, 23, 85)[::-1], ints(4, 65, 85).swapaxes(1, 2)),
        (ints(601, 3, 5), ints(601, 5, 7)),
        (ints(4001)[::-1], ints(4001)),
        (ints(1001, 3, 3).swapaxes(1, 2), ints(1001, 3, 2)),
        (ints(3, 70_001), ints(70_001, 21)),
        (ints(2, 50), ints(12, 50, 3 * 157)[..., ::3]),
        (np.broadcast_to(ints(70), (40, 70)), np.broadcast_to(ints(50), (70, 50))),
        (ints(9, 7).astype(np.uint8), ints(7).astype(np.uint8)),
    ],
)
def test_a_second_call_of_any_geometry_runs_no_planning(monkeypatch, a, b):
    np.testing.assert_array_equal(gemmc.matmul(a, b), a @ b, strict=True)
    monkeypatch.delattr("gemmc.compiler.front.matmul.prepare_matmul")
    np.testing.assert_array_equal(gemmc.matmul(a, b), a @ b, strict=True)


def test_batches_still_broadcast_and_shapes_are_still_checked_after_a_kernel_is_known():
    a, b = ints(2, 2, 4, 5), ints(2, 5, 6)
    gemmc.matmul(a, b)
    np.testing.assert_array_equal(gemmc.matmul(a, b[:1]), a @ b[:1])
    with pytest.raises(gemmc.Error, match="k is 5 in a but 4 in b"):
        gemmc.matmul(a, b[:, :4])


def test_views_are_not_copied():
    a, b, out = ints(600, 500).T, ints(700, 600).T[:, 100:], np.empty((500, 600), np.float32)
    gemmc.matmul(a[1:], b)
    tracemalloc.start()
    gemmc.matmul(a, b, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes / 10
    np.testing.assert_array_equal(out, a @ b)


@pytest.mark.parametrize("type", ["i1", "f2", "f4", "f8"])
def test_a_repeated_call_copies_a_scattered_operand_anew(type):
    a = ints(26, 181, dtype=type) % 2
    for _ in range(3):
        b = ints(181, 6, dtype=type)[::-1, ::3]
        np.testing.assert_array_equal(gemmc.matmul(a, b), a @ b)


@pytest.mark.parametrize(("rows", "columns"), [((2, 1, 13, 70), (11, 70, 3)), ((5, 2, 70), (70, 150))])
def test_batches_that_share_an_operand(rows, columns):
    for _ in range(2):
        a, b = ints(*rows)[::-1], ints(*columns)
        result = gemmc.matmul(a, b)
        assert result.flags.c_contiguous
        np.testing.assert_array_equal(result, a @ b)


def test_bytes_widen_exactly_at_their_extremes():
    a, b = (rng.choice(np.int8([-128, 127, -1]), shape) for shape in ((37, 131), (131, 70)))
    for rows in (1, 37):
        np.testing.assert_array_equal(gemmc.matmul(a[:rows], b, dtype=np.int32), a[:rows].astype("i4") @ b, strict=True)


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_halves_accumulate_in_f32(half):
    ones = np.ones(4096, half)
    assert gemmc.matmul(ones, ones) == 4096 and gemmc.matmul(ones, ones).dtype == half


def test_out_may_overlap_be_strided_or_be_wider():
    x = ints(40, 40)
    want = x @ x
    for out in (np.empty((40, 40), np.float64), np.empty((40, 80), np.float32)[:, ::2], x):
        assert gemmc.matmul(x, x, out=out) is out
        np.testing.assert_array_equal(out, want)


@pytest.mark.parametrize("backend", ["c", "interp"])
@pytest.mark.parametrize(
    ("a", "b", "out"),
    [
        ((3, 4), (4, 5), (3, 5)),
        ((3, 4), (4, 5), (2, 3, 5)),
        ((3, 4), (4, 5), (0, 3, 5)),
        ((1, 3, 4), (4, 5), (3, 5)),
        ((1, 3, 4), (4, 5), (2, 6, 3, 5)),
        ((3, 4), (4,), (2, 3)),
        ((4,), (4,), (2,)),
        ((4,), (4,), ()),
    ],
)
def test_out_may_be_in_a_tuple_and_the_batch_broadcasts_to_it(a, b, out, backend):
    a, b, out = ints(*a), ints(*b), np.full(out, np.nan, np.float32)
    assert gemmc.matmul(a, b, out=(out,), backend=backend) is out
    np.testing.assert_array_equal(out, np.matmul(a, b, out=np.empty_like(out)))
    np.testing.assert_array_equal(gemmc.matmul(a, b, out=(None,), backend=backend), a @ b, strict=True)


@pytest.mark.parametrize(
    ("a", "b", "out"),
    [
        ((), (2,), None),
        ((2, 3), (4, 2), None),
        ((2, 2, 2), (3, 2, 2), None),
        ((1, 3), (3, 3), (2, 3)),
        ((3, 3), (3,), (3, 1)),
        ((2, 3, 3), (3, 3), (1, 3, 3)),
        ((2, 3, 3), (3, 3), (3, 3)),
        ((1, 3), (3, 1), ()),
        ((2**40, 1, 0, 0), (2**40, 0, 0), None),
    ],
)
def test_what_numpy_calls_a_value_error_is_one_here_too(a, b, out):
    a, b, out = (None if shape is None else np.zeros(shape, np.float32) for shape in (a, b, out))
    for matmul in (np.matmul, gemmc.matmul):
        with pytest.raises(ValueError) as raised:
            matmul(a, b, out=out)
    assert isinstance(raised.value, gemmc.Error)


def test_the_other_front_ends_raise_value_errors_for_shapes():
    with pytest.raises(ValueError, match="k must be equal"):
        gemmc.gemm(ints(2, 3), ints(2, 3))
    with pytest.raises(ValueError, match="has size 2 in x"):
        gemmc.kernel("z[i] = x[i] * y[i]", "interp")(x=ints(2), y=ints(3))


@pytest.mark.parametrize("backend", ["c", "interp"])
@pytest.mark.parametrize("sizes", [(0, 2**50, 0), (2**50, 0, 0), (0, 0, 2**50)], ids=str)
def test_an_empty_product_takes_no_time_or_memory(sizes, backend):
    m, k, n = sizes
    a, b = np.zeros((m, k), np.float32), np.zeros((k, n), np.float32)
    for multiply in (gemmc.matmul, gemmc.gemm):
        multiply(ints(2, 2), ints(2, 2), backend=backend)
        assert multiply(a, b, backend=backend).shape == (m, n)
        assert multiply(a, b, out=np.zeros((m, n), np.float32), backend=backend).shape == (m, n)


@pytest.mark.parametrize("multiply", [gemmc.matmul, gemmc.gemm], ids=["matmul", "gemm"])
def test_the_bits_of_a_result_do_not_depend_on_earlier_calls(multiply):
    """A single row or column, or a sliding window, has the layout of a transposed matrix too."""

    def forget():
        matmul_module._CALLS.clear(), gemm_module._calls.cache_clear()

    x = rng.random((999, 999), np.float32) - 0.5
    windows = np.lib.stride_tricks.sliding_window_view(x[0], 500)
    pairs = [(x[:1], x[:, :3]), (x[:9], x[:, :1]), (x[:1], x[:, :1]), (windows, windows), (x[:1], x.T[:, :3])]
    for a, b in pairs:
        forget()
        first = multiply(a, b)
        forget()
        for earlier in [(x.T, x), (x, x.T)]:
            multiply(*earlier)
            np.testing.assert_array_equal(multiply(a, b), first)


def test_lists_and_dlpack():
    assert gemmc.matmul([[1, 2]], [[3], [4]], backend="interp").tolist() == [[11]]
    a = ints(3, 3)
    np.testing.assert_array_equal(gemmc.matmul(OnlyDLPack(a), a), a @ a)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((2.0, ints(2)), "at least one dimension"),
        ((ints(2, 2, 2), ints(3, 2, 2)), "do not broadcast"),
        ((ints(2, dtype=complex), ints(2)), "complex128"),
        ((ints(2, dtype="M8[s]"), ints(2)), "no common type"),
        (([[1], [2, 3]], ints(2)), "cannot be read as an array"),
        ((np.ma.masked_array(ints(2)), ints(2)), "masked"),
        ((ints(2, 2), ints(2, 2), ints(2, 3)), r"out has shape \(2, 3\)"),
        ((ints(2, 2), ints(2, 2), ints(2, 2, dtype=int)), "cannot store"),
        ((ints(2, 2), ints(2, 2), np.broadcast_to(ints(2), (2, 2))), "not a writable array"),
        ((ints(2, 2), ints(2, 2), None, np.int32), "cannot compute"),
        ((ints(2, 2), ints(2, 2), None, "floaty"), "dtype must be"),
    ],
)
def test_matmul_refusals(arguments, message):
    with pytest.raises(gemmc.Error, match=message):
        gemmc.matmul(*arguments, backend="interp")


@pytest.mark.parametrize("shape", [(), (1,), (7,), (1, 1), (1, 7), (5, 1), (5, 7)], ids=str)
def test_gemm_broadcasts_c(shape):
    a, b, c = ints(6, 5), ints(7, 6), ints(*shape)
    got = gemmc.gemm(a, b, c, 2, np.float32(-0.5), a_transpose=True, b_transpose=True, backend="interp")
    np.testing.assert_array_equal(got, 2 * a.T @ b.T - c / 2, strict=True)


@pytest.mark.parametrize("backend", ["c", "interp", "cuda-sim"])
@pytest.mark.parametrize("shape", [(), (7,), (5, 7)], ids=str)
def test_a_beta_of_zero_keeps_c_out_of_the_result(shape, backend):
    a, b, c = ints(5, 6), ints(6, 7), np.full(shape, np.nan, np.float32)
    for beta in (0, 1.0, -0.0, 0.0):
        want = np.maximum(2 * a @ b + (c if beta else 0), 0)
        np.testing.assert_array_equal(gemmc.gemm(a, b, c, 2, beta, activation="relu", backend=backend), want)


def test_with_a_beta_of_zero_c_still_has_a_type_and_a_shape():
    a, c = ints(4, 4), np.full(4, np.inf)
    np.testing.assert_array_equal(gemmc.gemm(a, a, c, beta=0), (a @ a).astype(float), strict=True)
    np.testing.assert_array_equal(gemm_module.bound_gemm("bc", a, a, c, beta=0), a @ a)
    with pytest.raises(gemmc.Error, match="does not broadcast"):
        gemmc.gemm(a, a, c[:3], beta=0)


def test_a_column_is_not_mistaken_for_a_row():
    a, column, row = ints(4, 4), ints(4, 1), ints(4)
    for c in (column, row, column, row):
        np.testing.assert_array_equal(gemmc.gemm(a, a, c), a @ a + c)


ACTIVATIONS = {
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_keep_their_error_bound(name):
    x = np.linspace(-20, 20, 5000, dtype=np.float32).reshape(1, -1)
    got, want = gemmc.gemm(np.ones((1, 1), np.float32), x, activation=name), ACTIVATIONS[name](x.astype(float))
    scale = x if name == "gelu" else want.astype(np.float32)
    assert np.all(abs(got - want) <= 4 * np.spacing(abs(scale)))


@pytest.mark.parametrize(("name", "exact"), [("exp", np.exp), ("tanh", np.tanh), ("erf", np.vectorize(math.erf))])
def test_vector_math_is_within_two_ulp(name, exact):
    text = f"func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {{ %y = linalg.{name} ins(%x : T) outs(%x : T) -> T\n"
    f = gemmc.compile((text + "return %y : T }").replace("T", "tensor<?xf32>"))["f"]
    x = np.append(np.arange(0, 1 << 32, 40_009).astype(np.uint32).view(np.float32), np.float32([np.inf, -np.inf]))
    with np.errstate(all="ignore"):
        got, want = f(x), exact(x.astype(float))
        finite = np.isfinite(rounded := want.astype(np.float32))
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    assert np.all(abs(got[finite] - want[finite]) <= 2 * np.spacing(abs(rounded[finite])))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"a": ints(3)}, "rank 2"),
        ({"b_transpose": True}, "k must be equal"),
        ({"c": ints(2)}, "does not broadcast"),
        ({"c": ints(1, 2, 4)}, "does not broadcast"),
        ({"alpha": "2"}, "alpha must be a real number"),
        ({"alpha": 10**400}, "alpha is 1000.*, which no float can hold"),
        ({"beta": -(10**5000)}, "which no float can hold"),
        ({"c": 10**400}, "c must be f32, which cannot hold"),
        ({"c": 10**5000, "a": ints(2, 3, dtype=ml_dtypes.bfloat16), "b": ints(3, 4, dtype="i1")}, "cannot hold"),
        ({"c": math.nan, "a": ints(2, 3, dtype=int), "b": ints(3, 4, dtype=int)}, "takes floats"),
        ({"out": (ints(2, 4), ints(2, 4))}, "a tuple of 2"),
        ({"beta": 1j}, "beta must be a real number"),
        ({"activation": "swish"}, "unknown activation"),
        ({"a": ints(2, 3, dtype=int), "b": ints(3, 4, dtype=int)}, "takes floats"),
        ({"backend": "tpu"}, "unknown back end"),
    ],
)
def test_gemm_refusals(changes, message):
    with pytest.raises(gemmc.Error, match=message):
        gemmc.gemm(**{"a": ints(2, 3), "b": ints(3, 4), **changes})


CORNERS = {
    "short sums into long rows": lambda: (ints(53, 9), ints(3, 9, 301)),
    "a large A down its columns": lambda: (ints(261, 1031).T, ints(261, 21)),
    "few rows": lambda: (ints(3, 37), ints(37, 389)),
    "short dot products": lambda: (ints(301, 69), ints(3, 69).T),
    "a stepped matrix and a vector": lambda: (ints(1403, 75)[:, ::3], ints(25)),
    "a large stepped B": lambda: (ints(7, 301), ints(301, 3 * 263)[:, ::3]),
    "a transposed B for a few rows": lambda: (ints(13, 37), ints(301, 37).T),
    "a matrix of short rows and a vector": lambda: (ints(1031, 5), ints(5)),
    "short rows with gaps and a vector": lambda: (ints(1031, 13)[:, 2:10], ints(8)),
    "ragged Bs side by side": lambda: (ints(131, 130), ints(9, 130, 13)),
    "both transposed, with few rows": lambda: (ints(61, 7, dtype=np.float64).T, ints(491, 61, dtype=np.float64).T),
    "both transposed, with long sums": lambda: (ints(1101, 15).T, ints(101, 1101).T),
    "dot products with a short last tile": lambda: (ints(3, 6, 471), ints(3, 37, 471).swapaxes(1, 2)),
    "some rows for a B that stays in place": lambda: (ints(37, 301), ints(301, 523)),
    "some rows for a B whose rows are pages": lambda: (ints(37, 301), ints(301, 1024)[:, :523]),
    "a transposed A for three columns": lambda: (ints(83, 301).T, ints(83, 3)),
    "a transposed A for two columns": lambda: (ints(5, 73, 75).swapaxes(1, 2), ints(73, 2)),
    "a few rows of a transposed A for a narrow B": lambda: (ints(1103, 13).T, ints(1103, 11)),
    "short sums of a small, skinny product": lambda: (ints(2, 293, 14)[..., 2:11], ints(2, 9, 3)),
    "seven rows in one tile": lambda: (ints(7, 58), ints(58, 903)[:, 2:900]),
    "long sums of one tile": lambda: (ints(3, 1603), ints(1603, 3)),
    "narrow Bs for a transposed A": lambda: (ints(29, 1, 66, 15).swapaxes(2, 3), ints(5, 66, 2)),
    "narrow Bs for one A": lambda: (ints(131, 23), ints(7, 23, 3)),
    "narrow Bs for a large A": lambda: (ints(3, 1, 67, 301), ints(2, 301, 13)),
    "a transposed A for seven columns": lambda: (ints(17, 1031).T, ints(7, 17).T),
    "a batch of transposed As that stay in place": lambda: (ints(3, 37, 61).swapaxes(1, 2), ints(37, 83)),
}


@pytest.mark.parametrize("name", CORNERS)
def test_shapes_that_have_plans_of_their_own(name):
    a, b = CORNERS[name]()
    np.testing.assert_array_equal(gemmc.matmul(a, b), a @ b)


COUNT_PAGE_FAULTS = """
import resource, numpy as np, gemmc
a, b = np.ones((300, 300)).T, np.ones((300, 300))
for calls in (5, 20):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(calls):
        gemmc.matmul(a, b)
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators have other rules")
def test_a_fresh_process_does_not_page_its_scratch_in_for_each_call():
    """The result and the packed blocks have about 300 pages."""
    done = subprocess.run([sys.executable, "-c", COUNT_PAGE_FAULTS], capture_output=True, text=True, check=True)
    assert int(done.stdout) < 1000
