// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: scf.for {{.*}} -> (vector<2x3x8xf32>)
// CHECK: vector.fma
// CHECK: scf.yield
// CHECK: vector.multi_reduction <add>, {{.*}} [2] : vector<2x3x8xf32> to vector<2x3xf32>
func.func @f(%a: tensor<2x21xf32>, %b: tensor<21x3xf32>, %c: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<2x21xf32>, tensor<21x3xf32>) outs(%c : tensor<2x3xf32>) -> tensor<2x3xf32>
  return %r : tensor<2x3xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %tile, %loops:1 = transform.structured.tile_using_for %op tile_sizes [0, 0, 8] : (!op) -> (!op, !op)
    transform.structured.vectorize %tile vector_sizes [2, 3, 8] : !op
    transform.loop.hoist_loop_invariant_subsets %loops : !op
    %done = transform.apply_registered_pass "gemmc-widen-sum" to %loops : (!op) -> !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<2x21xf32>, %b: tensor<21x3xf32>, %c: tensor<2x3xf32>) -> tensor<2x3xf32> {
  // expected-note @below {{the op is here}}
  %r = linalg.matmul ins(%a, %b : tensor<2x21xf32>, tensor<21x3xf32>) outs(%c : tensor<2x3xf32>) -> tensor<2x3xf32>
  return %r : tensor<2x3xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %tile, %loops:1 = transform.structured.tile_using_for %op tile_sizes [0, 0, 8] : (!op) -> (!op, !op)
    // expected-error @below {{vectorize and hoist first}}
    %done = transform.apply_registered_pass "gemmc-widen-sum" to %loops : (!op) -> !op
    transform.yield
  }
}
