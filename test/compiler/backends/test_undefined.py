"""What MLIR leaves undefined is an error, or one value on every back end. No program kills the process."""

import numpy as np
import pytest
from differential import Pair, assert_same, numbers, outcome

import gemmc
from gemmc.compiler.backends.c.build import emit_c
from gemmc.compiler.cli import main
from gemmc.errors import Source
from gemmc.target import select

TOP = 2**63 - 1
PRELUDE = """
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c3 = arith.constant 3 : index
%c7 = arith.constant 7 : index
%one = arith.constant 1.0 : f32
"""
TEXT = """
!v = memref<?xf32>
!t = tensor<?xf32>
func.func @affine(%a: memref<8xf32>, %n: index) -> f32 {
  %p = affine.max affine_map<(d) -> (d, 0)>(%n)
  %i = affine.min affine_map<(d) -> (d * 3, 7)>(%p)
  %x = memref.load %a[%i] : memref<8xf32>
  return %x : f32
}
func.func @arith(%a: memref<8xf32>, %n: index) -> f32 { PRELUDE
  %p = arith.maxsi %n, %c0 : index
  %far = arith.muli %p, %c3 : index
  %i = arith.minsi %far, %c7 : index
  %x = memref.load %a[%i] : memref<8xf32>
  return %x : f32
}
func.func @halved(%n: index) -> (index, index) {
  %twice = affine.apply affine_map<(d) -> (d * 2)>(%n)
  %back = affine.apply affine_map<(d) -> (d floordiv 2)>(%twice)
  %up = affine.apply affine_map<(d) -> (d ceildiv 8)>(%n)
  return %back, %up : index, index
}
func.func @last_step(%a: memref<8xf32>, %from: index) -> index { PRELUDE
  %to = arith.constant 9223372036854775807 : index
  %trips = scf.for %i = %from to %to step %c7 iter_args(%n = %c0) -> index {
    %more = arith.addi %n, %c1 : index
    scf.yield %more : index
  }
  return %trips : index
}
func.func @spread(%a: !v, %out: !v) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i * 4611686018427387904)>, affine_map<(i) -> (i)>],
                  iterator_types = ["parallel"]} ins(%a : !v) outs(%out : !v) {
  ^bb0(%x: f32, %old: f32):
    linalg.yield %x : f32
  }
  return
}
func.func private @free(%m: !v) {
  memref.dealloc %m : !v
  return
}
func.func private @ones(%n: index) -> !v { PRELUDE
  %m = memref.alloc(%n) : !v
  linalg.fill ins(%one : f32) outs(%m : !v)
  return %m : !v
}
func.func @freed_by_a_call(%n: index, %frees: i1) -> f32 { PRELUDE
  %m = func.call @ones(%n) : (index) -> !v
  scf.if %frees {
    func.call @free(%m) : (!v) -> ()
  }
  %in_its_place = func.call @ones(%n) : (index) -> !v
  %x = memref.load %m[%c3] : !v
  return %x : f32
}
func.func @freed_through_a_select(%first: i1) -> f32 { PRELUDE
  %a = memref.alloc() : memref<4xf32>
  %b = memref.alloc() : memref<4xf32>
  memref.store %one, %b[%c0] : memref<4xf32>
  %chosen = arith.select %first, %a, %b : memref<4xf32>
  memref.dealloc %a : memref<4xf32>
  %x = memref.load %chosen[%c0] : memref<4xf32>
  return %x : f32
}
func.func @freed_in_a_loop(%n: index, %keeps_old: i1) -> !v { PRELUDE
  %start = func.call @ones(%n) : (index) -> !v
  %last = scf.for %i = %c0 to %c3 step %c1 iter_args(%old = %start) -> !v {
    %new = memref.alloc(%n) : !v
    linalg.add ins(%old, %old : !v, !v) outs(%new : !v)
    memref.dealloc %old : !v
    %next = arith.select %keeps_old, %old, %new : !v
    scf.yield %next : !v
  }
  return %last : !v
}
func.func @tensor_of_freed(%n: index) -> !t {
  %m = func.call @ones(%n) : (index) -> !v
  %t = bufferization.to_tensor %m restrict : !v to !t
  memref.dealloc %m : !v
  return %t : !t
}
func.func @written_after(%m: !v) -> !t { PRELUDE
  %t = bufferization.to_tensor %m restrict : !v to !t
  linalg.fill ins(%one : f32) outs(%m : !v)
  return %t : !t
}
func.func @writable(%m: !v) -> !t {
  %t = bufferization.to_tensor %m restrict writable : !v to !t
  %r = linalg.add ins(%t, %t : !t, !t) outs(%t : !t) -> !t
  return %r : !t
}
func.func @unwritten(%t: !t, %n: index) -> (!v, !t, !t, f32, vector<4xi8>, vector<4xf32>) { PRELUDE
  %m = memref.alloc(%n) : !v
  memref.store %one, %m[%c1] : !v
  %empty = tensor.empty(%n) : !t
  %sum = linalg.add ins(%empty, %t : !t, !t) outs(%empty : !t) -> !t
  %x = ub.poison : f32
  %lanes = ub.poison : vector<4xi8>
  %padded = vector.transfer_read %t[%c7], %x : !t, vector<4xf32>
  return %m, %empty, %sum, %x, %lanes, %padded : !v, !t, !t, f32, vector<4xi8>, vector<4xf32>
}
func.func @overlapping_copy(%m: memref<4x4xf32>) {
  %from = memref.subview %m[0, 0] [3, 3] [1, 1] : memref<4x4xf32> to memref<3x3xf32, strided<[4, 1]>>
  %to = memref.subview %m[1, 1] [3, 3] [1, 1] : memref<4x4xf32> to memref<3x3xf32, strided<[4, 1], offset: 5>>
  memref.copy %from, %to : memref<3x3xf32, strided<[4, 1]>> to memref<3x3xf32, strided<[4, 1], offset: 5>>
  return
}
""".replace("PRELUDE", PRELUDE)
V, BIG = np.arange(8, dtype=np.float32), 10**7
VALUES = [
    *((name, V, n) for name in ("affine", "arith") for n in (-5, 2, 9, 2**64 // 3 + 1)),
    *(("halved", n) for n in (5, 2**62 + 1, TOP)),
    ("last_step", V, TOP - 10),
    ("spread", V, V[:1]),
    ("freed_by_a_call", 9, False),
    ("freed_through_a_select", False),
    ("freed_in_a_loop", 9, False),
    ("tensor_of_freed", BIG),
    ("written_after", V),
    ("writable", V),
    ("unwritten", V, 8),
    ("overlapping_copy", numbers(4, 4)),
]
ERRORS = [
    *(("out of bounds", name, V, (2**64 - 2**44) // 3) for name in ("affine", "arith")),
    ("out of bounds", "spread", V, V[:5]),
    *(("after its dealloc", "freed_by_a_call", n, True) for n in (9, BIG)),
    ("after its dealloc", "freed_through_a_select", True),
    ("after its dealloc", "freed_in_a_loop", BIG, True),
]


@pytest.fixture(scope="module")
def pair():
    return Pair(TEXT)


@pytest.fixture(scope="module")
def simulated():
    return gemmc.compile(TEXT, backend="cuda-sim")


@pytest.mark.parametrize("call", VALUES, ids=lambda call: call[0])
def test_one_value(pair, simulated, call):
    pair.agree(*call)
    name, *arguments = call
    assert_same(outcome(simulated[name], *arguments), outcome(pair.reference[name], *arguments), name)


@pytest.mark.parametrize("call", ERRORS, ids=lambda call: call[1])
def test_an_error(pair, simulated, call):
    message, name, *arguments = call
    pair.both_refuse(name, *arguments, match=message)
    with pytest.raises(gemmc.Error, match=message):
        outcome(simulated[name], *arguments)


def test_loops_over_arrays_need_no_check_for_overflow_or_liveness():
    text = f"""func.func @f(%a: memref<?xf32>) {{ {PRELUDE}
      %n = memref.dim %a, %c0 : memref<?xf32>
      %scratch = memref.alloc(%n) : memref<?xf32>
      scf.for %i = %c0 to %n step %c7 {{
        %size = affine.min affine_map<(i)[n] -> (n - i, 7)>(%i)[%n]
        scf.for %j = %c0 to %size step %c1 {{
          %at = arith.addi %i, %j : index
          memref.store %one, %scratch[%at] : memref<?xf32>
        }}
      }}
      memref.copy %scratch, %a : memref<?xf32> to memref<?xf32>
      memref.dealloc %scratch : memref<?xf32>
      return
    }}"""
    unit = emit_c(Source(text), select())
    assert not [failure for failure in unit.failures if "bounds" in failure.message or "after" in failure.message]
    assert "+= 7)" in unit.text


@pytest.mark.parametrize("backend", ["c", "interp", "cuda-sim"])
@pytest.mark.parametrize("shape", [f"{2**40}x{2**40}", f"0x{2**62}x{2**62}", f"?x{2**60}"])
def test_an_impossible_size_is_refused(shape, backend):
    with pytest.raises(gemmc.Error, match="larger than any memory"):
        gemmc.compile(f"func.func @f(%a: tensor<{shape}xf32>) {{ return }}", backend)


@pytest.mark.parametrize("backend", ["c", "interp"])
def test_a_long_affine_sum_runs_or_is_refused(backend):
    def run(terms):
        map = " + ".join(f"d floordiv {n + 2}" for n in range(terms))
        text = (
            f"func.func @f(%d: index) -> index {{ %r = affine.apply affine_map<(d) -> ({map})>(%d) return %r : index }}"
        )
        return gemmc.compile(text, backend)["f"](1000)

    assert run(190) == sum(1000 // (n + 2) for n in range(190))
    with pytest.raises(gemmc.Error, match="chains more than 200"):
        run(3000)


GATHER = """func.func @f(%table: tensor<9xf32>, %rows: tensor<?xi32>, %out: tensor<?xf32>) -> tensor<?xf32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%rows : tensor<?xi32>) outs(%out : tensor<?xf32>) {
  ^bb0(%row: i32, %old: f32):
    %at = arith.index_cast %row : i32 to index
    %x = tensor.extract %table[%at] : tensor<9xf32>
    linalg.yield %x : f32
  } -> tensor<?xf32>
  return %r : tensor<?xf32>
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %op = transform.structured.match ops{["linalg.generic"]} in %root : (!transform.any_op) -> !transform.any_op
  %t:2 = transform.structured.tile_using_forall %op tile_sizes [4]
    : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
  MORE
}"""
EXACTLY_ONE_CAST = """
  %arith = transform.structured.match ops{["arith.index_cast", "arith.cmpi"]} in %root
    : (!transform.any_op) -> !transform.any_op
  %one = transform.split_handle %arith : (!transform.any_op) -> !transform.any_op"""


@pytest.mark.parametrize("more", ["", EXACTLY_ONE_CAST], ids=["tiled", "counts ops"])
def test_checks_do_not_get_in_the_way_of_a_schedule(more):
    pair, table, rows = Pair(GATHER.replace("MORE", more)), numbers(9), np.arange(7, dtype=np.int32)
    pair.agree("f", table, rows, V[:7])
    pair.both_refuse("f", table, rows * 2, V[:7], match="tensor.extract is out of bounds")


@pytest.mark.parametrize(("flag", "backend"), [("--print-schedule", "c"), ("--print-gpu-schedule", "cuda-sim")])
def test_a_product_into_an_empty_tensor_starts_from_zero_under_a_printed_schedule(flag, backend, tmp_path):
    (file := tmp_path / "product.mlir").write_text("""!m = tensor<33x33xf32>
    func.func @f(%a: !m) -> !m {
      %empty = tensor.empty() : !m
      %r = linalg.matmul ins(%a, %a : !m, !m) outs(%empty : !m) -> !m
      return %r : !m
    }""")
    assert main(["opt", flag, str(file), "-o", str(file)]) == 0
    np.testing.assert_array_equal(gemmc.compile(file, backend)["f"](a := numbers(33, 33)), a @ a)
