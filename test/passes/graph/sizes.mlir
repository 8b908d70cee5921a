// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: abs(a).reshape(-1, 2, 3)
// CHECK-LABEL: func.func @f
// CHECK-NOT: arith.select
// CHECK: tensor.expand_shape {{.*}} into tensor<?x2x3xf32>
func.func @f(%a: tensor<?x6xf32>) -> tensor<?x2x3xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i64
  %two = arith.constant 2 : i64
  %three = arith.constant 3 : i64
  %rows = tensor.dim %a, %c0 : tensor<?x6xf32>
  %given = arith.index_cast %rows : index to i64
  %is_inferred = arith.cmpi slt, %given, %zero : i64
  %size = arith.select %is_inferred, %two, %given : i64
  %shape = tensor.from_elements %size, %two, %three : tensor<3xi64>
  %x = linalg.abs ins(%a : tensor<?x6xf32>) outs(%a : tensor<?x6xf32>) -> tensor<?x6xf32>
  %r = tensor.reshape %x(%shape) : (tensor<?x6xf32>, tensor<3xi64>) -> tensor<?x2x3xf32>
  return %r : tensor<?x2x3xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %m0 = transform.apply_registered_pass "gemmc-resolve-sizes" to %root : (!op) -> !op
    transform.yield
  }
}

// -----

// Sizes that come from data stay as they are.
// CHECK-LABEL: func.func @f
// CHECK: tensor.reshape
func.func @f(%a: tensor<?x6xf32>, %b: tensor<3xi64>) -> tensor<?x2x3xf32> {
  %r = tensor.reshape %a(%b) : (tensor<?x6xf32>, tensor<3xi64>) -> tensor<?x2x3xf32>
  return %r : tensor<?x2x3xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %m0 = transform.apply_registered_pass "gemmc-resolve-sizes" to %root : (!op) -> !op
    transform.yield
  }
}
