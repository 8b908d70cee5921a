// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter | filecheck %s

// NumPy: (a + b) * b
// CHECK-LABEL: func.func @f
// CHECK: linalg.generic
// CHECK: arith.addf
// CHECK-NOT: linalg.generic
// CHECK: arith.mulf
func.func @f(%a: tensor<5x7xf32>, %b: tensor<5x7xf32>, %c: tensor<5x7xf32>) -> tensor<5x7xf32> {
  %e = tensor.empty() : tensor<5x7xf32>
  %x = linalg.add ins(%a, %b : tensor<5x7xf32>, tensor<5x7xf32>) outs(%e : tensor<5x7xf32>) -> tensor<5x7xf32>
  %r = linalg.mul ins(%x, %b : tensor<5x7xf32>, tensor<5x7xf32>) outs(%c : tensor<5x7xf32>) -> tensor<5x7xf32>
  return %r : tensor<5x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %f0 = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %f1 = transform.apply_registered_pass "linalg-generalize-named-ops" to %f0 : (!op) -> !op
    %f2 = transform.apply_registered_pass "linalg-fuse-elementwise-ops" to %f1 : (!op) -> !op
    transform.yield
  }
}

// -----

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: tensor.collapse_shape
// CHECK: linalg.generic {{.*}} iterator_types = ["parallel", "reduction"]
func.func @f(%a: tensor<1x9xf32>, %b: tensor<9x7xf32>, %c: tensor<1x7xf32>) -> tensor<1x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<1x9xf32>, tensor<9x7xf32>) outs(%c : tensor<1x7xf32>) -> tensor<1x7xf32>
  return %r : tensor<1x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %f0 = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %f1 = transform.apply_registered_pass "linalg-generalize-named-ops" to %f0 : (!op) -> !op
    %f2 = transform.apply_registered_pass "linalg-fold-unit-extent-dims" to %f1 : (!op) -> !op
    transform.yield
  }
}

// -----

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: linalg.pack {{.*}} inner_tiles = [4, 8]
// CHECK: linalg.generic
// CHECK: linalg.unpack
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %f0 = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %f1 = transform.apply_registered_pass "linalg-block-pack-matmul" with options = {"block-factors" = [4, 2, 8]} to %f0 : (!op) -> !op
    transform.yield
  }
}

// -----

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: scf.parallel
// CHECK: scf.for
func.func @f(%a: memref<10x9xf32>, %b: memref<9x7xf32>, %c: memref<10x7xf32>) {
  linalg.matmul ins(%a, %b : memref<10x9xf32>, memref<9x7xf32>) outs(%c : memref<10x7xf32>)
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %f0 = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %f1 = transform.apply_registered_pass "convert-linalg-to-parallel-loops" to %f0 : (!op) -> !op
    transform.yield
  }
}

// -----

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: step 4
// CHECK: step 4
// CHECK: step 4
func.func @f(%a: memref<10x9xf32>, %b: memref<9x7xf32>, %c: memref<10x7xf32>) {
  linalg.matmul ins(%a, %b : memref<10x9xf32>, memref<9x7xf32>) outs(%c : memref<10x7xf32>)
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %f0 = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %f1 = transform.apply_registered_pass "convert-linalg-to-affine-loops" to %f0 : (!op) -> !op
    %f2 = transform.apply_registered_pass "affine-loop-tile" with options = {"tile-size" = 4} to %f1 : (!op) -> !op
    transform.yield
  }
}

// -----

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: step 4
// CHECK: arith.mulf
// CHECK-NOT: affine.for
// CHECK: arith.mulf
func.func @f(%a: memref<10x9xf32>, %b: memref<9x7xf32>, %c: memref<10x7xf32>) {
  linalg.matmul ins(%a, %b : memref<10x9xf32>, memref<9x7xf32>) outs(%c : memref<10x7xf32>)
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %f0 = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %f1 = transform.apply_registered_pass "convert-linalg-to-affine-loops" to %f0 : (!op) -> !op
    %f2 = transform.apply_registered_pass "affine-loop-unroll" with options = {"unroll-factor" = 4} to %f1 : (!op) -> !op
    transform.yield
  }
}

// -----

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK-NOT: memref.subview
// CHECK: memref.load %a
func.func @f(%a: memref<10x9xf32>, %b: memref<9x7xf32>, %c: memref<10x7xf32>) {
  linalg.matmul ins(%a, %b : memref<10x9xf32>, memref<9x7xf32>) outs(%c : memref<10x7xf32>)
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile, %loops:2 = transform.structured.tile_using_for %op tile_sizes [4, 3] : (!op) -> (!op, !op, !op)
    %f0 = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %f1 = transform.apply_registered_pass "convert-linalg-to-loops" to %f0 : (!op) -> !op
    %f2 = transform.apply_registered_pass "fold-memref-alias-ops" to %f1 : (!op) -> !op
    transform.yield
  }
}
