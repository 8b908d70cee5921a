"""The back end `cuda`: on a mock of the driver, or with GEMMC_TEST_BACKEND=cuda on a card, with PyTorch and CuPy."""

import gc
import os
import subprocess
import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import mock_card
import numpy as np
import pytest
from differential import numbers

import gemmc
from gemmc.compiler.tools.tuning import Tuner
from gemmc.runtime.cuda.card import nvrtc
from gemmc.runtime.cuda.libraries import on_gpu

pytest.importorskip("cuda.bindings")
ON_CARD = os.environ.get("GEMMC_TEST_BACKEND") == "cuda"
mock_only = pytest.mark.skipif(ON_CARD, reason="it looks into the mock of the driver")

MODULE = """
func.func @product(%a: tensor<?x?xf16>, %b: tensor<?x?xf16>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xf16>, tensor<?x?xf16>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}
func.func @add(%a: memref<?xf32>, %b: memref<?xf32>) {
  linalg.add ins(%a, %b : memref<?xf32>, memref<?xf32>) outs(%b : memref<?xf32>)
  return
}
func.func @filled(%like: tensor<?xf32>, %n: index, %x: f32) -> (tensor<?xf32>, index) {
  %empty = tensor.empty(%n) : tensor<?xf32>
  %r = linalg.fill ins(%x : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
  return %r, %n : tensor<?xf32>, index
}
func.func @first(%a: memref<?xf32>) -> f32 {
  %x = affine.load %a[0] : memref<?xf32>
  return %x : f32
}
func.func @ranks(%out: memref<4xindex>) attributes {gemmc.on_device} {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  gpu.launch clusters(%cx, %cy, %cz) in (%u = %c2, %v = %c1, %w = %c1)
      blocks(%x, %y, %z) in (%gx = %c4, %gy = %c1, %gz = %c1) threads(%i, %j, %k) in (%a = %c1, %b = %c1, %c = %c1) {
    %rank = gpu.cluster_block_id x
    memref.store %rank, %out[%x] : memref<4xindex>
    gpu.terminator
  }
  return
}
"""
STATIC = """
!c = tensor<70x136xf32>
func.func @product(%a: tensor<70x72xf16>, %b: tensor<72x136xf16>, %c: !c) -> !c {
  %r = linalg.matmul ins(%a, %b : tensor<70x72xf16>, tensor<72x136xf16>) outs(%c : !c) -> !c
  return %r : !c
}
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Any]:
    if ON_CARD:
        yield None
        return
    mock, build = _MOCKS.get("driver") or mock_card.Driver(tmp_path_factory.mktemp("driver")), nvrtc.build
    _MOCKS.setdefault("driver", mock)

    def remembering(text: str, machine: str) -> nvrtc.Built:
        mock.texts[(built := build(text, machine)).cubin] = text, machine
        return built

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nvrtc, "build", remembering)
        for name, library in _MOCKS.setdefault("libraries", mock_card.libraries(mock)).items():
            patch.setitem(sys.modules, name, library)
        yield mock


_MOCKS: dict[str, Any] = {}
"""A process loads its driver once."""


@pytest.fixture(autouse=True)
def tidy(driver: Any) -> Iterator[None]:
    if driver:
        driver.calls.clear()
        driver.streams.clear()
    yield
    if driver:
        faults, driver.faults, driver.refusals = driver.faults, [], {}
        assert (faults, driver.live, driver.contexts) == ([], set(), [])


@pytest.fixture(scope="module")
def module(driver: Any) -> Any:
    return gemmc.compile(MODULE, backend="cuda")


class Arrays:
    """Moves arrays to and from one library."""

    def __init__(self, name: str) -> None:
        self.name, self.library = name, pytest.importorskip(name)

    def up(self, array: np.ndarray) -> Any:
        if ON_CARD:
            return self.library.tensor(array, device="cuda") if self.name == "torch" else self.library.array(array)
        moved = getattr(self.library, "Tensor" if self.name == "torch" else "ndarray").empty(array.shape, array.dtype)
        moved[...] = array
        return moved

    def down(self, array: Any) -> np.ndarray:
        assert on_gpu(array)
        return (array.cpu().numpy() if self.name == "torch" else array.get()) if ON_CARD else array.array.copy()


@pytest.fixture(params=["torch", "cupy"])
def gpu(request: pytest.FixtureRequest, driver: Any) -> Arrays:
    return Arrays(request.param)


def operands(m: int = 70, n: int = 136, k: int = 72) -> tuple[list[np.ndarray], np.ndarray]:
    a, b, c = numbers(m, k, element="f16"), numbers(k, n, element="f16"), numbers(m, n)
    return [a, b, c], c + a.astype(np.float32) @ b.astype(np.float32)


@pytest.mark.parametrize("shape", [(70, 136, 72), (3, 5, 7), (4, 0, 2), (4, 2, 0)], ids=str)
def test_host_arrays_are_copied(module: Any, shape: tuple[int, int, int]) -> None:
    given, wanted = operands(*shape)
    np.testing.assert_array_equal(module["product"](*given), wanted)


def test_clusters_are_launched(module: Any) -> None:
    module["ranks"](ranks := np.full(4, -1))
    assert ranks.tolist() == [0, 1, 0, 1]


def test_gpu_arrays_stay_on_the_gpu(module: Any, gpu: Arrays, driver: Any) -> None:
    given, wanted = operands()
    np.testing.assert_array_equal(gpu.down(module["product"](*map(gpu.up, given))), wanted)
    if driver:
        assert driver.streams == {mock_card.STREAM}
        assert not {"cuMemcpyAsync", "cuStreamSynchronize", "cuMemAllocAsync"} & set(driver.calls)


def test_out_may_be_strided_or_an_input(module: Any, gpu: Arrays) -> None:
    given, wanted = operands()
    a, b, c = map(gpu.up, given)
    room = gpu.up(np.zeros((70, 272), np.float32))
    module["product"](a, b, c, out=room[:, ::2])
    np.testing.assert_array_equal(gpu.down(room), np.stack([wanted, 0 * wanted], -1).reshape(70, 272))
    assert module["product"](a, b, c, out=c) is c
    np.testing.assert_array_equal(gpu.down(c), wanted)


def test_views_are_read_as_they_were_and_written_in_place(module: Any, gpu: Arrays) -> None:
    wanted = numbers(41)
    array = gpu.up(wanted)
    module["add"](array[:20], array[1::2])
    wanted[1::2] += wanted[:20].copy()
    np.testing.assert_array_equal(gpu.down(array), wanted)


def test_a_result_of_unknown_size_and_a_bound_argument(module: Any, gpu: Arrays) -> None:
    filled, count = module["filled"](gpu.up(numbers(2)), 5, 1.5)
    assert (gpu.down(filled).tolist(), count) == ([1.5] * 5, 5)
    (a, b, c), wanted = operands()
    np.testing.assert_array_equal(gpu.down(module["product"].bind({1: b})(gpu.up(a), gpu.up(c))), wanted)


def test_matmul_gemm_and_kernel_follow_their_arrays(gpu: Arrays) -> None:
    a, b, c = numbers(2, 9, 20), numbers(12, 20), numbers(12)
    x, y, z = map(gpu.up, (a, b, c))
    np.testing.assert_array_equal(gpu.down(gemmc.matmul(x, y.T)), a @ b.T)
    out = gpu.up(np.zeros((2, 9, 12)))
    assert gemmc.matmul(x, y.T, out=out) is out
    np.testing.assert_array_equal(gpu.down(out), a @ b.T)
    for addend, given in ((c, z), (3, 3)):
        found = gemmc.gemm(x[1], y, given, alpha=2, b_transpose=True, activation="relu")
        np.testing.assert_array_equal(gpu.down(found), np.maximum(2 * a[1] @ b.T + addend, 0))
    np.testing.assert_array_equal(gpu.down(gemmc.kernel("y[i] = x[i] * s")(x=z, s=2)), c * 2)


def test_a_repeated_call_follows_its_new_arrays(module: Any, gpu: Arrays) -> None:
    for seed in range(3):
        a, b, c = (
            numbers(8, 8, element="f16", seed=seed),
            numbers(8, 8, element="f16", seed=9),
            numbers(8, 8, seed=seed),
        )
        x, y, z, out = map(gpu.up, (a, b, c, c))
        np.testing.assert_array_equal(gpu.down(module["product"](x, y, z)), a @ b + c)
        assert module["product"](x, y, z, out=out if seed < 2 else z) is (out if seed < 2 else z)
        np.testing.assert_array_equal(gpu.down(out if seed < 2 else z), a @ b + c)
        np.testing.assert_array_equal(gpu.down(gemmc.gemm(x, y, alpha=seed // 2 + 1)), (seed // 2 + 1) * a @ b)
    for start in (20, 12, 4):
        array = gpu.up(wanted := numbers(32))
        module["add"](array[:12], array[start : start + 12])
        wanted[start : start + 12] += wanted[:12].copy()
        np.testing.assert_array_equal(gpu.down(array), wanted)


def test_out_follows_numpy_s_rules_and_beta_blas_s(gpu: Arrays) -> None:
    x, out = gpu.up(a := numbers(3, 3)), gpu.up(numbers(2, 3, 3))
    assert gemmc.matmul(x, x, out=(out,)) is out
    np.testing.assert_array_equal(gpu.down(out), [a @ a] * 2)
    with pytest.raises(ValueError, match="out has shape"):
        gemmc.matmul(x, x, out=gpu.up(numbers(3, 4)))
    np.testing.assert_array_equal(gpu.down(gemmc.gemm(x, x, gpu.up(a * np.nan), beta=0)), a @ a)


def test_a_write_raises_a_tensor_s_version(module: Any, driver: Any) -> None:
    x, y, out = map(Arrays("torch").up, (numbers(3, 3), numbers(3), numbers(3, 3)))
    z = Arrays("torch").up(numbers(3))
    for _ in range(2):  # The second round replays the first.
        before = [tensor._version for tensor in (x, y, z, out)]
        gemmc.matmul(x, x, out=out)
        module["add"](y, z)
        changed = [tensor._version > version for tensor, version in zip((x, y, z, out), before, strict=True)]
        assert changed == [False, False, True, True]


@mock_only
def test_kernels_are_built_for_the_card_that_holds_the_arrays(driver: Any) -> None:
    module = gemmc.compile(STATIC, backend="cuda")
    (a, b, c), wanted = operands()
    for card in (1, 0, 1):
        x, y, z = tensors = [*map(Arrays("torch").up, (a, b, c))]
        for tensor in tensors:
            tensor.card = card
        results = module["product"](x, y, z), gemmc.matmul(x, y), gemmc.kernel("y[i, j] = -x[i, j]")(x=z)
        for result, want in zip(results, (wanted, a @ b, -c), strict=True):
            assert result.card == card
            np.testing.assert_array_equal(result.array, want)


def test_unsigned_products_wrap(gpu: Arrays) -> None:
    a = np.arange(100, 125, dtype=np.uint8).reshape(5, 5)
    np.testing.assert_array_equal(gpu.down(gemmc.matmul(gpu.up(a), gpu.up(a))), a @ a, strict=True)


def test_refusals(module: Any, gpu: Arrays) -> None:
    (a, b, c), vector = map(gpu.up, operands()[0]), gpu.up(numbers(4))
    for words, call in {
        r"argument 0 of @product must be \?x\?xf16, not 70x136xf32": lambda: module["product"](c, b, c),
        "mismatched shapes": lambda: module["product"](a, a, c),
        "takes 3 argument": lambda: module["product"](a, b),
        "out must be an array of": lambda: module["product"](a, b, c, out=numbers(70, 136)),
        r"out has the shape \(3, 136\)": lambda: module["product"](a, b, c, out=gpu.up(numbers(3, 136))),
        "must be on the GPU like": lambda: module["add"](vector, numbers(4)),
        "works on the host's memory": lambda: module["first"](vector),
        "some operands are on a GPU": lambda: gemmc.matmul(vector, numbers(4)),
        "k is 72 in a but 70 in b": lambda: gemmc.matmul(a, a),
        "out is not on the GPU": lambda: gemmc.matmul(a, b, out=numbers(70, 136)),
    }.items():
        with pytest.raises(gemmc.Error, match=words):
            call()


@mock_only
@pytest.mark.parametrize(
    ("function", "code", "words"),
    [
        ("cuLaunchKernelEx", 701, "gpu.launch failed with CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"),
        ("cuTensorMapEncodeTiled", 1, "create.descriptor failed with CUDA_ERROR_INVALID_VALUE"),
        ("cuStreamSynchronize", 719, "a kernel failed with CUDA_ERROR_LAUNCH_FAILED; the back end 'cuda-sim'"),
        ("cuMemAllocAsync", 2, "cuMemAllocAsync failed with CUDA_ERROR_OUT_OF_MEMORY"),
    ],
)
def test_the_driver_s_failures_are_reported(module: Any, driver: Any, function: str, code: int, words: str) -> None:
    driver.refusals[function] = code
    with pytest.raises(gemmc.Error, match=words):
        module["product"](*operands()[0])


def test_with_no_card_the_error_names_the_simulator() -> None:
    command = [sys.executable, "-c", "import gemmc; gemmc.compile('', backend='cuda')"]
    finished = subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, capture_output=True, text=True)
    assert "no GPU to run on" in (last := finished.stderr.splitlines()[-1]) and "'cuda-sim'" in last


class Foreign:
    """An array of a library that gemmc knows only by its protocols."""

    def __init__(self, array: Any, is_read_only: bool = False) -> None:
        self.inner, self.streams = array, []
        host = array.array
        self.facts = {**host.__array_interface__, "data": (host.ctypes.data, is_read_only), "stream": 77}


class ByInterface(Foreign):
    __cuda_array_interface__ = property(lambda self: self.facts)


class ByDlpack(Foreign):
    def __dlpack_device__(self) -> tuple[int, int]:
        return 2, 0

    def __dlpack__(self, *, stream: int, max_version: Any) -> Any:
        self.streams.append(stream)
        return self.inner.array.__dlpack__(max_version=max_version)


@mock_only
@pytest.mark.parametrize("kind", [ByInterface, ByDlpack])
def test_any_library_s_arrays_are_used_in_place(driver: Any, kind: Any) -> None:
    a, b = numbers(9, 20), numbers(12, 20)
    x, y = kind(Arrays("cupy").up(a)), kind(Arrays("cupy").up(b).T)
    result = gemmc.matmul(x, y)
    assert "cuMemcpyAsync" not in driver.calls and driver.calls[-3:].count("cuStreamSynchronize") == 1
    assert 77 in driver.streams if kind is ByInterface else set(x.streams) == {1}
    facts = result.__cuda_array_interface__
    found = np.asarray(SimpleNamespace(__array_interface__=facts)).copy()
    assert result.__dlpack_device__() == (2, 0) and "dltensor" in repr(result.__dlpack__())
    del result
    np.testing.assert_array_equal(found, a @ b.T)


@mock_only
def test_a_read_only_array_is_not_written(module: Any) -> None:
    x, y = (ByInterface(Arrays("cupy").up(numbers(4)), is_read_only=True) for _ in range(2))
    with pytest.raises(gemmc.Error, match="does not let others change"):
        module["add"](x, y)


@mock_only
def test_weights_go_to_the_card_once(driver: Any) -> None:
    weights, gpu = numbers(4, seed=3), Arrays("torch")
    text = f"""func.func @f(%x: tensor<4xf32>, %bound: tensor<4xf32>) -> tensor<4xf32> {{
      %constant = arith.constant dense<{weights.tolist()}> : tensor<4xf32>
      %y = linalg.mul ins(%x, %constant : tensor<4xf32>, tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
      %z = linalg.add ins(%y, %bound : tensor<4xf32>, tensor<4xf32>) outs(%y : tensor<4xf32>) -> tensor<4xf32>
      return %z : tensor<4xf32>
    }}"""
    function = gemmc.compile(text, "cuda")["f"].bind({1: numbers(4, seed=4)})
    for seed in range(3):
        found = gpu.down(function(gpu.up(x := numbers(4, seed=seed))))
        np.testing.assert_array_equal(found, x * weights + numbers(4, seed=4))
        assert driver.calls.count("cuMemcpyAsync") == 2
    del function
    gc.collect()


@mock_only
def test_an_old_driver_is_refused(driver: Any, monkeypatch: Any) -> None:
    monkeypatch.setattr(driver, "version", 12040)
    with pytest.raises(gemmc.Error, match=r"12\.4"):
        gemmc.compile("func.func @unseen() { return }", "cuda")


def test_tune_keeps_a_plan_that_wins(driver: Any, monkeypatch: Any) -> None:
    def stop(tried: int, speedup: float) -> None:
        raise KeyboardInterrupt

    monkeypatch.setattr(Tuner, "ratios", lambda self, call, *_: [call() or 0.5] * 5)
    confirm = Tuner.confirm
    monkeypatch.setattr(Tuner, "confirm", lambda self, end: confirm(self, end + 600))
    (a, b, c), wanted = operands()
    result = gemmc.tune(STATIC, seconds=600, progress=stop, target="cuda")
    assert (result.speedup, len(result.plans), dict(result.outcomes)) == (2, 1, {"timed": 1})
    np.testing.assert_array_equal(gemmc.compile(result.text, "cuda")["product"](a, b, c), wanted)
