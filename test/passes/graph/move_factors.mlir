// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: np.exp(a) @ abs(b) / np.exp(a).sum(1)[:, None]
// CHECK-LABEL: func.func @f
// CHECK-NOT: arith.divf
// CHECK: arith.mulf
// CHECK: arith.divf
func.func @f(%a: tensor<5x7xf32>, %b: tensor<7x3xf32>) -> tensor<5x3xf32> {
  %zero = arith.constant 0.0 : f32
  %q = linalg.softmax dimension(1) ins(%a : tensor<5x7xf32>) outs(%a : tensor<5x7xf32>) -> tensor<5x7xf32>
  %v = linalg.abs ins(%b : tensor<7x3xf32>) outs(%b : tensor<7x3xf32>) -> tensor<7x3xf32>
  %r_0 = tensor.empty() : tensor<5x3xf32>
  %r_1 = linalg.fill ins(%zero : f32) outs(%r_0 : tensor<5x3xf32>) -> tensor<5x3xf32>
  %r = linalg.matmul ins(%q, %v : tensor<5x7xf32>, tensor<7x3xf32>) outs(%r_1 : tensor<5x3xf32>) -> tensor<5x3xf32>
  return %r : tensor<5x3xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %m0 = transform.apply_registered_pass "gemmc-simplify-graph" to %root : (!op) -> !op
    %m1 = transform.apply_registered_pass "gemmc-move-factors" to %m0 : (!op) -> !op
    transform.yield
  }
}

// -----

// A divisor that is no softmax's, or that changes along the sum, stays in front of it.
// CHECK-LABEL: func.func @f
// CHECK: arith.divf
// CHECK: ins({{.*}}%b
// CHECK-NOT: arith.divf
func.func @f(%a: tensor<5x7xf32>, %b: tensor<7x3xf32>) -> tensor<5x3xf32> {
  %zero = arith.constant 0.0 : f32
  %x_0 = tensor.empty() : tensor<5x7xf32>
  %x = linalg.exp ins(%a : tensor<5x7xf32>) outs(%x_0 : tensor<5x7xf32>) -> tensor<5x7xf32>
  %s_0 = tensor.empty() : tensor<7xf32>
  %s_1 = linalg.fill ins(%zero : f32) outs(%s_0 : tensor<7xf32>) -> tensor<7xf32>
  %s = linalg.reduce { arith.addf } ins(%x : tensor<5x7xf32>) outs(%s_1 : tensor<7xf32>) dimensions = [0]
  %w_0 = tensor.empty() : tensor<5x7xf32>
  %w = linalg.broadcast ins(%s : tensor<7xf32>) outs(%w_0 : tensor<5x7xf32>) dimensions = [0]
  %q_0 = tensor.empty() : tensor<5x7xf32>
  %q = linalg.div ins(%x, %w : tensor<5x7xf32>, tensor<5x7xf32>) outs(%q_0 : tensor<5x7xf32>) -> tensor<5x7xf32>
  %r_0 = tensor.empty() : tensor<5x3xf32>
  %r_1 = linalg.fill ins(%zero : f32) outs(%r_0 : tensor<5x3xf32>) -> tensor<5x3xf32>
  %r = linalg.matmul ins(%q, %b : tensor<5x7xf32>, tensor<7x3xf32>) outs(%r_1 : tensor<5x3xf32>) -> tensor<5x3xf32>
  return %r : tensor<5x3xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %m0 = transform.apply_registered_pass "gemmc-simplify-graph" to %root : (!op) -> !op
    %m1 = transform.apply_registered_pass "gemmc-move-factors" to %m0 : (!op) -> !op
    transform.yield
  }
}
