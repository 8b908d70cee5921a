// RUN: gemmc opt %s --bufferize | filecheck %s

// CHECK: memref.global "private" constant @[[TABLE:[_a-z0-9]+]] : memref<2xf32>
// CHECK-LABEL: func.func @constant
// CHECK-NEXT: memref.get_global @[[TABLE]]
// CHECK-NEXT: memref.load
func.func @constant(%i: index) -> f32 {
  %t = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %x = tensor.extract %t[%i] : tensor<2xf32>
  return %x : f32
}

// The argument is copied once, and the slice is then updated in place.
// CHECK-LABEL: func.func @in_place(%t: memref<8xf32>, %x: f32) -> memref<8xf32>
// CHECK-NEXT: %[[COPY:.*]] = memref.alloc()
// CHECK-NEXT: memref.copy %t, %[[COPY]]
// CHECK-NEXT: %[[PART:.*]] = memref.subview %[[COPY]][2] [3] [1]
// CHECK-NEXT: linalg.fill ins(%x : f32) outs(%[[PART]] :
// CHECK-NEXT: return %[[COPY]]
func.func @in_place(%t: tensor<8xf32>, %x: f32) -> tensor<8xf32> {
  %part = tensor.extract_slice %t[2] [3] [1] : tensor<8xf32> to tensor<3xf32>
  %filled = linalg.fill ins(%x : f32) outs(%part : tensor<3xf32>) -> tensor<3xf32>
  %r = tensor.insert_slice %filled into %t[2] [3] [1] : tensor<3xf32> into tensor<8xf32>
  return %r : tensor<8xf32>
}

// Scratch leaves the sequential loop at its largest size, and stays in the parallel one.
// CHECK-LABEL: func.func @scratch
// CHECK: scf.forall
// CHECK-NEXT: %[[SCRATCH:.*]] = memref.alloc() {{.*}} : memref<4xf32>
// CHECK-NEXT: scf.for
// CHECK-NOT: memref.alloc
// CHECK: memref.store
// CHECK-NEXT: }
// CHECK-NEXT: memref.dealloc %[[SCRATCH]]
func.func @scratch(%m: memref<2xf32>, %x: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  scf.forall (%thread) in (2) {
    scf.for %i = %c0 to %n step %c4 {
      %size = affine.min affine_map<(i)[n] -> (4, n - i)>(%i)[%n]
      %t = tensor.splat %x[%size] : tensor<?xf32>
      %y = tensor.extract %t[%c0] : tensor<?xf32>
      memref.store %y, %m[%thread] : memref<2xf32>
    }
  }
  return
}
