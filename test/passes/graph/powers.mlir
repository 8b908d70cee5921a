// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: a**5
// CHECK-LABEL: func.func @f
// CHECK-COUNT-3: arith.mulf
// CHECK-NEXT: linalg.yield
func.func @f(%a: tensor<7xf32>) -> tensor<7xf32> {
  %n = arith.constant 5 : i64
  %r = linalg.map ins(%a : tensor<7xf32>) outs(%a : tensor<7xf32>) (%x: f32, %old: f32) {
    %y = math.fpowi %x, %n : f32, i64
    linalg.yield %y : f32
  }
  return %r : tensor<7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %m0 = transform.apply_registered_pass "gemmc-expand-powers" to %root : (!op) -> !op
    transform.yield
  }
}

// -----

// A narrow float would lose too much.
// CHECK-LABEL: func.func @f
// CHECK: math.fpowi
func.func @f(%a: tensor<7xbf16>) -> tensor<7xbf16> {
  %n = arith.constant 5 : i64
  %r = linalg.map ins(%a : tensor<7xbf16>) outs(%a : tensor<7xbf16>) (%x: bf16, %old: bf16) {
    %y = math.fpowi %x, %n : bf16, i64
    linalg.yield %y : bf16
  }
  return %r : tensor<7xbf16>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %m0 = transform.apply_registered_pass "gemmc-expand-powers" to %root : (!op) -> !op
    transform.yield
  }
}
