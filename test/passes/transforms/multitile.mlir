// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: scf.for {{.*}} to %c4 step %c2
// CHECK: scf.for {{.*}} to %c9 step %c3
func.func @f(%a: tensor<13x9xf32>, %b: tensor<9x7xf32>, %c: tensor<13x7xf32>) -> tensor<13x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<13x9xf32>, tensor<9x7xf32>) outs(%c : tensor<13x7xf32>) -> tensor<13x7xf32>
  return %r : tensor<13x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %low, %high, %point = transform.structured.multitile_sizes %op {dimension = 0, target_size = 3} : (!op) -> !transform.param<i64>
    %parts = transform.structured.split %op after %point {dimension = 0} : !op, !transform.param<i64>
    %head, %tail = transform.split_handle %parts : (!op) -> (!op, !op)
    %x:2 = transform.structured.tile_using_for %head tile_sizes [%low] : (!op, !transform.param<i64>) -> (!op, !op)
    %y:2 = transform.structured.tile_using_for %tail tile_sizes [%high] : (!op, !transform.param<i64>) -> (!op, !op)
    transform.yield
  }
}

// -----

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK-COUNT-2: scf.for
func.func @f(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %low, %high, %point = transform.structured.multitile_sizes %op {dimension = 0, target_size = 3} : (!op) -> !op
    %parts = transform.structured.split %op after %point {dimension = 0} : !op, !op
    %head, %tail = transform.split_handle %parts : (!op) -> (!op, !op)
    %x:2 = transform.structured.tile_using_for %head tile_sizes [%low] : (!op, !op) -> (!op, !op)
    %y:2 = transform.structured.tile_using_for %tail tile_sizes [%high] : (!op, !op) -> (!op, !op)
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<13x9xf32>, %b: tensor<9x7xf32>, %c: tensor<13x7xf32>) -> tensor<13x7xf32> {
  // expected-note @below {{the op is here}}
  %r = linalg.matmul ins(%a, %b : tensor<13x9xf32>, tensor<9x7xf32>) outs(%c : tensor<13x7xf32>) -> tensor<13x7xf32>
  return %r : tensor<13x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    // expected-error @below {{2 does not divide the 13 iterations of m}}
    %low, %high, %point = transform.structured.multitile_sizes %op {dimension = 0, target_size = 3, divisor = 2} : (!op) -> !transform.param<i64>
    transform.yield
  }
}
