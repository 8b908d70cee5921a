// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: scf.forall {{.*}} to (10, 7) step (4, 3)
// CHECK: linalg.matmul
// CHECK: tensor.parallel_insert_slice
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile, %loop = transform.structured.tile_using_forall %op tile_sizes [4, 3] : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

// Seven rows in tiles of two leave the last thread none.
// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: scf.forall {{.*}} in (5)
// CHECK: linalg.matmul
func.func @f(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile, %loop = transform.structured.tile_using_forall %op num_threads [5] : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  // expected-note @below {{the op is here}}
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    // expected-error @below {{k is a reduction, so its tiles would write the same elements at once}}
    %tile, %loop = transform.structured.tile_using_forall %op tile_sizes [0, 0, 3] : (!op) -> (!op, !op)
    transform.yield
  }
}
