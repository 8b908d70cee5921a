// RUN: gemmc opt %s --guard --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL: func.func @shapes
// CHECK: arith.cmpi eq
// CHECK-NEXT: cf.assert {{.*}}k differs between operand 0 (dimension 1) and operand 1 (dimension 0)
// CHECK-NEXT: linalg.matmul
func.func @shapes(%a: memref<3x?xf32>, %b: memref<?x7xf32>, %c: memref<3x7xf32>) {
  linalg.matmul ins(%a, %b : memref<3x?xf32>, memref<?x7xf32>) outs(%c : memref<3x7xf32>)
  return
}

// The load is proved to be inside, and the store is not.
// CHECK-LABEL: func.func @indices
// CHECK: scf.for
// CHECK-NEXT: memref.load
// CHECK: arith.cmpi ult
// CHECK-NEXT: cf.assert {{.*}}memref.store is out of bounds in dimension 0
// CHECK-NEXT: memref.store
func.func @indices(%from: memref<?xf32>, %to: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %from, %c0 : memref<?xf32>
  scf.for %i = %c0 to %n step %c1 {
    %x = memref.load %from[%i] : memref<?xf32>
    memref.store %x, %to[%i] : memref<?xf32>
  }
  return
}

// -----

func.func @unranked(%m: memref<*xf32>) {
  // expected-error @+1 {{cannot tell where the memory of memref<*xf32> ends; give it a rank}}
  %r = memref.reinterpret_cast %m to offset: [0], sizes: [4], strides: [1] : memref<*xf32> to memref<4xf32>
  return
}
