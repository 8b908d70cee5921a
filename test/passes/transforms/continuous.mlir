// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: scf.for %m = %c0 to %c18 step %c9
// CHECK: linalg.matmul ins({{.*}} : tensor<9x34xf32>
// CHECK-NOT: scf.for
// CHECK: linalg.matmul ins({{.*}} : tensor<4x34xf32>
// CHECK: linalg.matmul ins({{.*}} : tensor<2x34xf32>
// CHECK: linalg.matmul ins({{.*}} : tensor<1x34xf32>
func.func @f(%a: tensor<25x34xf32>, %b: tensor<34x25xf32>, %c: tensor<25x25xf32>) -> tensor<25x25xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<25x34xf32>, tensor<34x25xf32>) outs(%c : tensor<25x25xf32>) -> tensor<25x25xf32>
  return %r : tensor<25x25xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %sizes, %chunks = transform.structured.continuous_tile_sizes %op {dimension = 0, target_size = 9} : (!op) -> !transform.param<i64>
    %parts = transform.structured.split %op after %chunks {dimension = 0, multiway} : !op, !transform.param<i64>
    transform.foreach %parts, %sizes : !op, !transform.param<i64> {
    ^bb0(%part: !op, %size: !transform.param<i64>):
      %tile, %loop = transform.structured.tile_using_for %part tile_sizes [%size] : (!op, !transform.param<i64>) -> (!op, !op)
    }
    transform.yield
  }
}

// -----

// A loop that is shorter than the target gets no tile of that size.
// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK-NOT: scf.for
// CHECK: linalg.matmul ins({{.*}} : tensor<10x4xf32>
// CHECK: linalg.matmul ins({{.*}} : tensor<10x1xf32>
func.func @f(%a: tensor<10x5xf32>, %b: tensor<5x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x5xf32>, tensor<5x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %sizes, %chunks = transform.structured.continuous_tile_sizes %op {dimension = 2, target_size = 6} : (!op) -> !op
    %parts = transform.structured.split %op after %chunks {dimension = 2, multiway} : !op, !op
    transform.foreach %parts, %sizes : !op, !op {
    ^bb0(%part: !op, %size: !op):
      %tile, %loop = transform.structured.tile_using_for %part tile_sizes [0, 0, %size] : (!op, !op) -> (!op, !op)
    }
    transform.yield
  }
}

// -----

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: scf.for {{.*}} step %c5
// CHECK: scf.for {{.*}} step %c4
// CHECK: scf.for {{.*}} step %c2
// CHECK: scf.for {{.*}} step %c1
func.func @f(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %sizes, %chunks = transform.structured.continuous_tile_sizes %op {dimension = 1, target_size = 5} : (!op) -> !op
    %parts = transform.structured.split %op after %chunks {dimension = 1, multiway} : !op, !op
    transform.foreach %parts, %sizes with_zip_shortest : !op, !op {
    ^bb0(%part: !op, %size: !op):
      %tile, %loop = transform.structured.tile_using_for %part tile_sizes [0, %size] : (!op, !op) -> (!op, !op)
    }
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
    // expected-error @below {{a parameter cannot hold a size that is dynamic}}
    %sizes, %chunks = transform.structured.continuous_tile_sizes %op {dimension = 0, target_size = 9} : (!op) -> !transform.param<i64>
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
    // expected-error @below {{target size 0 is out of range}}
    %sizes, %chunks = transform.structured.continuous_tile_sizes %op {dimension = 0, target_size = 0} : (!op) -> !transform.param<i64>
    transform.yield
  }
}
