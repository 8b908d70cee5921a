"""gemmc.compile: argument checks, out=, bind, threads, pickling and the cache."""

import gc
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gemmc
from gemmc.compiler.pipeline import lower_bound
from gemmc.dialects import parse
from gemmc.dialects.core import ir
from gemmc.passes.graph.bind import prepare_of
from gemmc.runtime import cache
from gemmc.target import select

rng = np.random.default_rng(0)
BACKENDS = pytest.mark.parametrize("backend", ["c", "interp"])


def ints(*shape):
    return rng.integers(-4, 6, shape).astype(np.float32)


def matmul(m, n, k):
    a, b, c = f"tensor<{m}x{k}xf32>", f"tensor<{k}x{n}xf32>", f"tensor<{m}x{n}xf32>"
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
  %r = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
  return %r : {c}
}}
"""


ON_BUFFERS = """func.func @f(%a: memref<4x4xf32>, %c: memref<4x4xf32, strided<[8, 1]>>, %d: memref<4x4xf32>) {
  linalg.matmul ins(%a, %a : memref<4x4xf32>, memref<4x4xf32>) outs(%c : memref<4x4xf32, strided<[8, 1]>>)
  linalg.copy ins(%a : memref<4x4xf32>) outs(%d : memref<4x4xf32>)
  return
}"""
SCALARS = """func.func @f(%x: f32, %n: index, %b: i8) -> (f32, index, i8) { return %x, %n, %b : f32, index, i8 }
func.func @g(%n: index) -> tensor<?xf32> {
  %one = arith.constant 1.0 : f32
  %e = tensor.empty(%n) : tensor<?xf32>
  %r = linalg.fill ins(%one : f32) outs(%e : tensor<?xf32>) -> tensor<?xf32>
  return %r : tensor<?xf32>
}"""


@BACKENDS
def test_wrong_arguments_are_named(backend):
    f, x = gemmc.compile(matmul(4, 4, "?"), backend)["f"], ints(4, 4)
    for arguments, message in [
        ((x, x), "takes 3 argument"),
        ((x, x, x[0]), "argument 2 of @f must be 4x4xf32, not 4xf32"),
        ((x, x.astype(float), x), r"must be \?x4xf32, not 4x4xf64; convert"),
        ((x, None, x), "not NoneType"),
        ((x, x[:3], x), r"(?s):2:3: error: .*mismatched shapes.*%r = linalg\.matmul"),
    ]:
        with pytest.raises(gemmc.Error, match=message):
            f(*arguments)
    for out, message in [(ints(3, 4), "out must be 4x4xf32"), (np.broadcast_to(x, (4, 4)), "read-only")]:
        with pytest.raises(gemmc.Error, match=message):
            f(x, x, x, out=out)


@BACKENDS
def test_any_strides_work_and_out_may_overlap(backend):
    f, x = gemmc.compile(matmul(4, 4, "?"), backend)["f"], ints(4, 4)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(4, 4)
    for a in (x.T, x[::-1], x.astype(">f4"), np.broadcast_to(x[0], (4, 4)), unaligned):
        np.testing.assert_array_equal(f(a, x, x), x + a @ x)
    want = x + x @ x
    assert f(x, x, x, out=x) is x
    np.testing.assert_array_equal(x, want)


@BACKENDS
def test_memrefs_are_written_in_place_and_read_as_they_were(backend):
    f, a, c, d = gemmc.compile(ON_BUFFERS, backend)["f"], ints(4, 4), ints(4, 8), ints(4, 4)
    want = c[:, :4] + a @ a
    assert f(a, c[:, :4], d) is None
    np.testing.assert_array_equal(c[:, :4], want)
    before = a.copy()
    f(a, a, d)
    np.testing.assert_array_equal([a, d], [before + before @ before, before])
    with pytest.raises(gemmc.Error, match="overlap"):
        f(a, d, d)
    with pytest.raises(gemmc.Error, match="cannot be bound"):
        f.bind({2: d})


@BACKENDS
def test_scalars_and_results_of_unknown_size(backend):
    module = gemmc.compile(SCALARS, backend)
    assert module["f"](1.5, 7, -3) == (1.5, 7, -3)
    for arguments in [(1e300, 0, 0), (1.0, 0.5, 0), (1.0, 0, 300), (np.float64(1), 0, 0)]:
        with pytest.raises(gemmc.Error, match="must be"):
            module["f"](*arguments)
    assert module["g"](3).tolist() == [1, 1, 1]
    with pytest.raises(gemmc.Error, match="out is 2xf32, but @g gives 3xf32"):
        module["g"](3, out=ints(2))
    with pytest.raises(gemmc.Error, match="no function @h; the module has @f, @g"):
        module["h"]


@BACKENDS
def test_bind_takes_a_snapshot_and_renumbers(backend):
    a, b, c = ints(5, 40), ints(40, 70), ints(5, 70)
    want, f = c + a @ b, gemmc.compile(matmul(5, "?", "?"), backend)["f"].bind({1: b})
    b[:] = 0
    for function, arguments in [(f, (a, c)), (f.bind({1: c}), (a,)), (pickle.loads(pickle.dumps(f)), (a, c))]:
        np.testing.assert_array_equal(function(*arguments), want)
    with pytest.raises(gemmc.Error, match="mismatched shapes"):
        f(a[:, :30], c)
    with pytest.raises(gemmc.Error, match="none is 2"):
        f.bind({2: c})


@pytest.mark.parametrize("rows", [3, 500, "?"])
def test_a_bound_operand_is_packed_once(rows):
    entries = lower_bound(parse(matmul(rows, 1500, 2100)), select(threads=2), "f", {1: (2100, 1500)})
    call, _ = entries["f"]
    assert len(ir.signature(prepare_of(call))[1]) == 1 and ir.body(call).args[1].first_use is None
    assert len(ir.walk(call, "memref.alloc")) == 1


def test_one_function_serves_many_threads():
    f, inputs = gemmc.compile(matmul(200, 200, 200), threads=2)["f"], ints(24, 200, 200)
    with ThreadPoolExecutor(6) as pool:
        np.testing.assert_array_equal(list(pool.map(lambda x: f(x, x, x), inputs)), inputs + inputs @ inputs)


def test_calls_keep_no_reference():
    f, x, out = gemmc.compile(matmul(4, 4, "?"))["f"], ints(4, 4), ints(4, 4)
    gc.collect()
    before = sys.getrefcount(x), sys.getrefcount(out), sys.getrefcount(x.dtype)
    for _ in range(100):
        f(x, x, x, out=out), f(x, x, x), f(x.T, x, x)
        with pytest.raises(gemmc.Error):
            f(x, x[:2], x)
    gc.collect()
    assert (sys.getrefcount(x), sys.getrefcount(out), sys.getrefcount(x.dtype)) == before


USE = f"""
import os, sys, gemmc, numpy as np
f, x = gemmc.compile({matmul(200, 200, 200)!r}, threads=2)["f"], np.ones((200, 200), np.float32)
assert (f(x, x, x) == 201).all()
if (child := os.fork()) == 0:
    os._exit(int(not (f(x, x, x) == 201).all()))
assert os.waitpid(child, 0)[1] == 0
print("xdsl" in sys.modules)
"""


def compiles(folder):
    env = os.environ | {"GEMMC_CACHE_DIR": str(folder)}
    return subprocess.check_output([sys.executable, "-c", USE], env=env, text=True, timeout=100).strip() == "True"


def test_the_cache_serves_without_xdsl_and_heals(tmp_path):
    assert [compiles(tmp_path), compiles(tmp_path)] == [True, False]
    for file in tmp_path.iterdir():
        file.write_bytes(file.read_bytes()[:5000])
    assert [compiles(tmp_path), compiles(tmp_path)] == [True, False]


def test_a_cache_that_is_shared_or_missing_is_not_used(tmp_path, monkeypatch):
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(0o777)
    (tmp_path / "file").touch()
    for folder in (shared, tmp_path / "file" / "below"):
        monkeypatch.setenv("GEMMC_CACHE_DIR", str(folder))
        assert gemmc.compile(SCALARS)["g"](1).tolist() == [1]
    assert not list(shared.iterdir())


def test_the_cache_is_bounded_and_keeps_other_files(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMC_CACHE_DIR", str(tmp_path))
    (other := tmp_path / "mine.so").write_bytes(bytes(100_000))
    monkeypatch.setattr(cache, "MAX_BYTES", 40_000)
    for size in range(1, 6):
        gemmc.compile(matmul(size, 2, 2))
    assert other.exists() and 0 < sum(file.stat().st_size for file in tmp_path.iterdir() if file != other) <= 40_000


@pytest.mark.parametrize(("compiler", "message"), [("no-such-cc", "was not found"), ("false", "failed with status 1")])
def test_a_missing_or_broken_compiler_is_an_error(compiler, message, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(gemmc.Error, match=message):
        gemmc.compile(SCALARS)
    assert gemmc.compile(SCALARS, "interp")["g"](1).tolist() == [1]
