// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter | filecheck %s

// NumPy: np.pad(a, [(1, 2), (3, 1)], constant_values=1)
// CHECK-LABEL: func.func @f
// CHECK: linalg.fill
// CHECK: tensor.insert_slice
func.func @f(%a: tensor<5x7xf32>) -> tensor<8x11xf32> {
  %one = arith.constant 1.0 : f32
  %r = tensor.pad %a low[1, 3] high[2, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %one : f32
  } : tensor<5x7xf32> to tensor<8x11xf32>
  return %r : tensor<8x11xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %f = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    transform.apply_patterns to %f {
      transform.apply_patterns.linalg.decompose_pad
    } : !op
    transform.yield
  }
}

// -----

// NumPy: np.pad(a, [(0, 2), (0, 2)]).reshape(3, 4, 3, 3).transpose(0, 2, 1, 3)
// CHECK-LABEL: func.func @f
// CHECK-NOT: linalg.pack
// CHECK: linalg.transpose
func.func @f(%a: tensor<10x7xf32>, %c: tensor<3x3x4x3xf32>) -> tensor<3x3x4x3xf32> {
  %zero = arith.constant 0.0 : f32
  %r = linalg.pack %a padding_value(%zero : f32) inner_dims_pos = [0, 1] inner_tiles = [4, 3] into %c : tensor<10x7xf32> -> tensor<3x3x4x3xf32>
  return %r : tensor<3x3x4x3xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %f = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    transform.apply_patterns to %f {
      transform.apply_patterns.linalg.decompose_pack_unpack
    } : !op
    transform.yield
  }
}

// -----

// NumPy: np.vstack([a, b])
// CHECK-LABEL: func.func @f
// CHECK-NOT: tensor.concat
// CHECK: tensor.insert_slice %a
// CHECK: tensor.insert_slice %b
func.func @f(%a: tensor<2x7xf32>, %b: tensor<3x7xf32>) -> tensor<5x7xf32> {
  %r = tensor.concat dim(0) %a, %b : (tensor<2x7xf32>, tensor<3x7xf32>) -> tensor<5x7xf32>
  return %r : tensor<5x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %f = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    transform.apply_patterns to %f {
      transform.apply_patterns.tensor.decompose_concat
    } : !op
    transform.yield
  }
}

// -----

// NumPy: a[3:5, 3:8:2]
// CHECK-LABEL: func.func @f
// CHECK: tensor.extract_slice %a[3, 3] [2, 3] [1, 2]
func.func @f(%a: tensor<9x9xf32>) -> tensor<2x3xf32> {
  %x = tensor.extract_slice %a[1, 2] [5, 7] [1, 1] : tensor<9x9xf32> to tensor<5x7xf32>
  %r = tensor.extract_slice %x[2, 1] [2, 3] [1, 2] : tensor<5x7xf32> to tensor<2x3xf32>
  return %r : tensor<2x3xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %f = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    transform.apply_patterns to %f {
      transform.apply_patterns.tensor.merge_consecutive_insert_extract_slice
    } : !op
    transform.yield
  }
}
