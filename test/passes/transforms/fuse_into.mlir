// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: np.maximum(2 + a @ b, c)
// CHECK-LABEL: func.func @f
// CHECK: linalg.fill
// CHECK: scf.forall
// CHECK: linalg.matmul ins({{.*}} : tensor<?x9xf32>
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
    %tile, %loop = transform.structured.tile_using_forall %op tile_sizes [4] : (!op) -> (!op, !op)
    %producer = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %fused, %same = transform.structured.fuse_into_containing_op %producer into %loop : (!op, !op) -> (!op, !op)
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %two = arith.constant 2.0 : f32
  %empty = tensor.empty() : tensor<10x7xf32>
  %start = linalg.fill ins(%two : f32) outs(%empty : tensor<10x7xf32>) -> tensor<10x7xf32>
  // expected-note @below {{the op is here}}
  %p = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%start : tensor<10x7xf32>) -> tensor<10x7xf32>
  %r = linalg.max ins(%p, %c : tensor<10x7xf32>, tensor<10x7xf32>) outs(%empty : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.fill"]} in %root : (!op) -> !op
    %tile, %loop = transform.structured.tile_using_forall %op tile_sizes [4] : (!op) -> (!op, !op)
    %producer = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    // expected-error @below {{scf.forall uses no result of linalg.matmul}}
    %fused, %same = transform.structured.fuse_into_containing_op %producer into %loop : (!op, !op) -> (!op, !op)
    transform.yield
  }
}
