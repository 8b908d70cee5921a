// RUN: gemmc opt %s --convert-linalg-to-loops --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL: func.func @matmul
// CHECK: scf.for %m =
// CHECK-NEXT: scf.for %n =
// CHECK-NEXT: scf.for %k =
// CHECK-NEXT: memref.load %a[%m, %k]
// CHECK-NEXT: memref.load %b[%k, %n]
// CHECK-NEXT: memref.load %c[%m, %n]
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: %[[SUM:.*]] = arith.addf
// CHECK-NEXT: memref.store %[[SUM]], %c[%m, %n]
func.func @matmul(%a: memref<?x5xf32>, %b: memref<5x7xf32>, %c: memref<?x7xf32>) {
  linalg.matmul ins(%a, %b : memref<?x5xf32>, memref<5x7xf32>) outs(%c : memref<?x7xf32>)
  return
}

// -----

func.func @tensors(%t: tensor<4xf32>, %x: f32) -> tensor<4xf32> {
  // expected-error @+1 {{cannot lower linalg.fill on tensors to loops; run --bufferize first}}
  %r = linalg.fill ins(%x : f32) outs(%t : tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}
