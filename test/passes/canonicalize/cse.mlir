// RUN: gemmc opt %s --cse | filecheck %s

// CHECK-LABEL: func.func @pure
// CHECK-NEXT: %a = arith.addi
// CHECK-NEXT: scf.if
// CHECK-NEXT: scf.yield %a
// CHECK-NEXT: else
// CHECK-NEXT: %c = arith.muli
// CHECK: %d = arith.muli
// CHECK-NEXT: return %a, %r, %d
func.func @pure(%x: i32, %flag: i1) -> (i32, i32, i32) {
  %a = arith.addi %x, %x : i32
  %r = scf.if %flag -> i32 {
    %b = arith.addi %x, %x : i32
    scf.yield %b : i32
  } else {
    %c = arith.muli %x, %x : i32
    scf.yield %c : i32
  }
  %d = arith.muli %x, %x : i32
  return %a, %r, %d : i32, i32, i32
}

// CHECK-LABEL: func.func @distinct
// CHECK: return %plus, %minus, %before, %after, %one, %other
func.func @distinct(%m: memref<f32>) -> (f32, f32, f32, f32, memref<f32>, memref<f32>) {
  %plus = arith.constant 0.0 : f32
  %minus = arith.constant -0.0 : f32
  %before = memref.load %m[] : memref<f32>
  memref.store %plus, %m[] : memref<f32>
  %after = memref.load %m[] : memref<f32>
  %one = memref.alloc() : memref<f32>
  %other = memref.alloc() : memref<f32>
  return %plus, %minus, %before, %after, %one, %other : f32, f32, f32, f32, memref<f32>, memref<f32>
}
