// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter | filecheck %s

// NumPy: a
// CHECK-LABEL: func.func @f
// CHECK: memref.alloc() : memref<2x9xf32>
// CHECK: scf.for
// CHECK: memref.subview
!row = memref<9xf32, strided<[1], offset: ?>>
func.func @f(%a: memref<7x9xf32>, %c: memref<7x9xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  %t = memref.alloc() : memref<9xf32>
  scf.for %i = %c0 to %c7 step %c1 {
    %from = memref.subview %a[%i, 0] [1, 9] [1, 1] : memref<7x9xf32> to !row
    %to = memref.subview %c[%i, 0] [1, 9] [1, 1] : memref<7x9xf32> to !row
    memref.copy %from, %t : !row to memref<9xf32>
    memref.copy %t, %to : memref<9xf32> to !row
  }
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %buffer = transform.structured.match ops{["memref.alloc"]} in %root : (!op) -> !op
    %r = transform.memref.multibuffer %buffer {factor = 2} : (!op) -> !op
    transform.yield
  }
}

// -----

!row = memref<9xf32, strided<[1], offset: ?>>
func.func @f(%a: memref<7x9xf32>, %c: memref<7x9xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  // expected-note @below {{the op is here}}
  %t = memref.alloc() : memref<9xf32>
  scf.for %i = %c0 to %c7 step %c1 {
    %from = memref.subview %a[%i, 0] [1, 9] [1, 1] : memref<7x9xf32> to !row
    %to = memref.subview %c[%i, 0] [1, 9] [1, 1] : memref<7x9xf32> to !row
    linalg.add ins(%from, %t : !row, memref<9xf32>) outs(%t : memref<9xf32>)
    memref.copy %t, %to : memref<9xf32> to !row
  }
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %buffer = transform.structured.match ops{["memref.alloc"]} in %root : (!op) -> !op
    // expected-error @below {{an iteration may read what the one before left in the buffer}}
    %r = transform.memref.multibuffer %buffer {factor = 2} : (!op) -> !op
    transform.yield
  }
}
