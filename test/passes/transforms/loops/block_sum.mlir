// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// A sum that fits one block keeps its loop.
// CHECK-LABEL: func.func @sum
// CHECK: %[[ZERO:.*]] = arith.constant 0.0
// CHECK: scf.if
// CHECK: scf.for {{.*}} iter_args(%[[TOTAL:.*]] = %start)
// CHECK: %[[PART:.*]] = scf.for {{.*}} = %[[ZERO]])
// CHECK: arith.addf %[[TOTAL]], %[[PART]]
// CHECK: } else {
// CHECK: scf.for {{.*}} = %start)
func.func @sum(%a: memref<?xf32>, %start: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %a, %c0 : memref<?xf32>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%total = %start) -> f32 {
    %x = memref.load %a[%i] : memref<?xf32>
    %more = arith.addf %total, %x : f32
    scf.yield %more : f32
  }
  return %r : f32
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %loop = transform.structured.match ops{["scf.for"]} in %root : (!transform.any_op) -> !transform.any_op
  %done = transform.apply_registered_pass "gemmc-block-sum" with options = {size = 100}
    to %loop : (!transform.any_op) -> !transform.any_op
}

// -----

// CHECK-LABEL: func.func @sum
// CHECK: %[[ZERO:.*]] = arith.constant 0.0
// CHECK: %[[PART:.*]] = scf.for {{.*}} = %[[ZERO]])
// CHECK: arith.addf %start, %[[PART]]
func.func @sum(%a: memref<?xf32>, %start: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %a, %c0 : memref<?xf32>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%total = %start) -> f32 {
    %x = memref.load %a[%i] : memref<?xf32>
    %more = arith.addf %total, %x : f32
    scf.yield %more : f32
  }
  return %r : f32
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %loop = transform.structured.match ops{["scf.for"]} in %root : (!transform.any_op) -> !transform.any_op
  %done = transform.apply_registered_pass "gemmc-sum-from-zero"
    to %loop : (!transform.any_op) -> !transform.any_op
}

// -----

func.func @sum(%a: memref<?xf32>, %start: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %a, %c0 : memref<?xf32>
  // expected-note @below {{the op is here}}
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%total = %start) -> f32 {
    %x = memref.load %a[%i] : memref<?xf32>
    %more = arith.addf %total, %x : f32
    scf.yield %more : f32
  }
  return %r : f32
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %loop = transform.structured.match ops{["scf.for"]} in %root : (!transform.any_op) -> !transform.any_op
  // expected-error @below {{block size 0 is out of range}}
  %done = transform.apply_registered_pass "gemmc-block-sum" with options = {size = 0}
    to %loop : (!transform.any_op) -> !transform.any_op
}
