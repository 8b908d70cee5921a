// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter | filecheck %s

// NumPy: np.pad(a, [(0, 2), (0, 2)]).reshape(3, 4, 3, 3).transpose(0, 2, 1, 3)
// CHECK-LABEL: func.func @f
// CHECK: scf.for
// CHECK: scf.for
// CHECK: linalg.pack
func.func @f(%a: tensor<10x7xf32>, %c: tensor<3x3x4x3xf32>) -> tensor<3x3x4x3xf32> {
  %zero = arith.constant 0.0 : f32
  %r = linalg.pack %a padding_value(%zero : f32) inner_dims_pos = [0, 1] inner_tiles = [4, 3] into %c : tensor<10x7xf32> -> tensor<3x3x4x3xf32>
  return %r : tensor<3x3x4x3xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.pack"]} in %root : (!op) -> !op
    %tile, %loops:2 = transform.structured.tile_using_for %op tile_sizes [2, 2] : (!op) -> (!op, !op, !op)
    transform.yield
  }
}

// -----

// NumPy: a.transpose(0, 2, 1, 3).reshape(12, 9)[:10, :7]
// CHECK-LABEL: func.func @f
// CHECK: scf.for
// CHECK: scf.for
// CHECK: linalg.unpack
func.func @f(%a: tensor<3x3x4x3xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.unpack %a inner_dims_pos = [0, 1] inner_tiles = [4, 3] into %c : tensor<3x3x4x3xf32> -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.unpack"]} in %root : (!op) -> !op
    %tile, %loops:2 = transform.structured.tile_using_for %op tile_sizes [3, 5] : (!op) -> (!op, !op, !op)
    transform.yield
  }
}

// -----

// NumPy: np.pad(a, [(1, 2), (3, 1)], constant_values=1)
// CHECK-LABEL: func.func @f
// CHECK: scf.for
// CHECK: scf.for
// CHECK: tensor.pad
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
    %op = transform.structured.match ops{["tensor.pad"]} in %root : (!op) -> !op
    %tile, %loops:2 = transform.structured.tile_using_for %op tile_sizes [3, 2] : (!op) -> (!op, !op, !op)
    transform.yield
  }
}

// -----

// NumPy: np.exp(a) / np.exp(a).sum(1, keepdims=True)
// CHECK-LABEL: func.func @f
// CHECK: scf.for
// CHECK: linalg.softmax
func.func @f(%a: tensor<5x7xf32>, %c: tensor<5x7xf32>) -> tensor<5x7xf32> {
  %r = linalg.softmax dimension(1) ins(%a : tensor<5x7xf32>) outs(%c : tensor<5x7xf32>) -> tensor<5x7xf32>
  return %r : tensor<5x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.softmax"]} in %root : (!op) -> !op
    %tile, %loops:1 = transform.structured.tile_using_for %op tile_sizes [2] : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<5x7xf32>, %c: tensor<5x7xf32>) -> tensor<5x7xf32> {
  // expected-note @below {{the op is here}}
  %r = linalg.softmax dimension(1) ins(%a : tensor<5x7xf32>) outs(%c : tensor<5x7xf32>) -> tensor<5x7xf32>
  return %r : tensor<5x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.softmax"]} in %root : (!op) -> !op
    // expected-error @below {{cannot cut d1, as each element depends on its whole row}}
    %tile, %loops:1 = transform.structured.tile_using_for %op tile_sizes [0, 2] : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

// NumPy: np.pad(a, [(0, 2), (0, 2)]).reshape(3, 4, 3, 3).transpose(0, 2, 1, 3)
// CHECK-LABEL: func.func @f
// CHECK-NOT: linalg.pack
// CHECK: vector.transfer_read
// CHECK: vector.transpose
func.func @f(%a: tensor<10x7xf32>, %c: tensor<3x3x4x3xf32>) -> tensor<3x3x4x3xf32> {
  %zero = arith.constant 0.0 : f32
  %r = linalg.pack %a padding_value(%zero : f32) inner_dims_pos = [0, 1] inner_tiles = [4, 3] into %c : tensor<10x7xf32> -> tensor<3x3x4x3xf32>
  return %r : tensor<3x3x4x3xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.pack"]} in %root : (!op) -> !op
    transform.structured.vectorize %op : !op
    transform.yield
  }
}

// -----

// NumPy: a.transpose(0, 2, 1, 3).reshape(12, 9)[:10, :7]
// CHECK-LABEL: func.func @f
// CHECK-NOT: linalg.unpack
// CHECK: vector.transpose
// CHECK: vector.transfer_write
func.func @f(%a: tensor<3x3x4x3xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.unpack %a inner_dims_pos = [0, 1] inner_tiles = [4, 3] into %c : tensor<3x3x4x3xf32> -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.unpack"]} in %root : (!op) -> !op
    transform.structured.vectorize %op : !op
    transform.yield
  }
}

// -----

// NumPy: np.pad(a, [(0, 3), (0, 4)], constant_values=1)
// CHECK-LABEL: func.func @f
// CHECK-NOT: tensor.pad
// CHECK: vector.transfer_write
func.func @f(%a: tensor<5x7xf32>) -> tensor<8x11xf32> {
  %one = arith.constant 1.0 : f32
  %r = tensor.pad %a low[0, 0] high[3, 4] {
  ^bb0(%i: index, %j: index):
    tensor.yield %one : f32
  } : tensor<5x7xf32> to tensor<8x11xf32>
  return %r : tensor<8x11xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["tensor.pad"]} in %root : (!op) -> !op
    transform.structured.vectorize %op : !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<5x7xf32>) -> tensor<8x11xf32> {
  %one = arith.constant 1.0 : f32
  // expected-note @below {{the op is here}}
  %r = tensor.pad %a low[1, 3] high[2, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %one : f32
  } : tensor<5x7xf32> to tensor<8x11xf32>
  return %r : tensor<8x11xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["tensor.pad"]} in %root : (!op) -> !op
    // expected-error @below {{cannot vectorize a tensor.pad with low padding}}
    transform.structured.vectorize %op : !op
    transform.yield
  }
}
