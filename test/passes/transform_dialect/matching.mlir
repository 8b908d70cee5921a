// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter | filecheck %s

// NumPy: 2 * c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: scf.for
// CHECK: linalg.matmul
// CHECK: scf.yield
// CHECK-NOT: scf.for
// CHECK: linalg.add
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %p = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  %r = linalg.add ins(%p, %c : tensor<10x7xf32>, tensor<10x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @product(%op: !op {transform.readonly}) -> !op {
    transform.match.structured failures(propagate) %op : !op {
    ^bb0(%x: !op):
      %rank = transform.match.structured.rank %x : (!op) -> !transform.param<i64>
      %three = transform.param.constant 3 : i64 -> !transform.param<i64>
      transform.match.param.cmpi eq %rank, %three : !transform.param<i64>
      transform.match.structured.body %x {contraction = ["arith.mulf", "arith.addf"]} : !op
      transform.match.structured.dim %x[-1] {reduction} : !op
      transform.match.structured.input %x[all] {projected_permutation} : !op
      transform.match.structured.yield
    }
    transform.yield %op : !op
  }
  transform.named_sequence @rows(%op: !op {transform.consumed}) {
    %tile, %loop = transform.structured.tile_using_for %op tile_sizes [4] : (!op) -> (!op, !op)
    transform.yield
  }
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %f = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    %r = transform.foreach_match in %f @product -> @rows : (!op) -> !op
    transform.yield
  }
}

// -----

// CHECK-LABEL: func.func @f
// CHECK: linalg.matmul {producer}
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %p = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  %r = linalg.add ins(%p, %c : tensor<10x7xf32>, tensor<10x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @sum(%op: !op {transform.readonly}) -> !op {
    transform.match.operation_name %op ["linalg.add"] : !op
    transform.yield %op : !op
  }
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %sum = transform.collect_matching @sum in %root : (!op) -> !op
    %input = transform.get_operand %sum[0] : (!op) -> !transform.any_value
    %op = transform.get_defining_op %input : (!transform.any_value) -> !op
    %result = transform.get_result %op[0] : (!op) -> !transform.any_value
    %same = transform.get_defining_op %result : (!transform.any_value) -> !op
    transform.annotate %same "producer" : !op
    transform.yield
  }
}

// -----

// CHECK-LABEL: func.func @f
// CHECK: linalg.add {count = 2 : i64}
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %p = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  %r = linalg.add ins(%p, %c : tensor<10x7xf32>, tensor<10x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %all = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %sum = transform.select "linalg.add" in %all : (!op) -> !op
    %twice = transform.replicate num(%all) %sum : !op, !op
    %count = transform.num_associations %twice : (!op) -> !transform.param<i64>
    transform.annotate %sum "count" = %count : !op, !transform.param<i64>
    transform.yield
  }
}

// -----

// The first alternative tiles and then fails, and is undone.
// NumPy: 2 * c + a @ b
// CHECK-LABEL: func.func @f
// CHECK-NOT: scf.for %
// CHECK: scf.forall
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %p = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  %r = linalg.add ins(%p, %c : tensor<10x7xf32>, tensor<10x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %f = transform.structured.match ops{["func.func"]} in %root : (!op) -> !op
    transform.alternatives %f : !op {
    ^bb0(%scope: !op):
      %op = transform.structured.match ops{["linalg.matmul"]} in %scope : (!op) -> !op
      %tile, %loop = transform.structured.tile_using_for %op tile_sizes [3] : (!op) -> (!op, !op)
      %r:2 = transform.structured.tile_using_forall %tile tile_sizes [0, 0, 2] : (!op) -> (!op, !op)
    }, {
    ^bb0(%scope: !op):
      %op = transform.structured.match ops{["linalg.matmul"]} in %scope : (!op) -> !op
      %r:2 = transform.structured.tile_using_forall %op tile_sizes [4] : (!op) -> (!op, !op)
    }
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  // expected-note @below {{the op is here}}
  %p = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  %r = linalg.add ins(%p, %c : tensor<10x7xf32>, tensor<10x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    // expected-error @below {{wrong operation name: linalg.matmul}}
    transform.match.operation_name %op ["linalg.add"] : !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %p = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  %r = linalg.add ins(%p, %c : tensor<10x7xf32>, tensor<10x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %a = transform.get_operand %op[0] : (!op) -> !transform.any_value
    // expected-error @below {{a block's argument has no defining op}}
    %r = transform.get_defining_op %a : (!transform.any_value) -> !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %p = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  %r = linalg.add ins(%p, %c : tensor<10x7xf32>, tensor<10x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    // expected-error @below {{the positions [3] are not all among the 3 that there are}}
    %a = transform.get_operand %op[3] : (!op) -> !transform.any_value
    transform.yield
  }
}
