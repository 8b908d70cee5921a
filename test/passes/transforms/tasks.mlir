// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: %[[ROWS:.*]] = affine.min affine_map<()[s0] -> (16,
// CHECK: scf.forall {{.*}} step (%[[ROWS]], 64)
// CHECK-NOT: gemmc.tasks
func.func @f(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %wish = transform.param.constant [4, 0, 2] -> !transform.any_param
    transform.annotate %op "gemmc.tasks" = %wish : !op, !transform.any_param
    %tiled, %loop = transform.structured.tile_using_forall %op tile_sizes [16, 64] : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  // expected-note @below {{the op is here}}
  %r = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %wish = transform.param.constant [4, 2, 2] -> !transform.any_param
    transform.annotate %op "gemmc.tasks" = %wish : !op, !transform.any_param
    // expected-error @below {{gemmc.tasks must list a number of tasks, a loop that is tiled}}
    %tiled, %loop = transform.structured.tile_using_forall %op tile_sizes [16, 64] : (!op) -> (!op, !op)
    transform.yield
  }
}
