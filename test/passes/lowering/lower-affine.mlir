// RUN: gemmc opt %s --lower-affine | filecheck %s

// CHECK-LABEL: func.func @expressions
// CHECK: arith.ceildivsi %n
// CHECK-NEXT: arith.minsi
// CHECK: arith.floordivsi %n
// CHECK-NEXT: arith.muli
// CHECK-NEXT: arith.subi %n
func.func @expressions(%n: index) -> (index, index) {
  %a = affine.min affine_map<(n) -> (4, n ceildiv 3)>(%n)
  %b = affine.apply affine_map<(n) -> (n mod 3)>(%n)
  return %a, %b : index, index
}

// CHECK-LABEL: func.func @statements
// CHECK: scf.for
// CHECK: memref.load %m
// CHECK-NEXT: memref.store
// CHECK-NEXT: vector.load %m
// CHECK-NEXT: vector.store
// CHECK-NOT: affine.
func.func @statements(%m: memref<?xf32>, %n: index) {
  affine.for %i = 0 to %n step 2 {
    %x = affine.load %m[%i + 1] : memref<?xf32>
    affine.store %x, %m[%i] : memref<?xf32>
    %v = affine.vector_load %m[%i] : memref<?xf32>, vector<2xf32>
    affine.vector_store %v, %m[%i] : memref<?xf32>, vector<2xf32>
  }
  return
}
