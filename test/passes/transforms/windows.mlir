// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter | filecheck %s

// NumPy: c + np.einsum("nhwcrs,rscf->nhwf", windows(a, (3, 2), (1, 2))[:, ::2, ::2], b)
// CHECK-LABEL: func.func @f
// CHECK: scf.for
// CHECK: scf.for
// CHECK: scf.for
// CHECK: linalg.conv_2d_nhwc_hwcf
func.func @f(%a: tensor<1x9x8x3xf32>, %b: tensor<3x2x3x5xf32>, %c: tensor<1x4x4x5xf32>) -> tensor<1x4x4x5xf32> {
  %r = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>} ins(%a, %b : tensor<1x9x8x3xf32>, tensor<3x2x3x5xf32>) outs(%c : tensor<1x4x4x5xf32>) -> tensor<1x4x4x5xf32>
  return %r : tensor<1x4x4x5xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.conv_2d_nhwc_hwcf"]} in %root : (!op) -> !op
    %tile, %loops:3 = transform.structured.tile_using_for %op tile_sizes [0, 3, 0, 2, 2] : (!op) -> (!op, !op, !op, !op)
    transform.yield
  }
}

// -----

// NumPy: c + np.einsum("nhwcrs,rscf->nhwf", windows(a, (3, 2), (1, 2))[:, ::2, ::2], b)
// CHECK-LABEL: func.func @f
// CHECK: linalg.conv_2d_nhwc_hwcf {{.*}} tensor<1x7x8x3xf32>
// CHECK: linalg.conv_2d_nhwc_hwcf {{.*}} tensor<1x3x8x3xf32>
func.func @f(%a: tensor<1x9x8x3xf32>, %b: tensor<3x2x3x5xf32>, %c: tensor<1x4x4x5xf32>) -> tensor<1x4x4x5xf32> {
  %r = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>} ins(%a, %b : tensor<1x9x8x3xf32>, tensor<3x2x3x5xf32>) outs(%c : tensor<1x4x4x5xf32>) -> tensor<1x4x4x5xf32>
  return %r : tensor<1x4x4x5xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.conv_2d_nhwc_hwcf"]} in %root : (!op) -> !op
    %parts = transform.structured.split %op after 3 {dimension = 1} : !op
    transform.yield
  }
}

// -----

// NumPy: c + np.einsum("nhwcrs,rscf->nhwf", windows(a, (3, 2), (1, 2))[:, ::2, ::2], b)
// CHECK-LABEL: func.func @f
// CHECK-NOT: linalg.conv
// CHECK: vector.contract
func.func @f(%a: tensor<1x9x8x3xf32>, %b: tensor<3x2x3x5xf32>, %c: tensor<1x4x4x5xf32>) -> tensor<1x4x4x5xf32> {
  %r = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>} ins(%a, %b : tensor<1x9x8x3xf32>, tensor<3x2x3x5xf32>) outs(%c : tensor<1x4x4x5xf32>) -> tensor<1x4x4x5xf32>
  return %r : tensor<1x4x4x5xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.conv_2d_nhwc_hwcf"]} in %root : (!op) -> !op
    %tile, %loops:2 = transform.structured.tile_using_for %op tile_sizes [0, 1, 0, 0, 1] : (!op) -> (!op, !op, !op)
    %line = transform.structured.decompose %tile : (!op) -> !op
    transform.structured.vectorize %line : !op
    transform.yield
  }
}

// -----

// NumPy: c + np.einsum("nhwcrs,rscf->nhwf", windows(a, (3, 2), (1, 2))[:, ::2, ::2], b)
// CHECK-LABEL: func.func @f
// CHECK: linalg.conv_1d_nwc_wcf
func.func @f(%a: tensor<1x9x8x3xf32>, %b: tensor<3x2x3x5xf32>, %c: tensor<1x4x4x5xf32>) -> tensor<1x4x4x5xf32> {
  %r = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>} ins(%a, %b : tensor<1x9x8x3xf32>, tensor<3x2x3x5xf32>) outs(%c : tensor<1x4x4x5xf32>) -> tensor<1x4x4x5xf32>
  return %r : tensor<1x4x4x5xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.conv_2d_nhwc_hwcf"]} in %root : (!op) -> !op
    %tile, %loops:2 = transform.structured.tile_using_for %op tile_sizes [0, 1, 0, 0, 1] : (!op) -> (!op, !op, !op)
    %line = transform.structured.decompose %tile : (!op) -> !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<1x9x8x3xf32>, %b: tensor<3x2x3x5xf32>, %c: tensor<1x4x4x5xf32>) -> tensor<1x4x4x5xf32> {
  // expected-note @below {{the op is here}}
  %r = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>} ins(%a, %b : tensor<1x9x8x3xf32>, tensor<3x2x3x5xf32>) outs(%c : tensor<1x4x4x5xf32>) -> tensor<1x4x4x5xf32>
  return %r : tensor<1x4x4x5xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.conv_2d_nhwc_hwcf"]} in %root : (!op) -> !op
    // expected-error @below {{cannot decompose linalg.conv_2d_nhwc_hwcf: it needs a twin in 1-D, and h and r, or w and s, tiled to 1}}
    %line = transform.structured.decompose %op : (!op) -> !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<1x9x8x3xf32>, %b: tensor<3x2x3x5xf32>, %c: tensor<1x4x4x5xf32>) -> tensor<1x4x4x5xf32> {
  // expected-note @below {{the op is here}}
  %r = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>} ins(%a, %b : tensor<1x9x8x3xf32>, tensor<3x2x3x5xf32>) outs(%c : tensor<1x4x4x5xf32>) -> tensor<1x4x4x5xf32>
  return %r : tensor<1x4x4x5xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.conv_2d_nhwc_hwcf"]} in %root : (!op) -> !op
    // expected-error @below {{r is a reduction, so its tiles would write the same elements at once}}
    %tile, %loop = transform.structured.tile_using_forall %op tile_sizes [0, 0, 0, 0, 2] : (!op) -> (!op, !op)
    transform.yield
  }
}
