// RUN: gemmc opt %s --split-input-file --verify-diagnostics --convert-linalg-to-affine-loops --affine-loop-tile=tile-size=4 | filecheck %s

// CHECK-LABEL: func.func @f
// CHECK: affine.for {{.*}} = 0 to 10 step 4
// CHECK: affine.for {{.*}} = 0 to 7 step 4
// CHECK: affine.for {{.*}} = 0 to 9 step 4
// CHECK: affine.load
func.func @f(%a: memref<10x9xf32>, %b: memref<9x7xf32>, %c: memref<10x7xf32>) {
  linalg.matmul ins(%a, %b : memref<10x9xf32>, memref<9x7xf32>) outs(%c : memref<10x7xf32>)
  return
}

// -----

// Each iteration reads what a later tile would write, so the loops stay.
// CHECK-LABEL: func.func @f
// CHECK-NOT: step
// CHECK: affine.store
func.func @f(%a: memref<7x9xf32>, %c: memref<7x9xf32>) {
  affine.for %i = 1 to 7 {
    affine.for %j = 0 to 8 {
      %x = affine.load %c[%i - 1, %j + 1] : memref<7x9xf32>
      affine.store %x, %c[%i, %j] : memref<7x9xf32>
    }
  }
  return
}
