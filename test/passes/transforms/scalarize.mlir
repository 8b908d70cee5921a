// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter | filecheck %s

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: scf.for
// CHECK: linalg.matmul {{.*}} tensor<1x9xf32>
func.func @f(%a: tensor<?x9xf32>, %b: tensor<9x7xf32>, %c: tensor<?x7xf32>) -> tensor<?x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x9xf32>, tensor<9x7xf32>) outs(%c : tensor<?x7xf32>) -> tensor<?x7xf32>
  return %r : tensor<?x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %r = transform.structured.scalarize %op : (!op) -> !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  // expected-note @below {{the op is here}}
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["func.return"]} in %root : (!op) -> !op
    // expected-error @below {{func.return is not a structured op}}
    %r = transform.structured.scalarize %op : (!op) -> !op
    transform.yield
  }
}
