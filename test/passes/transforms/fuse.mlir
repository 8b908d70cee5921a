// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: np.maximum(2 + a @ b, c)
// CHECK-LABEL: func.func @f
// CHECK-NOT: linalg.
// CHECK-COUNT-2: scf.for
// CHECK: linalg.fill
// CHECK: linalg.matmul
// CHECK: linalg.max
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %two = arith.constant 2.0 : f32
  %empty = tensor.empty() : tensor<10x7xf32>
  %start = linalg.fill ins(%two : f32) outs(%empty : tensor<10x7xf32>) -> tensor<10x7xf32>
  %p = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%start : tensor<10x7xf32>) -> tensor<10x7xf32>
  %r = linalg.max ins(%p, %c : tensor<10x7xf32>, tensor<10x7xf32>) outs(%empty : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.max"]} in %root : (!op) -> !op
    %tile, %loops:2 = transform.structured.fuse %op tile_sizes [4, 4] : (!op) -> (!op, !op, !op)
    transform.yield
  }
}

// -----

// A fill in a reduction loop runs in the first iteration only.
// NumPy: 2 + a @ b
// CHECK-LABEL: func.func @f
// CHECK: scf.for %k
// CHECK: arith.cmpi eq, %k, %c0
// CHECK: scf.if
// CHECK: linalg.fill
// CHECK: linalg.matmul
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %two = arith.constant 2.0 : f32
  %start = linalg.fill ins(%two : f32) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%start : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile, %loops:2 = transform.structured.fuse %op tile_sizes [4, 0, 4] : (!op) -> (!op, !op, !op)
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
    // expected-error @below {{k is a reduction}}
    %tile, %loop = transform.structured.fuse %op tile_sizes [0, 0, 4] {use_forall} : (!op) -> (!op, !op)
    transform.yield
  }
}
