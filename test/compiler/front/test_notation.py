"""Index notation, against NumPy."""

import pickle
import runpy
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from command import EXAMPLES, Cli
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmc

BACKENDS = pytest.mark.parametrize("backend", ["interp", "c"])
LAYER = "y[m, n] = relu(sum[k](x[m, k] * w[k, n]) + b[n])"
INDICES = "ijkl"
rng = np.random.default_rng(0)


def ints(*shape: int, dtype: Any = np.float32) -> Any:
    return rng.integers(-4, 6, shape).astype(dtype)


def same(got: Any, want: Any) -> None:
    np.testing.assert_array_equal(got, np.asarray(want), strict=True)


def test_the_example(capsys: pytest.CaptureFixture[str]) -> None:
    runpy.run_path(str(EXAMPLES / "notation.py"))
    assert capsys.readouterr().out == "distances from node 0: [0. 3. 4. 6.]\n"


OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "min": np.minimum, "max": np.maximum}
UNARY: dict[str, Callable[[Any], Any]] = {"-": np.negative, "abs": np.abs, "relu": lambda x: np.maximum(x, 0)}


@st.composite
def programs(draw: st.DrawFn) -> tuple[str, dict[str, Any], Any]:
    """A statement, its inputs and its result. A value has an axis for each index, of size 1 if it is not used."""
    sizes = {index: draw(st.sampled_from([3, 1, 2, 5, 17])) for index in INDICES}
    types, inputs = draw(st.sampled_from([["i4"], ["i1", "i8"], ["f8"], ["i2", "i4"]])), dict[str, Any]()

    def expression(scope: str, needed: str, depth: int) -> tuple[str, Any]:
        unused = [index for index in INDICES if index not in scope]
        kind = draw(st.sampled_from(["binary", *["reduce"] * bool(unused), "unary", "access"] if depth else ["access"]))
        if kind == "access":
            used = draw(st.permutations([index for index in scope if index in needed or draw(st.booleans())]))
            shape, name = [sizes[index] for index in used], f"a{len(inputs)}"
            inputs[name] = (
                np.random.default_rng(len(inputs)).integers(-2, 4, shape).astype(draw(st.sampled_from(types)))
            )
            full = [sizes[index] if index in used else 1 for index in INDICES]
            return f"{name}[{', '.join(used)}]", inputs[name].transpose(np.argsort(used).astype(int)).reshape(full)
        if kind == "reduce":
            name, index = draw(st.sampled_from(["sum", "min", "max"])), draw(st.sampled_from(unused))
            text, value = expression(scope + index, needed + index, depth - 1)
            reduced = OPERATORS.get(name, np.add).reduce(value, INDICES.index(index), value.dtype, keepdims=True)
            return f"{name}[{index}]({text})", reduced
        if kind == "unary":
            name, (text, value) = draw(st.sampled_from(list(UNARY))), expression(scope, needed, depth - 1)
            return f"{name}({text})", UNARY[name](value)
        name, cut = draw(st.sampled_from(list(OPERATORS))), draw(st.integers(0, len(needed)))
        (left, x), (right, y) = (expression(scope, part, depth - 1) for part in (needed[:cut], needed[cut:]))
        return f"{name}({left}, {right})" if name.isalpha() else f"({left} {name} {right})", OPERATORS[name](x, y)

    target = "".join(draw(st.permutations(INDICES))[: draw(st.integers(0, 3))])
    text, value = expression(target, target, 3)
    return f"y[{', '.join(target)}] = {text}", inputs, np.einsum(f"{INDICES}->{target}", value)


@BACKENDS
@settings(deadline=None)
@given(programs())
def test_random_statements_agree_with_numpy(backend: str, program: tuple[str, dict[str, Any], Any]) -> None:
    text, inputs, want = program
    same(gemmc.kernel(text, backend)(**inputs), want)


def test_a_new_shape_of_the_same_class_compiles_nothing(monkeypatch: pytest.MonkeyPatch) -> None:
    layer = gemmc.kernel(LAYER)
    layer(x=ints(30, 1), w=ints(1, 9), b=ints(9))
    monkeypatch.delattr("gemmc.compiler.front.kernel.compile")
    for m, n, k in [(25, 5, 1), (256, 24, 1), (37, 19, 0)]:
        x, w, b = ints(k, m).T, ints(k, 2 * n)[:, ::2], ints(n)
        same(layer(x=x, w=w, b=b), np.maximum(x @ w + b, 0))


@pytest.mark.parametrize("text", [LAYER, "h[m, n] = sum[k](x[m, k] * w[k, n]); y[m, n] = gelu(2 * h[m, n] + b[n])"])
def test_a_layer_is_one_kernel(cli: Cli, text: str) -> None:
    ir = gemmc.kernel(text).mlir(x=ints(1, 1), w=ints(1, 1), b=ints(1))
    status, out, _ = cli("opt", "--schedule", "--bufferize", stdin=ir)
    assert status == 0 and "vector." in out and "linalg.generic" not in out
    assert sum("memref.alloc" in line and line.endswith("memref<?x?xf32>") for line in out.splitlines()) == 1


def test_the_ir_runs_on_its_own(cli: Cli) -> None:
    ir = gemmc.kernel("t0[mod] = s * e0[mod]").mlir(s=1.0, e0=ints(1))
    assert cli("run", "-", "--backend=interp", "--input=3", "--input=2xf32=1 2", stdin=ir).out == "2xf32=3 6\n"


@BACKENDS
@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_halves_are_rounded_once_a_statement_and_at_casts(backend: str, half: Any) -> None:
    name = "f16" if half is np.float16 else "bf16"
    text = f"a = sum[k](x[k] * x[k]); b = f32(sum[k](x[k])); c = f32({name}(sum[k](x[k])))"
    got = gemmc.kernel(text, backend)(x=np.ones(4097, half))
    assert [(value.dtype, value) for value in got] == [(half, 4096), (np.float32, 4097), (np.float32, 4096)]


@BACKENDS
def test_reductions_of_nan_and_of_nothing(backend: str) -> None:
    extremes = gemmc.kernel("s[i] = sum[k](x[i, k]); low[i] = min[k](x[i, k]); high[i] = max[k](x[i, k])", backend)
    x = ints(40, 40)
    x[np.arange(0, 40, 3), np.arange(0, 40, 3)] = np.nan
    same(extremes(x=x), [x.sum(1), x.min(1), x.max(1)])
    same(extremes(x=ints(1, 0)), np.array([[0], [np.inf], [-np.inf]], np.float32))
    same(extremes(x=ints(1, 0, dtype=np.int8)), np.array([[0], [127], [-128]], np.int8))


BYTES, FLOATS, MASK = np.array([100, -3], np.int8), np.array([1.5, -2.75], np.float32), np.array([True, False])


@pytest.mark.parametrize(
    ("value", "inputs", "want"),
    [
        ("2 * x[i]", {"x": BYTES}, np.array([-56, -6], np.int8)),
        ("2 * i32(x[i])", {"x": BYTES}, np.array([200, -6], np.int32)),
        ("x[i] * s", {"x": BYTES, "s": 2}, np.array([-56, -6], np.int8)),
        ("max(x[i], 100 * s)", {"x": BYTES, "s": 3}, np.array([300, 300], np.int64)),
        ("x[i] * 0.5", {"x": BYTES}, [50, -1.5]),
        ("x[i] / 2", {"x": BYTES}, [50, -1.5]),
        ("x[i] * s", {"x": FLOATS, "s": 0.1}, FLOATS * np.float32(0.1)),
        ("x[i] * s", {"x": FLOATS, "s": np.float64(2)}, [3, -5.5]),
        ("x[i] / sqrt(s)", {"x": FLOATS, "s": 4}, FLOATS / 2),
        ("x[i] + z[i]", {"x": FLOATS, "z": BYTES}, FLOATS + BYTES),
        ("x[i] + z[i]", {"x": FLOATS.astype(">f4"), "z": [1, 2]}, [2.5, -0.75]),
        ("x[i] * z[i]", {"x": FLOATS, "z": MASK}, FLOATS * MASK),
        ("x[i] + x[i]", {"x": MASK}, np.array([2, 0], np.int64)),
        ("f16(x[i]) + bf16(x[i])", {"x": FLOATS}, 2 * FLOATS),
        ("i16(x[i])", {"x": FLOATS}, np.array([1, -2], np.int16)),
        ("1 - x[i] - -2 * +x[i] / 4", {"x": FLOATS}, 1 - FLOATS / 2),
        ("x[i] + z[i]", {"x": BYTES.view(np.uint8), "z": BYTES}, np.array([200, 250], np.int16)),
        ("max(x[i], 101) >> 1", {"x": BYTES.view(np.uint8)}, np.array([50, 126], np.uint8)),
        ("(x[i] & 15) - 8 | ~x[i] << 7 ^ 1", {"x": BYTES}, (BYTES & 15) - 8 | ~BYTES << 7 ^ 1),
        ("f32(u8(x[i]))", {"x": BYTES}, np.array([100, 253], np.float32)),
        ("x[i] > 0", {"x": FLOATS}, MASK),
        ("where(i == 0, x[i], -inf)", {"x": FLOATS}, np.array([1.5, -np.inf], np.float32)),
        ("x[i] * i", {"x": FLOATS}, np.array([0, -2.75], np.float32)),
        ("x[i, i]", {"x": np.arange(4.0).reshape(2, 2)}, [0.0, 3.0]),
        ("x[i] + sum[k](x[k]) * sum[k](z[k])", {"x": FLOATS, "z": np.ones(4, np.float32)}, FLOATS - 5),
    ],
)
def test_types_and_scalars(value: str, inputs: dict[str, Any], want: Any) -> None:
    same(gemmc.kernel(f"y[i] = {value}", "interp")(**inputs), want)


@pytest.mark.parametrize("one", ["i1", "i2", "i4", "i8", "f2", "f4", "f8"])
def test_promotion_is_that_of_numpy(one: str) -> None:
    add = gemmc.kernel("y[i] = a[i] + b[i]", "interp")
    for other in ["?", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]:
        a, b = BYTES.astype(one), BYTES.astype(other)
        same(add(a=a, b=b), a + b)


@BACKENDS
def test_functions(backend: str) -> None:
    names, x = ["tanh", "sigmoid", "silu", "gelu", "exp", "log", "sqrt"], np.array([0.5, 1, 2], np.float32)
    got = gemmc.kernel("\n".join(f"{name}[i] = {name}(x[i])" for name in names), backend)(x=x)
    sigmoid, gelu = 1 / (1 + np.exp(-x)), [0.34573123, 0.84134475, 1.95449974]
    np.testing.assert_allclose(got, [np.tanh(x), sigmoid, x * sigmoid, gelu, np.exp(x), np.log(x), np.sqrt(x)], 1e-6)


@BACKENDS
@pytest.mark.parametrize(("length", "taps"), [(20, 4), (4, 4), (3, 4), (37, 1)])
def test_a_window_is_as_long_as_fits(backend: str, length: int, taps: int) -> None:
    x, w = ints(length, 3), ints(taps, 3, 5)
    strided = gemmc.kernel("y[i, f] = sum[r, c](x[2 * i + r, c] * w[r, c, f])", backend)
    want = np.array([np.tensordot(x[i : i + taps], w) for i in range(0, length - taps + 1, 2)], np.float32)
    same(strided(x=x, w=w), want.reshape(-1, 5))


def test_a_window_that_leaves_its_array_is_refused() -> None:
    shifted = gemmc.kernel("y[i] = x[i + 1] - z[i]")
    same(shifted(x=FLOATS, z=FLOATS[:1]), FLOATS[1:] - FLOATS[:1])
    with pytest.raises(gemmc.Error, match="this subscript reaches 2, but dimension 0 of x has size 2"):
        shifted(x=FLOATS, z=FLOATS)


@BACKENDS
def test_causal_attention(backend: str) -> None:
    text = """s[i, j] = where(j <= i, sum[d](q[i, d] * k[j, d]) * rsqrt(width), -inf)
              e[i, j] = exp(s[i, j] - max[l](s[i, l]))
              o[i, d] = sum[j](e[i, j] * v[j, d]) / sum[j](e[i, j])"""
    q, k, v = rng.standard_normal((3, 37, 9), np.float32)
    e = np.tril(np.exp(q @ k.T / 3))
    np.testing.assert_allclose(
        gemmc.kernel(text, backend)(q=q, k=k, v=v, width=9), e @ v / e.sum(1)[:, None], atol=1e-5
    )


@BACKENDS
def test_bound_inputs_are_copied(backend: str) -> None:
    x, w, b = ints(7, 19), ints(21, 19), ints(21)
    want, layer = np.maximum(x @ w.T + b, 0), gemmc.kernel(LAYER, backend).bind(w=w.T).bind(b=b)
    w[:] = 0
    assert layer.inputs == ("x",)
    same(layer(x=x), want)
    same(pickle.loads(pickle.dumps(layer))(x=x[:2]), want[:2])
    with pytest.raises(gemmc.Error, match="the index k has size 18 in x"):
        layer(x=x[:, 1:])
    with pytest.raises(gemmc.Error, match="no input w; it takes x"):
        layer(x=x, w=w)


def test_weights_of_four_bits() -> None:
    text = """low[n, k] = f32(q[n, k] & 15) - 8; high[n, k] = f32(q[n, k] >> 4) - 8
              y[n] = sum[k](low[n, k] * x[2 * k] + high[n, k] * x[2 * k + 1]) * s"""
    q, x = rng.integers(0, 256, (13, 21), np.uint8), ints(42)
    w = np.stack([q & 15, q >> 4], -1).reshape(13, 42).astype(np.float32) - 8
    same(gemmc.kernel(text).bind(q=q, s=0.5)(x=x), w @ x / 2)


@BACKENDS
def test_statements_results_and_out(backend: str) -> None:
    text = """
        h[i, j] = x[j, i]  # h = transpose(x)
                  + 1
        rows[i] = sum[j](h[i, j]); copy[i, j] = h[i, j]
    """
    function, x = pickle.loads(pickle.dumps(gemmc.kernel(text, backend))), ints(5, 5)
    assert (function.inputs, function.results) == (("x",), ("rows", "copy"))
    want = x.T + 1
    rows, copy = function(x=x, out=(None, x))
    assert copy is x
    same(x, want)
    same(rows, want.sum(1))


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("", "1:1", "no statement"),
        ("y[m] = x[m, k]", "1:13", "the index k is neither on the left nor reduced"),
        ("y[m, n] = x[m]", "1:6", "no array on the right has the index n"),
        ("y[m] = sum[k](x[m])", "1:12", "no array in this sum has the index k"),
        ("y[k] = sum[k](x[k])", "1:12", "the index k is already in use"),
        ("y[i, i] = x[i]", "1:6", "the index i is already in use"),
        ("y = sum(x)", "1:5", "sum needs the indices"),
        ("y = sum[](x)", "1:5", "sum needs the indices"),
        ("y = mean[k](x[k])", "1:5", "unknown reduction mean"),
        ("y = rellu(x)", "1:5", "unknown function rellu"),
        ("y = relu(x, x)", "1:5", "relu takes 1 argument"),
        ("y[i] = x[i] + x[i, i]", "1:15", "x has 2 index(es) here, but 1 at line 1, column 8"),
        ("y = x\ny = x", "2:1", "y is already defined"),
        ("c[i] = c[i] + 1", "1:1", "c is already read as an input"),
        ("y = out", "1:5", "cannot be named out"),
        ("y[i] = (x[i]", "1:13", "ends too early"),
        ("y = (x\nz = x", "1:7", "ends too early"),
        ("y[i] = a[i] b[i]", "1:13", "unexpected 'b'"),
        ("y[i] = x[i - 1]", "1:10", "a subscript adds indices and whole numbers"),
        ("y[i, j] = x[i * j]", "1:13", "a subscript adds indices and whole numbers"),
        ("y[i] = sum[r](x[i + r])", "1:3", "the size of i cannot be told"),
        ("y[i + 1] = x[i]", "1:3", "only the name of an index"),
        ("y[i] = i", "1:3", "no array on the right has the index i"),
        ("y[i] = 0 < x[i] < 1", "1:17", "unexpected '<'"),
        ('y = x")', "1:6", "unexpected '\"'"),
    ],
)
def test_a_bad_text_is_refused_at_once(text: str, place: str, cause: str) -> None:
    with pytest.raises(gemmc.Error) as refusal:
        gemmc.kernel(text)
    heading, line, caret = str(refusal.value).split("\n")
    assert heading.startswith(f"<kernel>:{place}: error: ") and cause in heading
    assert line in text.split("\n") and len(caret) == int(place.split(":")[1])


def test_a_huge_expression_is_refused() -> None:
    with pytest.raises(gemmc.Error, match="split it"):
        gemmc.kernel("y = x" + " + x" * 5000)


@BACKENDS
@pytest.mark.parametrize("called_before", [False, True])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"w": ints(4, 5)}, r"1:35: error: the index k has size 3 in x \(dimension 1\), but 4 in w \(dimension 0\)"),
        ({"b": ints(1)}, r"1:46: error: the index n has size 5 in w \(dimension 1\), but 1 in b"),
        ({"b": ints(1, 5)}, r"1:44: error: b has 1 index\(es\), but its value has shape \(1, 5\)"),
        ({"b": 1.0}, r"b has 1 index\(es\), but its value has shape \(\)"),
        ({"b": ints(5, dtype=np.complex64)}, "b holds complex64"),
        ({"b": None}, "the input b is missing"),
        ({"c": ints(5)}, "no input c; it takes x, w, b"),
        ({"out": ints(5, 2)}, "out is 5x2xf32, but @kernel gives 2x5xf32"),
    ],
)
def test_a_bad_call_is_refused(backend: str, called_before: bool, changes: dict[str, Any], message: str) -> None:
    layer, inputs = gemmc.kernel(LAYER, backend), {"x": ints(2, 3), "w": ints(3, 5), "b": ints(5)}
    if called_before:
        layer(**inputs)
    with pytest.raises(gemmc.Error, match=message):
        layer(**{name: value for name, value in (inputs | changes).items() if value is not None})


@pytest.mark.parametrize(
    ("value", "inputs", "message"),
    [
        ("max(x[i], 300)", {"x": BYTES}, "1:18: error: this number is out of range for i8"),
        ("max(x[i], s)", {"x": BYTES, "s": 300}, "1:18: error: s=300 is out of range for i8"),
        ("x[i] * 1e39", {"x": FLOATS}, "1:15: error: this number is out of range for f32"),
    ],
)
def test_types_that_do_not_fit(value: str, inputs: dict[str, Any], message: str) -> None:
    with pytest.raises(gemmc.Error, match=message):
        gemmc.kernel(f"y[i] = {value}", "interp")(**inputs)
