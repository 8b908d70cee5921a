// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// A transpose and a broadcast are read through, and the elementwise ops become one.
// NumPy: np.maximum(a @ b.T + c, a @ b.T)
// CHECK-LABEL: func.func @f
// CHECK-NOT: linalg.transpose
// CHECK: linalg.generic {{.*}} ins(%a, %b :
// CHECK: linalg.generic {{.*}} ins({{.*}}%c
// CHECK: arith.addf
// CHECK-NEXT: arith.maximumf
// CHECK-NOT: linalg.generic
func.func @f(%a: tensor<5x7xf32>, %b: tensor<3x7xf32>, %c: tensor<3xf32>) -> tensor<5x3xf32> {
  %zero = arith.constant 0.0 : f32
  %t_0 = tensor.empty() : tensor<7x3xf32>
  %t = linalg.transpose ins(%b : tensor<3x7xf32>) outs(%t_0 : tensor<7x3xf32>) permutation = [1, 0]
  %p_0 = tensor.empty() : tensor<5x3xf32>
  %p_1 = linalg.fill ins(%zero : f32) outs(%p_0 : tensor<5x3xf32>) -> tensor<5x3xf32>
  %p = linalg.matmul ins(%a, %t : tensor<5x7xf32>, tensor<7x3xf32>) outs(%p_1 : tensor<5x3xf32>) -> tensor<5x3xf32>
  %w_0 = tensor.empty() : tensor<5x3xf32>
  %w = linalg.broadcast ins(%c : tensor<3xf32>) outs(%w_0 : tensor<5x3xf32>) dimensions = [0]
  %s_0 = tensor.empty() : tensor<5x3xf32>
  %s = linalg.add ins(%p, %w : tensor<5x3xf32>, tensor<5x3xf32>) outs(%s_0 : tensor<5x3xf32>) -> tensor<5x3xf32>
  %r_0 = tensor.empty() : tensor<5x3xf32>
  %r = linalg.max ins(%s, %p : tensor<5x3xf32>, tensor<5x3xf32>) outs(%r_0 : tensor<5x3xf32>) -> tensor<5x3xf32>
  return %r : tensor<5x3xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %m0 = transform.apply_registered_pass "gemmc-simplify-graph" to %root : (!op) -> !op
    transform.yield
  }
}

// -----

// An op that a product would compute again for each column stays apart.
// NumPy: abs(a) @ b
// CHECK-LABEL: func.func @f
// CHECK: math.absf
// CHECK-NEXT: linalg.yield
// CHECK: arith.mulf
func.func @f(%a: tensor<5x7xf32>, %b: tensor<7x3xf32>) -> tensor<5x3xf32> {
  %zero = arith.constant 0.0 : f32
  %x_0 = tensor.empty() : tensor<5x7xf32>
  %x = linalg.abs ins(%a : tensor<5x7xf32>) outs(%x_0 : tensor<5x7xf32>) -> tensor<5x7xf32>
  %r_0 = tensor.empty() : tensor<5x3xf32>
  %r_1 = linalg.fill ins(%zero : f32) outs(%r_0 : tensor<5x3xf32>) -> tensor<5x3xf32>
  %r = linalg.matmul ins(%x, %b : tensor<5x7xf32>, tensor<7x3xf32>) outs(%r_1 : tensor<5x3xf32>) -> tensor<5x3xf32>
  return %r : tensor<5x3xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %m0 = transform.apply_registered_pass "gemmc-simplify-graph" to %root : (!op) -> !op
    transform.yield
  }
}

// -----

// A broadcast that is returned is computed once along the loop that it depends on.
// NumPy: np.broadcast_to(np.arange(7), a.shape)
// CHECK-LABEL: func.func @f
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<7xf32>)
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<5x7xf32>)
func.func @f(%a: tensor<5x7xf32>) -> tensor<5x7xf32> {
  %r = linalg.map outs(%a : tensor<5x7xf32>) (%old: f32) {
    %j = linalg.index 1 : index
    %n = arith.index_cast %j : index to i32
    %x = arith.sitofp %n : i32 to f32
    linalg.yield %x : f32
  }
  return %r : tensor<5x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %m0 = transform.apply_registered_pass "gemmc-simplify-graph" to %root : (!op) -> !op
    transform.yield
  }
}
