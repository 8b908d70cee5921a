// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: c + a.astype(c.dtype) @ b
// CHECK-LABEL: func.func @f
// CHECK: linalg.generic {{.*}} ["parallel", "parallel", "reduction"]
// CHECK-COUNT-2: arith.extsi
// CHECK-NEXT: arith.muli
// CHECK-NEXT: arith.addi
func.func @f(%a: tensor<10x9xi8>, %b: tensor<9x7xi8>, %c: tensor<10x7xi32>) -> tensor<10x7xi32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x9xi8>, tensor<9x7xi8>) outs(%c : tensor<10x7xi32>) -> tensor<10x7xi32>
  return %r : tensor<10x7xi32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %generic = transform.structured.generalize %op : (!op) -> !op
    transform.yield
  }
}

// -----

// expected-note @below {{the op is here}}
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    // expected-error @below {{func.func is not a structured op}}
    %generic = transform.structured.generalize %op : (!op) -> !op
    transform.yield
  }
}
