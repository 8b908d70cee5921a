// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter | filecheck %s

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: scf.for
// CHECK: tensor.pad
// CHECK: scf.yield
// CHECK: scf.for
// CHECK: scf.for
// CHECK: linalg.matmul
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile, %loops:2 = transform.structured.tile_using_for %op tile_sizes [4, 4] : (!op) -> (!op, !op, !op)
    %padded, %pads, %copy = transform.structured.pad %tile {padding_dimensions = [0, 1], nofold_flags = [1, 1, 1]} : (!op) -> (!op, !op, !op)
    %pad = transform.get_producer_of_operand %padded[1] : (!op) -> !op
    %r = transform.structured.hoist_pad %pad by 2 loops : (!op) -> !op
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
    %tile, %loops:2 = transform.structured.tile_using_for %op tile_sizes [4, 4] : (!op) -> (!op, !op, !op)
    %padded, %pads, %copy = transform.structured.pad %tile {padding_dimensions = [0, 1], nofold_flags = [1, 1, 1]} : (!op) -> (!op, !op, !op)
    %pad = transform.get_producer_of_operand %padded[2] : (!op) -> !op
    // expected-error @below {{cannot hoist this pad, as the loops change what it pads}}
    %r = transform.structured.hoist_pad %pad by 2 loops : (!op) -> !op
    transform.yield
  }
}
