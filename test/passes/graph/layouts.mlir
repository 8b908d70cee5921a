// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: np.einsum("nchwrs,fcrs->nfhw", windows(np.einsum("nchwrs,fcrs->nfhw", windows(a, (3, 3), (2, 3)), b), (2, 2), (2, 3)), c)
// CHECK-LABEL: func.func @f
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<7x6x17xf32>)
// CHECK: linalg.generic {{.*}} ins(%{{.*}} : tensor<7x6x17xf32>,
func.func @f(%a: tensor<1x3x9x8xf32>, %b: tensor<17x3x3x3xf32>, %c: tensor<17x17x2x2xf32>) -> tensor<1x17x6x5xf32> {
  %zero = arith.constant 0.0 : f32
  %y_0 = tensor.empty() : tensor<1x17x7x6xf32>
  %y_1 = linalg.fill ins(%zero : f32) outs(%y_0 : tensor<1x17x7x6xf32>) -> tensor<1x17x7x6xf32>
  %y = linalg.conv_2d_nchw_fchw ins(%a, %b : tensor<1x3x9x8xf32>, tensor<17x3x3x3xf32>) outs(%y_1 : tensor<1x17x7x6xf32>) -> tensor<1x17x7x6xf32>
  %r_0 = tensor.empty() : tensor<1x17x6x5xf32>
  %r_1 = linalg.fill ins(%zero : f32) outs(%r_0 : tensor<1x17x6x5xf32>) -> tensor<1x17x6x5xf32>
  %r = linalg.conv_2d_nchw_fchw ins(%y, %c : tensor<1x17x7x6xf32>, tensor<17x17x2x2xf32>) outs(%r_1 : tensor<1x17x6x5xf32>) -> tensor<1x17x6x5xf32>
  return %r : tensor<1x17x6x5xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %m0 = transform.apply_registered_pass "gemmc-simplify-graph" to %root : (!op) -> !op
    %m1 = transform.apply_registered_pass "gemmc-choose-layouts" to %m0 : (!op) -> !op
    transform.yield
  }
}
