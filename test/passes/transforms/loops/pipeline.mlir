// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter | filecheck %s

// NumPy: a
// CHECK-LABEL: func.func @f
// CHECK: vector.transfer_read
// CHECK: vector.transfer_read
// CHECK: scf.for {{.*}} iter_args
// CHECK: vector.transfer_read
func.func @f(%a: memref<7x9xf32>, %c: memref<7x9xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  %zero = arith.constant 0.0 : f32
  %own = memref.alloc() : memref<7x9xf32>
  scf.for %i = %c0 to %c7 step %c1 {
    %row = vector.transfer_read %a[%i, %c0], %zero : memref<7x9xf32>, vector<9xf32>
    vector.transfer_write %row, %own[%i, %c0] : vector<9xf32>, memref<7x9xf32>
  }
  memref.copy %own, %c : memref<7x9xf32> to memref<7x9xf32>
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %loop = transform.structured.match ops{["scf.for"]} in %root : (!op) -> !op
    %r = transform.loop.pipeline %loop {read_latency = 2} : (!op) -> !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  // expected-note @below {{the op is here}}
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    // expected-error @below {{this step applies to scf.for, not to linalg.matmul}}
    %r = transform.loop.pipeline %op : (!op) -> !op
    transform.yield
  }
}
