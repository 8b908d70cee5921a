// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: scf.for %k = %c0 to %c9 step %c2
// CHECK: scf.for %m = %c0 to %c10 step %c4
// CHECK: linalg.matmul ins({{.*}} : tensor<?x?xf32>, tensor<?x7xf32>)
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile, %loops:2 = transform.structured.tile_using_for %op tile_sizes [4, 0, 2] interchange = [2, 0, 1] : (!op) -> (!op, !op, !op)
    transform.yield
  }
}

// -----

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: scf.for %n = %c0 to %dim{{.*}} step %c3
func.func @f(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %size = transform.param.constant 3 : i64 -> !transform.param<i64>
    %tile, %loop = transform.structured.tile_using_for %op tile_sizes [0, %size] : (!op, !transform.param<i64>) -> (!op, !op)
    transform.yield
  }
}

// -----

// A parameter that holds 0 makes no loop, and the other handles keep their places.
// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK-NOT: scf.for %m
// CHECK: scf.for %n
// CHECK: } {columns}
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %zero = transform.param.constant 0 : i64 -> !transform.param<i64>
    %tile, %m, %n = transform.structured.tile_using_for %op tile_sizes [%zero, 2] : (!op, !transform.param<i64>) -> (!op, !op, !op)
    transform.annotate %n "columns" : !op
    transform.yield
  }
}

// -----

// A tile larger than its loop leaves no cast behind.
// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK-NOT: tensor.cast
// CHECK: tensor.insert_slice {{.*}} into tensor<10x7xf32>
// CHECK-NEXT: scf.yield
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile, %loops = transform.structured.tile_using_for %op tile_sizes [20] : (!op) -> (!op, !op)
    %inner, %loop = transform.structured.tile_using_for %tile tile_sizes [0, 4] : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

// An index in the body counts from the start of the whole loop.
// NumPy: c + a * np.arange(6) @ b
// CHECK-LABEL: func.func @f
// CHECK: scf.for %d2
// CHECK: linalg.index 2
// CHECK: affine.apply {{.*}}%d2
func.func @f(%a: tensor<3x6xi32>, %b: tensor<6x2xi32>, %c: tensor<3x2xi32>) -> tensor<3x2xi32> {
  %r = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<3x6xi32>, tensor<6x2xi32>) outs(%c : tensor<3x2xi32>) {
  ^bb0(%x: i32, %y: i32, %acc: i32):
    %k = linalg.index 2 : index
    %w = arith.index_cast %k : index to i32
    %s = arith.muli %x, %w : i32
    %t = arith.muli %s, %y : i32
    %u = arith.addi %acc, %t : i32
    linalg.yield %u : i32
  } -> tensor<3x2xi32>
  return %r : tensor<3x2xi32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.generic"]} in %root : (!op) -> !op
    %tile, %loops = transform.structured.tile_using_for %op tile_sizes [0, 0, 4] : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<3x5xi32>, %b: tensor<3x2xi32>, %c: tensor<3x2xi32>) -> tensor<3x2xi32> {
  // expected-note @below {{the op is here}}
  %r = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k floordiv 2, n)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<3x5xi32>, tensor<3x2xi32>) outs(%c : tensor<3x2xi32>) {
  ^bb0(%x: i32, %y: i32, %acc: i32):
    %t = arith.muli %x, %y : i32
    %u = arith.addi %acc, %t : i32
    linalg.yield %u : i32
  } -> tensor<3x2xi32>
  return %r : tensor<3x2xi32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.generic"]} in %root : (!op) -> !op
    // expected-error @below {{uses it under floordiv, ceildiv or mod; leave d2 whole}}
    %tile, %loops = transform.structured.tile_using_for %op tile_sizes [0, 0, 3] : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<3x5xi32>, %b: tensor<3x5xi32>, %c: tensor<i32>) -> tensor<i32> {
  // expected-note @below {{the op is here}}
  %r = linalg.generic {
      indexing_maps = [affine_map<(j, k) -> (j, k)>, affine_map<(j, k) -> (j, k)>, affine_map<(j, k) -> ()>],
      iterator_types = ["reduction", "reduction"]}
      ins(%a, %b : tensor<3x5xi32>, tensor<3x5xi32>) outs(%c : tensor<i32>) {
  ^bb0(%x: i32, %y: i32, %acc: i32):
    %t = arith.muli %x, %y : i32
    %u = arith.subi %t, %acc : i32
    linalg.yield %u : i32
  } -> tensor<i32>
  return %r : tensor<i32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.generic"]} in %root : (!op) -> !op
    // expected-error @below {{cutting d1 would reorder a reduction}}
    %tile, %loops = transform.structured.tile_using_for %op tile_sizes [0, 2] : (!op) -> (!op, !op)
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
    // expected-error @below {{4 tile sizes given, but linalg.matmul has 3 loops (m, n, k); remove 1}}
    %tile, %loops:4 = transform.structured.tile_using_for %op tile_sizes [1, 1, 1, 1] : (!op) -> (!op, !op, !op, !op, !op)
    transform.yield
  }
}
