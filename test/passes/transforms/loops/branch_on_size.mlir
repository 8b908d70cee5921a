// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: scf.if
// CHECK: linalg.matmul ins({{.*}} : tensor<?x3xf32>
// CHECK: } else {
// CHECK: linalg.matmul ins({{.*}} : tensor<1x3xf32>
func.func @f(%a: tensor<?x3xf32>, %b: tensor<3x5xf32>, %c: tensor<?x5xf32>) -> tensor<?x5xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x3xf32>, tensor<3x5xf32>) outs(%c : tensor<?x5xf32>) -> tensor<?x5xf32>
  return %r : tensor<?x5xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %tile, %loops:1 = transform.structured.tile_using_for %op tile_sizes [4] : (!op) -> (!op, !op)
    %done = transform.apply_registered_pass "gemmc-branch-on-size" with options = {sizes = [1]} to %loops : (!op) -> !op
    transform.yield
  }
}

// -----

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK-COUNT-3: linalg.matmul
func.func @f(%a: tensor<?x3xf32>, %b: tensor<3x5xf32>, %c: tensor<?x5xf32>) -> tensor<?x5xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x3xf32>, tensor<3x5xf32>) outs(%c : tensor<?x5xf32>) -> tensor<?x5xf32>
  return %r : tensor<?x5xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %tile, %loops:1 = transform.structured.tile_using_for %op tile_sizes [6] : (!op) -> (!op, !op)
    %done = transform.apply_registered_pass "gemmc-branch-on-size" with options = {sizes = [2, 4]} to %loops : (!op) -> !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<?x3xf32>, %b: tensor<3x5xf32>, %c: tensor<?x5xf32>) -> tensor<?x5xf32> {
  // expected-note @below {{the op is here}}
  %r = linalg.matmul ins(%a, %b : tensor<?x3xf32>, tensor<3x5xf32>) outs(%c : tensor<?x5xf32>) -> tensor<?x5xf32>
  return %r : tensor<?x5xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %tile, %loops:1 = transform.structured.tile_using_for %op tile_sizes [4] : (!op) -> (!op, !op)
    // expected-error @below {{less than the loop's constant step}}
    %done = transform.apply_registered_pass "gemmc-branch-on-size" with options = {sizes = [4]} to %loops : (!op) -> !op
    transform.yield
  }
}
