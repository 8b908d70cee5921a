"""`gemmc bench`, and the inputs and counts that it rests on."""

import json

import numpy as np
import pytest
from command import EXAMPLES

import gemmc
from gemmc.compiler.tools import machine
from gemmc.compiler.tools.inputs import make_inputs
from gemmc.compiler.tools.subject import Subject, WrongResult
from gemmc.errors import Source
from gemmc.runtime.signature import Signature, Spec

LAYER = """func.func @f(%x: tensor<2x5x7xf32>, %w: tensor<3x7xf32>, %bias: tensor<3xf32>) -> tensor<2x5x3xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<2x5x3xf32>
  %start = linalg.broadcast ins(%bias : tensor<3xf32>) outs(%empty : tensor<2x5x3xf32>) dimensions = [0, 1]
  %sums = linalg.contract indexing_maps = [affine_map<(b, m, n, k) -> (b, m, k)>, affine_map<(b, m, n, k) -> (n, k)>,
    affine_map<(b, m, n, k) -> (b, m, n)>] ins(%x, %w : tensor<2x5x7xf32>, tensor<3x7xf32>)
    outs(%start : tensor<2x5x3xf32>) -> tensor<2x5x3xf32>
  %y = linalg.map ins(%sums : tensor<2x5x3xf32>) outs(%empty : tensor<2x5x3xf32>) (%sum: f32, %out: f32) {
    %relu = arith.maximumf %sum, %zero : f32
    linalg.yield %relu : f32
  }
  return %y : tensor<2x5x3xf32>
}"""
IN_PLACE = """func.func @f(%a: memref<4x6xi32>, %x: memref<6xi32>, %y: memref<4xi32>) {
  linalg.matvec ins(%a, %x : memref<4x6xi32>, memref<6xi32>) outs(%y : memref<4xi32>)
  return
}"""
SIGNATURE = Signature("f", True, [Spec("tensor", "f32", [None, 3]), Spec("tensor", "i8", [50])], [], False)


@pytest.fixture(autouse=True)
def one_microsecond(monkeypatch):
    monkeypatch.setattr(machine, "seconds", lambda call, run=0: (call(), 1e-6)[1])


def test_inputs_are_given_or_random():
    x, y = make_inputs(SIGNATURE, ["20x3xf32"])
    assert (x.shape, x.dtype, y.shape, y.dtype) == ((20, 3), np.float32, (50,), np.int8)
    assert set(x.flat) == set(y.flat) == set(range(-3, 4))
    assert make_inputs(SIGNATURE, ["1x3xf32=[1 2 3]"])[0].tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("given", "message"),
    [([], "is \\?x3xf32, whose size is not known"), (["2x4xf32"], "must be \\?x3xf32"), ([1, 2, 3], "but got 3")],
)
def test_inputs_that_do_not_fit(given, message):
    with pytest.raises(gemmc.Error, match=message):
        make_inputs(SIGNATURE, given)


def test_a_layer_is_counted_and_compared_with_numpy(cli, monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Haswell")
    report = json.loads(cli("bench", "-", "--json", stdin=LAYER).out)
    assert report["gflops"] == pytest.approx(2 * 5 * 3 * (2 * 7 + 1) / 1e3)
    assert report["gbytes_per_second"] == pytest.approx(4 * (70 + 21 + 3 + 30) / 1e3)
    assert report["share"] == pytest.approx(report["gflops"] / report["peak_gflops"])
    assert report["numpy_ratio"] == 1
    assert "OPENBLAS_CORETYPE=Haswell" in report["notes"][0]


def test_a_thin_product_is_held_to_the_bandwidth(cli):
    out = cli("bench", EXAMPLES / "matmul.mlir", "--input=1x600xf32", "--input=600x600xf32").out
    assert "time     1 us\nspeed    720.0 GFLOP/s" in out
    assert "100% of the measured bandwidth" in out


def test_a_function_on_memrefs_leaves_the_callers_arrays_alone():
    y = np.ones(4, np.int32)
    report = gemmc.bench(IN_PLACE, ["4x6xi32", "6xi32", y])
    assert (report.gflops, report.numpy_ratio, y.tolist()) == (pytest.approx(48 / 1e3), None, [1] * 4)


def test_whole_numbers_must_be_equal_and_others_near():
    exact = Subject(Source(LAYER), None, [], 1)
    with pytest.raises(WrongResult, match=r"value 0 of @f is .* at \[0, 0, 0\], but the interpreter gives"):
        exact.check([exact.work.values[0] + np.float32(1e-5)])
    rounded = Subject(Source(LAYER), None, ["2x5x7xf32=0.1"], 1)
    rounded.check([rounded.work.values[0] + np.float32(1e-5)])
    with pytest.raises(WrongResult):
        rounded.check([rounded.work.values[0] + np.float32(0.01)])


def test_a_program_that_prints_is_refused(cli):
    status, out, err = cli("bench", EXAMPLES / "runner.mlir")
    assert (status, out) == (1, "") and "the module prints" in err
