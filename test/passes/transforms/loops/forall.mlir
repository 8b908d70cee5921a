// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter | filecheck %s

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK-NOT: scf.forall
// CHECK: scf.for
// CHECK: scf.for
func.func @f(%a: memref<10x9xf32>, %b: memref<9x7xf32>, %c: memref<10x7xf32>) {
  linalg.matmul ins(%a, %b : memref<10x9xf32>, memref<9x7xf32>) outs(%c : memref<10x7xf32>)
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile, %loop = transform.structured.tile_using_forall %op tile_sizes [4, 3] : (!op) -> (!op, !op)
    %r:2 = transform.loop.forall_to_for %loop : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK-NOT: scf.forall
// CHECK: scf.parallel
func.func @f(%a: memref<10x9xf32>, %b: memref<9x7xf32>, %c: memref<10x7xf32>) {
  linalg.matmul ins(%a, %b : memref<10x9xf32>, memref<9x7xf32>) outs(%c : memref<10x7xf32>)
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile, %loop = transform.structured.tile_using_forall %op tile_sizes [4, 3] : (!op) -> (!op, !op)
    %r = transform.loop.forall_to_parallel %loop : (!op) -> !op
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
    %tile, %loop = transform.structured.tile_using_forall %op tile_sizes [4, 3] : (!op) -> (!op, !op)
    // expected-error @below {{a scf.parallel needs a variable, and has no shared outputs}}
    %r = transform.loop.forall_to_parallel %loop : (!op) -> !op
    transform.yield
  }
}
