// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter | filecheck %s

// NumPy: np.pad(a, [(0, 2), (0, 2)]).reshape(3, 4, 3, 3).transpose(0, 2, 1, 3)
// CHECK-LABEL: func.func @f
// CHECK: tensor.pad
// CHECK: tensor.expand_shape
// CHECK: linalg.transpose
func.func @f(%a: tensor<10x7xf32>, %c: tensor<3x3x4x3xf32>) -> tensor<3x3x4x3xf32> {
  %zero = arith.constant 0.0 : f32
  %r = linalg.pack %a padding_value(%zero : f32) inner_dims_pos = [0, 1] inner_tiles = [4, 3] into %c : tensor<10x7xf32> -> tensor<3x3x4x3xf32>
  return %r : tensor<3x3x4x3xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.pack"]} in %root : (!op) -> !op
    %r:3 = transform.structured.lower_pack %op : (!op) -> (!op, !op, !op)
    transform.yield
  }
}

// -----

// NumPy: a.transpose(0, 2, 1, 3).reshape(12, 9)[:10, :7]
// CHECK-LABEL: func.func @f
// CHECK: linalg.transpose
// CHECK: tensor.collapse_shape
// CHECK: tensor.extract_slice
func.func @f(%a: tensor<3x3x4x3xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.unpack %a inner_dims_pos = [0, 1] inner_tiles = [4, 3] into %c : tensor<3x3x4x3xf32> -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.unpack"]} in %root : (!op) -> !op
    %r:4 = transform.structured.lower_unpack %op : (!op) -> (!op, !op, !op, !op)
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
    // expected-error @below {{this step applies to linalg.pack, not to linalg.matmul}}
    %r:3 = transform.structured.lower_pack %op : (!op) -> (!op, !op, !op)
    transform.yield
  }
}
