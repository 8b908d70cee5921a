// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter | filecheck %s

// NumPy: c * np.pad(0 * a, [(1, 3), (2, 0)], constant_values=1) - np.pad(a, [(1, 3), (2, 0)])
// CHECK-LABEL: func.func @f
// CHECK: %[[SLICE:.*]] = tensor.extract_slice %c
// CHECK: linalg.negf {{.*}} outs(%[[SLICE]]
func.func @f(%a: tensor<5x7xf32>, %c: tensor<9x9xf32>) -> tensor<9x9xf32> {
  %e = tensor.empty() : tensor<5x7xf32>
  %x = linalg.negf ins(%a : tensor<5x7xf32>) outs(%e : tensor<5x7xf32>) -> tensor<5x7xf32>
  %r = tensor.insert_slice %x into %c[1, 2] [5, 7] [1, 1] : tensor<5x7xf32> into tensor<9x9xf32>
  return %r : tensor<9x9xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %f = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    transform.bufferization.eliminate_empty_tensors %f : !op
    transform.yield
  }
}

// -----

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
    %op = transform.structured.match ops{["tensor.pad"]} in %root : (!op) -> !op
    %r = transform.structured.rewrite_in_destination_passing_style %op : (!op) -> !op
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
    // expected-error @below {{this step applies to tensor.pad, generate and from_elements, not to func.return}}
    %r = transform.structured.rewrite_in_destination_passing_style %op : (!op) -> !op
    transform.yield
  }
}

// -----

// NumPy: np.pad(a, [(1, 2), (3, 1)], constant_values=1)
// CHECK-LABEL: func.func @f
// CHECK: memref.alloc() : memref<8x11xf32, 1>
// CHECK: bufferization.to_tensor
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
    %buffer, %new = transform.structured.bufferize_to_allocation %op {memory_space = 1} : !op
    transform.yield
  }
}

// -----

func.func @f(%a: memref<10x9xf32>, %b: memref<9x7xf32>, %c: memref<10x7xf32>) {
  // expected-note @below {{the op is here}}
  linalg.matmul ins(%a, %b : memref<10x9xf32>, memref<9x7xf32>) outs(%c : memref<10x7xf32>)
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    // expected-error @below {{cannot give this linalg.matmul a buffer}}
    %buffer, %new = transform.structured.bufferize_to_allocation %op : !op
    transform.yield
  }
}

// -----

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: bufferization.alloc_tensor() {{.*}}memory_space = 1
// CHECK: bufferization.materialize_in_destination
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %b = transform.get_operand %op[1] : (!op) -> !transform.any_value
    %r = transform.structured.promote_tensor to 1 %b : !transform.any_value
    transform.yield
  }
}

// -----

func.func @f(%a: memref<10x9xf32>, %b: memref<9x7xf32>, %c: memref<10x7xf32>) {
  linalg.matmul ins(%a, %b : memref<10x9xf32>, memref<9x7xf32>) outs(%c : memref<10x7xf32>)
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %b = transform.get_operand %op[1] : (!op) -> !transform.any_value
    // expected-error @below {{only a ranked tensor can be promoted, not memref<9x7xf32>}}
    %r = transform.structured.promote_tensor to 1 %b : !transform.any_value
    transform.yield
  }
}

// -----

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: scf.for
// CHECK: scf.for
// CHECK: scf.for
// CHECK: memref.store
func.func @f(%a: memref<10x9xf32>, %b: memref<9x7xf32>, %c: memref<10x7xf32>) {
  linalg.matmul ins(%a, %b : memref<10x9xf32>, memref<9x7xf32>) outs(%c : memref<10x7xf32>)
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %loops = transform.structured.convert_to_loops %op : (!op) -> !op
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
    // expected-error @below {{cannot lower linalg.matmul on tensors to loops}}
    %loops = transform.structured.convert_to_loops %op : (!op) -> !op
    transform.yield
  }
}
