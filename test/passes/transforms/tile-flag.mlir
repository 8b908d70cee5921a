// RUN: gemmc opt %s --tile=4,0,8 | filecheck %s
// RUN: env GEMMC_CPU=avx2 gemmc opt %s --tile | filecheck %s --check-prefix=BARE

// An evenly divided tile is static, a ragged one is clamped, and a zero leaves its loop alone.
// CHECK-LABEL: func.func @ragged
// CHECK: scf.for %[[M:[a-z_0-9]+]] =
// CHECK-NEXT: scf.for %[[K:[a-z_0-9]+]] =
// CHECK: affine.min {{.*}}(%[[K]])
// CHECK: linalg.matmul ins({{.*}} : tensor<4x?xf32>, tensor<?x2000xf32>) outs({{.*}} : tensor<4x2000xf32>)
// CHECK: tensor.insert_slice {{.*}}[%[[M]], 0] [4, 2000] [1, 1]
// BARE-LABEL: func.func @ragged
// BARE: scf.for
// BARE: linalg.matmul
// BARE-NEXT: tensor.insert_slice
func.func @ragged(%a: tensor<2000x2003xf32>, %b: tensor<2003x2000xf32>, %c: tensor<2000x2000xf32>) -> tensor<2000x2000xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<2000x2003xf32>, tensor<2003x2000xf32>) outs(%c : tensor<2000x2000xf32>) -> tensor<2000x2000xf32>
  return %r : tensor<2000x2000xf32>
}

// Only contractions are tiled.
// CHECK-LABEL: func.func @buffers
// CHECK-NEXT: linalg.fill
// CHECK: scf.for
// CHECK: memref.subview
// CHECK: linalg.matmul
// CHECK-NEXT: }
func.func @buffers(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>, %x: f32) {
  linalg.fill ins(%x : f32) outs(%c : memref<?x?xf32>)
  linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  return
}
