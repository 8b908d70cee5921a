// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: tensor.expand_shape %a {{.*}} into tensor<10x2x3xf32>
// CHECK: linalg.fill {{.*}} -> tensor<10x2x7xf32>
// CHECK: ["parallel", "parallel", "parallel", "reduction"]
// CHECK: ["parallel", "reduction", "parallel"]
func.func @f(%a: tensor<10x6xf32>, %b: tensor<6x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x6xf32>, tensor<6x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %init, %fill, %part, %merge = transform.structured.split_reduction %op {split_factor = 2, insert_split_dimension = 1} : (!op) -> (!op, !op, !op, !op)
    transform.yield
  }
}

// -----

// NumPy: c + a * np.arange(6) @ b
// CHECK-LABEL: func.func @f
// CHECK: tensor.expand_shape %a {{.*}} into tensor<3x3x2xi32>
// CHECK: ["parallel", "parallel", "reduction", "parallel"]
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
    %init, %fill, %part, %merge = transform.structured.split_reduction %op {split_factor = 2, inner_parallel} : (!op) -> (!op, !op, !op, !op)
    transform.yield
  }
}

// -----

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: bufferization.alloc_tensor({{.*}}) : tensor<3x?x7xf32>
// CHECK: (d0, d2 * 2 + d3)
func.func @f(%a: tensor<?x6xf32>, %b: tensor<6x7xf32>, %c: tensor<?x7xf32>) -> tensor<?x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x6xf32>, tensor<6x7xf32>) outs(%c : tensor<?x7xf32>) -> tensor<?x7xf32>
  return %r : tensor<?x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %init, %fill, %part, %merge = transform.structured.split_reduction %op {split_factor = 2, use_scaling_algorithm, use_alloc} : (!op) -> (!op, !op, !op, !op)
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
    // expected-error @below {{2 does not divide the 9 iterations of k; pad it first}}
    %init, %fill, %part, %merge = transform.structured.split_reduction %op {split_factor = 2} : (!op) -> (!op, !op, !op, !op)
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<9xf32>, %c: tensor<f32>) -> tensor<f32> {
  // expected-note @below {{the op is here}}
  %r = linalg.dot ins(%a, %a : tensor<9xf32>, tensor<9xf32>) outs(%c : tensor<f32>) -> tensor<f32>
  return %r : tensor<f32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.dot"]} in %root : (!op) -> !op
    // expected-error @below {{cannot insert dimension -1 into an output of rank 0}}
    %init, %fill, %part, %merge = transform.structured.split_reduction %op {split_factor = 3, insert_split_dimension = -1} : (!op) -> (!op, !op, !op, !op)
    transform.yield
  }
}
