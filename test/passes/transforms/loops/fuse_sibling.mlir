// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter | filecheck %s

// NumPy: a + b - a * b
// CHECK-LABEL: func.func @f
// CHECK: scf.forall (
// CHECK: linalg.add
// CHECK-NOT: scf.forall
// CHECK: linalg.mul
func.func @f(%a: tensor<5x7xf32>, %b: tensor<5x7xf32>, %c: tensor<5x7xf32>) -> tensor<5x7xf32> {
  %x = linalg.add ins(%a, %b : tensor<5x7xf32>, tensor<5x7xf32>) outs(%c : tensor<5x7xf32>) -> tensor<5x7xf32>
  %y = linalg.mul ins(%a, %b : tensor<5x7xf32>, tensor<5x7xf32>) outs(%c : tensor<5x7xf32>) -> tensor<5x7xf32>
  %r = linalg.sub ins(%x, %y : tensor<5x7xf32>, tensor<5x7xf32>) outs(%c : tensor<5x7xf32>) -> tensor<5x7xf32>
  return %r : tensor<5x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %x = transform.structured.match ops{["linalg.add"]} in %root : (!op) -> !op
    %y = transform.structured.match ops{["linalg.mul"]} in %root : (!op) -> !op
    %first:2 = transform.structured.tile_using_forall %x tile_sizes [2] : (!op) -> (!op, !op)
    %second:2 = transform.structured.tile_using_forall %y tile_sizes [2] : (!op) -> (!op, !op)
    %r = transform.loop.fuse_sibling %first#1 into %second#1 : (!op, !op) -> !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<5x7xf32>, %b: tensor<5x7xf32>, %c: tensor<5x7xf32>) -> tensor<5x7xf32> {
  // expected-note @below {{the op is here}}
  %x = linalg.add ins(%a, %b : tensor<5x7xf32>, tensor<5x7xf32>) outs(%c : tensor<5x7xf32>) -> tensor<5x7xf32>
  %y = linalg.mul ins(%x, %b : tensor<5x7xf32>, tensor<5x7xf32>) outs(%c : tensor<5x7xf32>) -> tensor<5x7xf32>
  %r = linalg.sub ins(%x, %y : tensor<5x7xf32>, tensor<5x7xf32>) outs(%c : tensor<5x7xf32>) -> tensor<5x7xf32>
  return %r : tensor<5x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %x = transform.structured.match ops{["linalg.add"]} in %root : (!op) -> !op
    %y = transform.structured.match ops{["linalg.mul"]} in %root : (!op) -> !op
    %first:2 = transform.structured.tile_using_forall %x tile_sizes [2] : (!op) -> (!op, !op)
    %second:2 = transform.structured.tile_using_forall %y tile_sizes [2] : (!op) -> (!op, !op)
    // expected-error @below {{the loops to fuse depend on each other, or on what lies between them}}
    %r = transform.loop.fuse_sibling %first#1 into %second#1 : (!op, !op) -> !op
    transform.yield
  }
}
