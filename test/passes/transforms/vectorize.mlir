// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: vector.transfer_read %a{{.*}} : tensor<3x2xf32>, vector<4x4xf32>
// CHECK: vector.contract {{.*}} into vector<4x8xf32>
// CHECK: vector.transfer_write
func.func @f(%a: tensor<3x2xf32>, %b: tensor<2x5xf32>, %c: tensor<3x5xf32>) -> tensor<3x5xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<3x2xf32>, tensor<2x5xf32>) outs(%c : tensor<3x5xf32>) -> tensor<3x5xf32>
  return %r : tensor<3x5xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    transform.structured.vectorize %op vector_sizes [4, 8, 4] : !op
    transform.yield
  }
}

// -----

// NumPy: np.minimum(c, (a[:, :, None] + b).min(1))
// CHECK-LABEL: func.func @f
// CHECK: vector.create_mask
// CHECK: vector.multi_reduction <minsi>
func.func @f(%a: tensor<3x5xi32>, %b: tensor<5x2xi32>, %c: tensor<3x2xi32>) -> tensor<3x2xi32> {
  %r = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<3x5xi32>, tensor<5x2xi32>) outs(%c : tensor<3x2xi32>) {
  ^bb0(%x: i32, %y: i32, %acc: i32):
    %t = arith.addi %x, %y : i32
    %u = arith.minsi %acc, %t : i32
    linalg.yield %u : i32
  } -> tensor<3x2xi32>
  return %r : tensor<3x2xi32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.generic"]} in %root : (!op) -> !op
    transform.structured.vectorize %op vector_sizes [4, 2, 8] : !op
    transform.yield
  }
}

// -----

// NumPy: 2 + a @ b
// CHECK-LABEL: func.func @f
// CHECK-NOT: linalg.
// CHECK: vector.contract
func.func @f(%a: tensor<3x2xf32>, %b: tensor<2x5xf32>, %c: tensor<3x5xf32>) -> tensor<3x5xf32> {
  %two = arith.constant 2.0 : f32
  %start = linalg.fill ins(%two : f32) outs(%c : tensor<3x5xf32>) -> tensor<3x5xf32>
  %r = linalg.matmul ins(%a, %b : tensor<3x2xf32>, tensor<2x5xf32>) outs(%start : tensor<3x5xf32>) -> tensor<3x5xf32>
  return %r : tensor<3x5xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %function = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %same = transform.structured.vectorize_children_and_apply_patterns %function : (!op) -> !op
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
    // expected-error @below {{as m has no static bound; give vector sizes}}
    transform.structured.vectorize %op : !op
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
    // expected-error @below {{vector size 4 cannot hold loop m}}
    transform.structured.vectorize %op vector_sizes [4, 8, 16] : !op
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
    // expected-error @below {{applies to a function or a module}}
    %same = transform.structured.vectorize_children_and_apply_patterns %op : (!op) -> !op
    transform.yield
  }
}
