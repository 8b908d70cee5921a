// RUN: env GEMMC_CPU=avx2 gemmc opt %s --vectorize --canonicalize | filecheck %s

// CHECK-LABEL: func.func @small
// CHECK: vector.transfer_read %a{{.*}} vector<3x5xf32>
// CHECK: vector.contract
// CHECK-NEXT: vector.transfer_write {{.*}} vector<3x7xf32>, tensor<3x7xf32>
func.func @small(%a: tensor<3x5xf32>, %b: tensor<5x7xf32>, %c: tensor<3x7xf32>) -> tensor<3x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<3x5xf32>, tensor<5x7xf32>) outs(%c : tensor<3x7xf32>) -> tensor<3x7xf32>
  return %r : tensor<3x7xf32>
}

// CHECK-LABEL: func.func @dynamic
// CHECK: scf.for
// CHECK: arith.addf {{.*}} : vector<{{[0-9]+}}xf32>
// CHECK-NOT: linalg
func.func @dynamic(%a: memref<?xf32>, %b: memref<?xf32>) {
  linalg.add ins(%a, %a : memref<?xf32>, memref<?xf32>) outs(%b : memref<?xf32>)
  return
}

// What cannot be vectorized stays as it is.
// CHECK-LABEL: func.func @ordered
// CHECK-NEXT: linalg.reduce
func.func @ordered(%a: memref<5xf32>, %b: memref<f32>) {
  linalg.reduce { arith.subf } ins(%a : memref<5xf32>) outs(%b : memref<f32>) dimensions = [0]
  return
}

// No vector holds complex numbers.
// CHECK-LABEL: func.func @complex
// CHECK-NEXT: linalg.generic
func.func @complex(%a: memref<4xcomplex<f32>>, %b: memref<4xcomplex<f32>>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%a : memref<4xcomplex<f32>>) outs(%b : memref<4xcomplex<f32>>) {
  ^bb0(%x: complex<f32>, %old: complex<f32>):
    linalg.yield %x : complex<f32>
  }
  return
}
