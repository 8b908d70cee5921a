"""Whole programs: constants as data, shared kernels, the arena, masks, and the tools that list kernels."""

import io
import re
import sys
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemmc
from gemmc.blobs import Cutter
from gemmc.compiler.backends import progress
from gemmc.errors import Source
from gemmc.passes.watch import finished

rng = np.random.default_rng(0)
CAUSAL = """s[i, j] = where(j <= i, sum[d](q[i, d] * k[j, d]), -inf)
            e[i, j] = exp(s[i, j] - max[l](s[i, l]))
            o[i, d] = sum[j](e[i, j] * v[j, d]) / sum[j](e[i, j])"""


def layers(weights, rows=37):
    """x @ w.T for each of these square constants in turn."""
    side = len(weights[0])
    x, w = f"tensor<{rows}x{side}xf32>", f"tensor<{side}x{side}xf32>"
    body = "".join(
        f"""%w{at} = arith.constant dense<"0x{each.tobytes().hex()}"> : {w}
        %t{at} = linalg.transpose ins(%w{at} : {w}) outs(%square : {w}) permutation = [1, 0]
        %x{at + 1} = linalg.matmul ins(%x{at}, %t{at} : {x}, {w}) outs(%zeros : {x}) -> {x}
        """
        for at, each in enumerate(weights)
    )
    return f"""func.func @f(%x0: {x}) -> {x} {{
        %square = tensor.empty() : {w}
        %zeros = arith.constant dense<0.0> : {x}
        {body}return %x{len(weights)} : {x}
    }}"""


def weights(count, side=41):
    return rng.integers(-1, 2, (count, side, side)).astype(np.float32)


def test_constants_are_no_text_and_equal_layers_share_code_and_memory(cli, tmp_path):
    texts = []
    for count in (4, 24):
        assert cli("emit", "-", "-o", tmp_path / "k.c", stdin=layers(given := weights(count))).status == 0
        assert (tmp_path / "k.c.bin").stat().st_size >= given.nbytes
        texts.append((tmp_path / "k.c").read_text())
    assert [len(re.findall(r'/\* "@product', text)) for text in texts] == [1, 1]
    few, many = (re.search(r"arena_0 = .*?(\d+)\);", text)[1] for text in texts)
    assert few == many and len(texts[1]) < len(texts[0]) + 20 * 2000


@pytest.mark.parametrize("threads", [1, 3])
def test_layers_with_constant_weights(threads):
    x, given = weights(1)[0, :37], weights(4)
    function = gemmc.compile(layers(given), threads=threads)["f"]
    first = function(x)
    np.testing.assert_array_equal(function(-x), -first)
    np.testing.assert_array_equal(first, np.linalg.multi_dot([x, *given.transpose(0, 2, 1)]))


@given(st.integers(1, 20000))
def test_constants_are_cut_wherever_the_chunks_end(size):
    text, cutter = layers(given := weights(2)).encode(), Cutter()
    for at in range(0, len(text), size + 50):
        cutter.feed(text[at : at + size + 50])
    assert cutter.blobs == [each.tobytes() for each in given]
    assert cutter.text.decode() == Source.of(text.decode()).text


@pytest.mark.parametrize("poisoned", ["q", "k", "v"])
@pytest.mark.parametrize("poison", [np.nan, np.inf, 1e30])
def test_columns_behind_a_mask_count_if_they_are_not_finite(poisoned, poison):
    inputs = dict(zip("qkv", rng.standard_normal((3, 150, 8), np.float32), strict=True))
    inputs[poisoned][140, 3] = poison
    got, want = (gemmc.kernel(CAUSAL, backend)(**inputs) for backend in ("c", "interp"))
    np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sines_in_vectors(name):
    near_zeros = np.arange(-30000, 30000) * (np.pi / 2)
    wide = rng.standard_normal(99999) * 10.0 ** rng.uniform(-40, 37, 99999)
    x = np.concatenate([rng.uniform(-200, 200, 99999), near_zeros, wide, [0, -0.0, np.inf, np.nan]]).astype(np.float32)
    with np.errstate(invalid="ignore"):
        want = getattr(np, name)(x.astype(float)).astype(np.float32)
    got = gemmc.kernel(f"y[i] = {name}(x[i])")(x=x)
    np.testing.assert_array_max_ulp(got[:-2], want[:-2], 2)
    assert np.isnan(got[-2:]).all() and np.signbit(got[-3]) == np.signbit(want[-3])


def test_bench_and_explain_list_the_kernels(cli):
    text = layers(weights(3, 96), rows=100)
    (kernel,) = gemmc.bench(text, threads=1).kernels
    assert (kernel.name, kernel.calls, kernel.operations) == ("product_100x96x96", 3, 3 * 2 * 100 * 96 * 96)
    assert 0 < kernel.share <= 1 and kernel.bound in ("peak", "bandwidth")
    row = r"product_100x96x96 +3x +[\d.]+ ms +\d+% +\d+% of the"
    assert re.search(row, cli("bench", "-", stdin=text).out)
    explanation = gemmc.explain(text, threads=1)
    assert re.search(row, str(explanation)) and "vector.contract" in str(explanation)
    assert re.search(row, explanation.html()) and "0000803F" not in explanation.html().upper()


def test_a_long_compilation_shows_its_progress_on_a_terminal(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress.showing_progress("quick.mlir"):
        pass
    assert not terminal.getvalue()
    monkeypatch.setattr(progress, "PATIENCE", 0)
    with progress.showing_progress("[slow].mlir"):
        finished(None, "bufferize")
        for _ in range(600):
            time.sleep(0 if "bufferize" in terminal.getvalue() else 0.1)
    assert re.search(r"compiling \[slow\].mlir, \d+ s: step 2, bufferize", terminal.getvalue())
