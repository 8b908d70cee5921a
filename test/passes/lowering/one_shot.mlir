// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK-SAME: %a: memref<10x9xf32>
// CHECK-NOT: tensor
// CHECK: memref.subview
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile, %loops = transform.structured.tile_using_for %op tile_sizes [4] : (!op) -> (!op, !op)
    %function = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %same = transform.bufferization.one_shot_bufferize layout{IdentityLayoutMap} %function
        {bufferize_function_boundaries = true} : (!op) -> !op
    transform.yield
  }
}

// -----

// expected-note @below {{the op is here}}
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %function = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    // expected-error @below {{choose identity-layout-map}}
    %same = transform.bufferization.one_shot_bufferize layout{FullyDynamicLayoutMap} %function
        {bufferize_function_boundaries = true} : (!op) -> !op
    transform.yield
  }
}
