// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: a @ b @ c
// CHECK: func.func private @product_5x7x7(
// CHECK-NOT: func.func private
// CHECK-LABEL: func.func @f
// CHECK-NEXT: %[[Y:.*]] = {{.*}}call @product_5x7x7(%a, %b)
// CHECK-NEXT: call @product_5x7x7(%[[Y]], %c)
func.func @f(%a: tensor<5x7xf32>, %b: tensor<7x7xf32>, %c: tensor<7x7xf32>) -> tensor<5x7xf32> {
  %zero = arith.constant 0.0 : f32
  %y_0 = tensor.empty() : tensor<5x7xf32>
  %y_1 = linalg.fill ins(%zero : f32) outs(%y_0 : tensor<5x7xf32>) -> tensor<5x7xf32>
  %y = linalg.matmul ins(%a, %b : tensor<5x7xf32>, tensor<7x7xf32>) outs(%y_1 : tensor<5x7xf32>) -> tensor<5x7xf32>
  %r_0 = tensor.empty() : tensor<5x7xf32>
  %r_1 = linalg.fill ins(%zero : f32) outs(%r_0 : tensor<5x7xf32>) -> tensor<5x7xf32>
  %r = linalg.matmul ins(%y, %c : tensor<5x7xf32>, tensor<7x7xf32>) outs(%r_1 : tensor<5x7xf32>) -> tensor<5x7xf32>
  return %r : tensor<5x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %m0 = transform.apply_registered_pass "gemmc-simplify-graph" to %root : (!op) -> !op
    %m1 = transform.apply_registered_pass "gemmc-outline-kernels" to %m0 : (!op) -> !op
    transform.yield
  }
}

// -----

// expected-note @below {{the op is here}}
func.func @f(%a: tensor<5x7xf32>, %b: tensor<7x7xf32>, %c: tensor<7x7xf32>) -> tensor<5x7xf32> {
  %zero = arith.constant 0.0 : f32
  %y_0 = tensor.empty() : tensor<5x7xf32>
  %y_1 = linalg.fill ins(%zero : f32) outs(%y_0 : tensor<5x7xf32>) -> tensor<5x7xf32>
  %y = linalg.matmul ins(%a, %b : tensor<5x7xf32>, tensor<7x7xf32>) outs(%y_1 : tensor<5x7xf32>) -> tensor<5x7xf32>
  %r_0 = tensor.empty() : tensor<5x7xf32>
  %r_1 = linalg.fill ins(%zero : f32) outs(%r_0 : tensor<5x7xf32>) -> tensor<5x7xf32>
  %r = linalg.matmul ins(%y, %c : tensor<5x7xf32>, tensor<7x7xf32>) outs(%r_1 : tensor<5x7xf32>) -> tensor<5x7xf32>
  return %r : tensor<5x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %f = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    // expected-error @below {{kernels are added to a module}}
    %g = transform.apply_registered_pass "gemmc-outline-kernels" to %f : (!op) -> !op
    transform.yield
  }
}
