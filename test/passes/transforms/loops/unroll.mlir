// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: scf.for %k = %c0 to %c8 step %c4
// CHECK-COUNT-4: linalg.matmul
// CHECK: scf.yield
// CHECK: linalg.matmul
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile, %loops = transform.structured.tile_using_for %op tile_sizes [0, 0, 1] : (!op) -> (!op, !op)
    transform.loop.unroll %loops {factor = 4} : !op
    transform.yield
  }
}

// -----

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: scf.for {{.*}} step %c6
// CHECK: scf.for {{.*}} step %c2
func.func @f(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile, %loops = transform.structured.tile_using_for %op tile_sizes [2] : (!op) -> (!op, !op)
    transform.loop.unroll %loops {factor = 3} : !op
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
    %tile, %loops = transform.structured.tile_using_for %op tile_sizes [2] : (!op) -> (!op, !op)
    // expected-error @below {{the unroll factor must be positive}}
    transform.loop.unroll %loops {factor = 0} : !op
    transform.yield
  }
}

// -----

// NumPy: np.block([[c[:1]], [a[1:, :8], c[1:, 8:]]])
// CHECK-LABEL: func.func @f
// CHECK: affine.for {{.*}} step 4
// CHECK: affine.for
// CHECK: affine.store
// CHECK-NOT: affine.for
// CHECK: affine.store
func.func @f(%a: memref<7x9xf32>, %c: memref<7x9xf32>) {
  affine.for %i = 1 to 7 {
    affine.for %j = 0 to 8 {
      %x = affine.load %a[%i, %j] : memref<7x9xf32>
      affine.store %x, %c[%i, %j] : memref<7x9xf32>
    }
  }
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %all = transform.structured.match ops{["affine.for"]} in %root : (!op) -> !op
    %inner, %outer = transform.split_handle %all : (!op) -> (!op, !op)
    transform.loop.unroll_and_jam %outer {factor = 4} : !op
    transform.yield
  }
}

// -----

func.func @f(%a: memref<7x9xf32>, %c: memref<7x9xf32>) {
  // expected-note @below {{the op is here}}
  affine.for %i = 1 to 7 {
    affine.for %j = 0 to 8 {
      %x = affine.load %c[%i - 1, %j + 1] : memref<7x9xf32>
      affine.store %x, %c[%i, %j] : memref<7x9xf32>
    }
  }
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %all = transform.structured.match ops{["affine.for"]} in %root : (!op) -> !op
    %inner, %outer = transform.split_handle %all : (!op) -> (!op, !op)
    // expected-error @below {{cannot jam this loop, as its iterations may depend on each other}}
    transform.loop.unroll_and_jam %outer {factor = 2} : !op
    transform.yield
  }
}
