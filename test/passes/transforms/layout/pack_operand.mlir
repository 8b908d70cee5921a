// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: tensor.empty() : tensor<3x7x1x8xf32>
// CHECK: scf.for %k
// CHECK-NEXT: scf.for %n
// CHECK: vector.transfer_write
// CHECK: scf.for %m
// CHECK: vector.transfer_read %{{.*}} : tensor<3x7x1x8xf32>, vector<1x8xf32>
func.func @f(%a: tensor<10x7xf32>, %b: tensor<7x19xf32>, %c: tensor<10x19xf32>) -> tensor<10x19xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x7xf32>, tensor<7x19xf32>) outs(%c : tensor<10x19xf32>) -> tensor<10x19xf32>
  return %r : tensor<10x19xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %tile, %loops:3 = transform.structured.tile_using_for %op tile_sizes [4, 8, 1] : (!op) -> (!op, !op, !op, !op)
    transform.structured.vectorize %tile vector_sizes [4, 8, 1] : !op
    %contract = transform.structured.match ops{["vector.contract"]} in %root : (!op) -> !op
    %factor = transform.get_producer_of_operand %contract[1] : (!op) -> !op
    %done = transform.apply_registered_pass "gemmc-pack-operand" with options = {loops = 3} to %factor : (!op) -> !op
    transform.yield
  }
}

// -----

// NumPy: c + a.astype(int) @ b
// CHECK-LABEL: func.func @f
// CHECK: tensor<?x?x4x1xi32>
// CHECK: vector.bitcast %{{.*}} : vector<4x4xi8> to vector<4x1xi32>
// CHECK: scf.for %m
// CHECK: vector.bitcast %{{.*}} : vector<4x1xi32> to vector<4x4xi8>
func.func @f(%a: tensor<?x?xi8>, %b: tensor<?x?xi8>, %c: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xi8>, tensor<?x?xi8>) outs(%c : tensor<?x?xi32>) -> tensor<?x?xi32>
  return %r : tensor<?x?xi32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %tile, %loops:3 = transform.structured.tile_using_for %op tile_sizes [2, 4, 4] : (!op) -> (!op, !op, !op, !op)
    transform.structured.vectorize %tile vector_sizes [2, 4, 4] : !op
    %contract = transform.structured.match ops{["vector.contract"]} in %root : (!op) -> !op
    %factor = transform.get_producer_of_operand %contract[1] : (!op) -> !op
    %narrow = transform.get_producer_of_operand %factor[0] : (!op) -> !op
    %done = transform.apply_registered_pass "gemmc-pack-operand" with options = {loops = 3, order = [1, 0], words = true} to %narrow : (!op) -> !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<10x7xf32>, %b: tensor<7x19xf32>, %c: tensor<10x19xf32>) -> tensor<10x19xf32> {
  // expected-note @below {{the op is here}}
  %r = linalg.matmul ins(%a, %b : tensor<10x7xf32>, tensor<7x19xf32>) outs(%c : tensor<10x19xf32>) -> tensor<10x19xf32>
  return %r : tensor<10x19xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %tile, %loops:3 = transform.structured.tile_using_for %op tile_sizes [4, 8, 1] : (!op) -> (!op, !op, !op, !op)
    transform.structured.vectorize %tile vector_sizes [4, 8, 1] : !op
    %contract = transform.structured.match ops{["vector.contract"]} in %root : (!op) -> !op
    %factor = transform.get_producer_of_operand %contract[1] : (!op) -> !op
    // expected-error @below {{not directly inside 4 loops}}
    %done = transform.apply_registered_pass "gemmc-pack-operand" with options = {loops = 4} to %factor : (!op) -> !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<10x7xf32>, %b: tensor<7x19xf32>, %c: tensor<10x19xf32>) -> tensor<10x19xf32> {
  // expected-note @below {{the op is here}}
  %r = linalg.matmul ins(%a, %b : tensor<10x7xf32>, tensor<7x19xf32>) outs(%c : tensor<10x19xf32>) -> tensor<10x19xf32>
  return %r : tensor<10x19xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %tile, %loops:3 = transform.structured.tile_using_for %op tile_sizes [4, 8, 1] : (!op) -> (!op, !op, !op, !op)
    transform.structured.vectorize %tile vector_sizes [4, 8, 1] : !op
    %contract = transform.structured.match ops{["vector.contract"]} in %root : (!op) -> !op
    // expected-error @below {{depends on what the loop carries}}
    %done = transform.apply_registered_pass "gemmc-pack-operand" with options = {loops = 1} to %contract : (!op) -> !op
    transform.yield
  }
}

// -----

// NumPy: c + a @ b.T
// CHECK-LABEL: func.func @f
// CHECK: tensor.empty() : tensor<3x9x1x10xf32>
// CHECK: scf.for %k{{.*}} step %c3
// CHECK: vector.transfer_write %{{.*}} : vector<3x4xf32>, tensor<3x9x1x10xf32>
// CHECK: scf.for %m
// CHECK: vector.transfer_read %{{.*}} : tensor<3x9x1x10xf32>, vector<1x10xf32>
func.func @f(%a: tensor<10x7xf32>, %b: tensor<23x7xf32>, %c: tensor<10x23xf32>) -> tensor<10x23xf32> {
  %r = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<10x7xf32>, tensor<23x7xf32>) outs(%c : tensor<10x23xf32>) -> tensor<10x23xf32>
  return %r : tensor<10x23xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %tile, %loops:3 = transform.structured.tile_using_for %op tile_sizes [4, 10, 1] : (!op) -> (!op, !op, !op, !op)
    transform.structured.vectorize %tile vector_sizes [4, 10, 1] : !op
    %contract = transform.structured.match ops{["vector.contract"]} in %root : (!op) -> !op
    %factor = transform.get_producer_of_operand %contract[1] : (!op) -> !op
    %done = transform.apply_registered_pass "gemmc-pack-operand" with options = {loops = 3, order = [1, 0], piece = [4, 3]} to %factor : (!op) -> !op
    transform.yield
  }
}

// -----

// NumPy: c + a @ b.T
// CHECK-LABEL: func.func @f
// CHECK: vector.transfer_write %{{.*}} : vector<3x4xf32>, tensor<?x?x1x10xf32>
func.func @f(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %r = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %tile, %loops:3 = transform.structured.tile_using_for %op tile_sizes [4, 10, 1] : (!op) -> (!op, !op, !op, !op)
    transform.structured.vectorize %tile vector_sizes [4, 10, 1] : !op
    %contract = transform.structured.match ops{["vector.contract"]} in %root : (!op) -> !op
    %factor = transform.get_producer_of_operand %contract[1] : (!op) -> !op
    %done = transform.apply_registered_pass "gemmc-pack-operand" with options = {loops = 3, order = [1, 0], piece = [4, 3]} to %factor : (!op) -> !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  // expected-note @below {{the op is here}}
  %r = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %tile, %loops:3 = transform.structured.tile_using_for %op tile_sizes [4, 10, 2] : (!op) -> (!op, !op, !op, !op)
    transform.structured.vectorize %tile vector_sizes [4, 10, 2] : !op
    %contract = transform.structured.match ops{["vector.contract"]} in %root : (!op) -> !op
    %factor = transform.get_producer_of_operand %contract[1] : (!op) -> !op
    // expected-error @below {{tile that loop by 1, or drop 'piece'}}
    %done = transform.apply_registered_pass "gemmc-pack-operand" with options = {loops = 3, order = [1, 0], piece = [4, 3]} to %factor : (!op) -> !op
    transform.yield
  }
}

// -----

// Panels of 1 KiB get a line of room between them, and the last, short one is copied by a loop of its own.
// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: tensor.empty() : tensor<3x34x1x8xf32>
// CHECK: vector.transfer_write {{.*}}gemmc.prefetch_near
// CHECK: tensor<1x3xf32>
// CHECK: vector.transfer_write
// CHECK: scf.for %m
func.func @f(%a: tensor<10x32xf32>, %b: tensor<32x19xf32>, %c: tensor<10x19xf32>) -> tensor<10x19xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x32xf32>, tensor<32x19xf32>) outs(%c : tensor<10x19xf32>) -> tensor<10x19xf32>
  return %r : tensor<10x19xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %tile, %loops:3 = transform.structured.tile_using_for %op tile_sizes [4, 8, 1] : (!op) -> (!op, !op, !op, !op)
    transform.structured.vectorize %tile vector_sizes [4, 8, 1] : !op
    %contract = transform.structured.match ops{["vector.contract"]} in %root : (!op) -> !op
    %factor = transform.get_producer_of_operand %contract[1] : (!op) -> !op
    %done = transform.apply_registered_pass "gemmc-pack-operand" with options = {loops = 3} to %factor : (!op) -> !op
    transform.yield
  }
}
