// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: vector.transfer_read %c
// CHECK: scf.for {{.*}} -> (vector<3x4xf32>)
// CHECK-NOT: vector.transfer_write
// CHECK: scf.yield
// CHECK: vector.transfer_write
func.func @f(%a: tensor<3x5xf32>, %b: tensor<5x4xf32>, %c: tensor<3x4xf32>) -> tensor<3x4xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<3x5xf32>, tensor<5x4xf32>) outs(%c : tensor<3x4xf32>) -> tensor<3x4xf32>
  return %r : tensor<3x4xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile, %loops = transform.structured.tile_using_for %op tile_sizes [0, 0, 2] : (!op) -> (!op, !op)
    transform.structured.vectorize %tile vector_sizes [3, 4, 2] : !op
    %function = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %same = transform.structured.hoist_redundant_vector_transfers %function : (!op) -> !op
    transform.yield
  }
}

// -----

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: vector.transfer_read %c
// CHECK: scf.for {{.*}} -> (vector<3x4xf32>)
// CHECK-NOT: vector.transfer_write
// CHECK: scf.yield
// CHECK: vector.transfer_write
func.func @f(%a: memref<3x5xf32>, %b: memref<5x4xf32>, %c: memref<3x4xf32>) {
  linalg.matmul ins(%a, %b : memref<3x5xf32>, memref<5x4xf32>) outs(%c : memref<3x4xf32>)
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile, %loops = transform.structured.tile_using_for %op tile_sizes [0, 0, 2] : (!op) -> (!op, !op)
    transform.structured.vectorize %tile vector_sizes [3, 4, 2] : !op
    transform.loop.hoist_loop_invariant_subsets %loops : !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<3x5xf32>, %b: tensor<5x4xf32>, %c: tensor<3x4xf32>) -> tensor<3x4xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<3x5xf32>, tensor<5x4xf32>) outs(%c : tensor<3x4xf32>) -> tensor<3x4xf32>
  return %r : tensor<3x4xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile, %loops = transform.structured.tile_using_for %op tile_sizes [0, 0, 2] : (!op) -> (!op, !op)
    transform.structured.vectorize %tile vector_sizes [3, 4, 2] : !op
    %function = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    // expected-note @below {{consumed it}}
    %same = transform.structured.hoist_redundant_vector_transfers %function : (!op) -> !op
    // expected-error @below {{is a stale handle}}
    transform.apply_licm to %loops : !op
    transform.yield
  }
}
