// RUN: gemmc opt %s --split-input-file --verify-diagnostics
// Valid MLIR that gemmc refuses rather than misread.

// expected-error @below {{func.func has several blocks, which gemmc does not support}}
func.func @f() {
  cf.br ^next
^next:
  return
}

// -----

// expected-error @below {{vector<[4]xf32> cannot be used: scalable vectors are not supported}}
func.func private @f(vector<[4]xf32>)

// -----

func.func @f(%x: f32) {
  // expected-error @below {{'roundingmode' of arith.truncf is not supported}}
  %r = "arith.truncf"(%x) {roundingmode = 3 : i32} : (f32) -> f16
  return
}

// -----

// expected-error @below {{'floordiv' needs a positive divisor, not 0}}
#map = affine_map<(d0) -> (d0 floordiv 0)>

// -----

func.func @f(%m: memref<4xf32>) {
  // expected-error @below {{linalg.copy has a body that its name does not imply}}
  "linalg.copy"(%m, %m) <{operandSegmentSizes = array<i32: 1, 1>}> ({
  ^bb0(%in: f32, %out: f32):
    linalg.yield %out : f32
  }) : (memref<4xf32>, memref<4xf32>) -> ()
  return
}
