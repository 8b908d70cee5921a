// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter | filecheck %s

// NumPy: np.maximum(2 + a @ b, c)
// CHECK-LABEL: func.func @f
// CHECK: tensor.extract_slice %a{{.*}} {first}
// CHECK: } {level = 2 : i64}
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %two = arith.constant 2.0 : f32
  %empty = tensor.empty() : tensor<10x7xf32>
  %start = linalg.fill ins(%two : f32) outs(%empty : tensor<10x7xf32>) -> tensor<10x7xf32>
  %p = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%start : tensor<10x7xf32>) -> tensor<10x7xf32>
  %r = linalg.max ins(%p, %c : tensor<10x7xf32>, tensor<10x7xf32>) outs(%empty : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @rows(%op: !op {transform.consumed}) -> !op {
    %tile, %loops = transform.structured.tile_using_for %op tile_sizes [4] : (!op) -> (!op, !op)
    transform.yield %tile : !op
  }
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %tile = transform.include @rows failures(propagate) (%op) : (!op) -> !op
    %loop = transform.get_parent_op %tile {op_name = "scf.for"} : (!op) -> !op
    %typed = transform.cast %loop : !op to !transform.op<"scf.for">
    %two = transform.param.constant 2 : i64 -> !transform.param<i64>
    transform.annotate %typed "level" = %two : !transform.op<"scf.for">, !transform.param<i64>
    %slice = transform.get_producer_of_operand %tile[0] : (!op) -> !op
    transform.annotate %slice "first" : !op
    transform.yield
  }
}

// -----

// NumPy: np.maximum(2 + a @ b, c)
// CHECK-LABEL: func.func @f
// CHECK: scf.for
// CHECK: linalg.fill
// CHECK: scf.yield
// CHECK-NOT: scf.for
// CHECK: linalg.matmul
// CHECK: scf.for
// CHECK: linalg.max
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %two = arith.constant 2.0 : f32
  %empty = tensor.empty() : tensor<10x7xf32>
  %start = linalg.fill ins(%two : f32) outs(%empty : tensor<10x7xf32>) -> tensor<10x7xf32>
  %p = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%start : tensor<10x7xf32>) -> tensor<10x7xf32>
  %r = linalg.max ins(%p, %c : tensor<10x7xf32>, tensor<10x7xf32>) outs(%empty : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %all = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %fill, %product, %max = transform.split_handle %all : (!op) -> (!op, !op, !op)
    %two = transform.merge_handles deduplicate %fill, %max, %fill : !op
    transform.foreach %two : !op {
    ^bb0(%each: !op):
      %tile, %loops = transform.structured.tile_using_for %each tile_sizes [0, 3] : (!op) -> (!op, !op)
    }
    transform.yield
  }
}

// -----

// A suppressed refusal does not stop the steps after it.
// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK-NOT: scf.for %m
// CHECK: scf.for %n
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    transform.sequence %op : !op failures(suppress) {
    ^bb0(%inner: !op):
      transform.apply_licm to %inner : !op
    }
    %function = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %tiled = transform.apply_registered_pass "tile" with options = {sizes = [10, 4]} to %function : (!op) -> !op
    transform.apply_patterns to %tiled {
      transform.apply_patterns.linalg.tiling_canonicalization
    } : !op
    transform.apply_cse to %tiled : !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    // expected-error @below {{the handle has 1 op(s), but this step splits it into 2}}
    %x, %y = transform.split_handle %op : (!op) -> (!op, !op)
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
    // expected-error @below {{cannot hold linalg.matmul}}
    %typed = transform.cast %op : !op to !transform.op<"scf.for">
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
    // expected-error @below {{has 0 parent(s) that fit}}
    %loop = transform.get_parent_op %op {op_name = "scf.for"} : (!op) -> !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    // expected-error @below {{unknown pass 'tiles'; did you mean 'tile'?}}
    %same = transform.apply_registered_pass "tiles" to %op : (!op) -> !op
    transform.yield
  }
}
