// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: a - (a * a).sum(1)[:, None]
// CHECK-LABEL: func.func @f
// CHECK: scf.for
// CHECK: "reduction"
// CHECK: arith.subf
// CHECK: tensor.insert_slice
func.func @f(%a: tensor<13x7xf32>) -> tensor<13x7xf32> {
  %zero = arith.constant 0.0 : f32
  %x_0 = tensor.empty() : tensor<13x7xf32>
  %x = linalg.mul ins(%a, %a : tensor<13x7xf32>, tensor<13x7xf32>) outs(%x_0 : tensor<13x7xf32>) -> tensor<13x7xf32>
  %s_0 = tensor.empty() : tensor<13xf32>
  %s_1 = linalg.fill ins(%zero : f32) outs(%s_0 : tensor<13xf32>) -> tensor<13xf32>
  %s = linalg.reduce { arith.addf } ins(%x : tensor<13x7xf32>) outs(%s_1 : tensor<13xf32>) dimensions = [1]
  %w_0 = tensor.empty() : tensor<13x7xf32>
  %w = linalg.broadcast ins(%s : tensor<13xf32>) outs(%w_0 : tensor<13x7xf32>) dimensions = [1]
  %r_0 = tensor.empty() : tensor<13x7xf32>
  %r = linalg.sub ins(%a, %w : tensor<13x7xf32>, tensor<13x7xf32>) outs(%r_0 : tensor<13x7xf32>) -> tensor<13x7xf32>
  return %r : tensor<13x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %m0 = transform.apply_registered_pass "gemmc-simplify-graph" to %root : (!op) -> !op
    %ops = transform.structured.match ops{["linalg.generic"]} in %m0 : (!op) -> !op
    %sum, %last = transform.split_handle %ops : (!op) -> (!op, !op)
    %rows = transform.apply_registered_pass "gemmc-tile-group" with options = {sizes = [4, 0]} to %last : (!op) -> !op
    transform.yield
  }
}

// -----

// NumPy: a - (a * a).sum(1)[:, None]
// CHECK-LABEL: func.func @f
// CHECK: scf.forall
// CHECK: "reduction"{{.*}} ins(%{{.*}} : tensor<7x8xf32>) outs(%{{.*}} : tensor<8xf32>)
func.func @f(%a: tensor<13x7xf32>) -> tensor<13x7xf32> {
  %zero = arith.constant 0.0 : f32
  %x_0 = tensor.empty() : tensor<13x7xf32>
  %x = linalg.mul ins(%a, %a : tensor<13x7xf32>, tensor<13x7xf32>) outs(%x_0 : tensor<13x7xf32>) -> tensor<13x7xf32>
  %s_0 = tensor.empty() : tensor<13xf32>
  %s_1 = linalg.fill ins(%zero : f32) outs(%s_0 : tensor<13xf32>) -> tensor<13xf32>
  %s = linalg.reduce { arith.addf } ins(%x : tensor<13x7xf32>) outs(%s_1 : tensor<13xf32>) dimensions = [1]
  %w_0 = tensor.empty() : tensor<13x7xf32>
  %w = linalg.broadcast ins(%s : tensor<13xf32>) outs(%w_0 : tensor<13x7xf32>) dimensions = [1]
  %r_0 = tensor.empty() : tensor<13x7xf32>
  %r = linalg.sub ins(%a, %w : tensor<13x7xf32>, tensor<13x7xf32>) outs(%r_0 : tensor<13x7xf32>) -> tensor<13x7xf32>
  return %r : tensor<13x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %m0 = transform.apply_registered_pass "gemmc-simplify-graph" to %root : (!op) -> !op
    %ops = transform.structured.match ops{["linalg.generic"]} in %m0 : (!op) -> !op
    %sum, %last = transform.split_handle %ops : (!op) -> (!op, !op)
    %rows = transform.apply_registered_pass "gemmc-tile-group" with options = {sizes = [8, 0], across = 0, parallel = true} to %last : (!op) -> !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<13x7xf32>) -> tensor<13x7xf32> {
  %zero = arith.constant 0.0 : f32
  %x_0 = tensor.empty() : tensor<13x7xf32>
  %x = linalg.mul ins(%a, %a : tensor<13x7xf32>, tensor<13x7xf32>) outs(%x_0 : tensor<13x7xf32>) -> tensor<13x7xf32>
  %s_0 = tensor.empty() : tensor<13xf32>
  %s_1 = linalg.fill ins(%zero : f32) outs(%s_0 : tensor<13xf32>) -> tensor<13xf32>
  %s = linalg.reduce { arith.addf } ins(%x : tensor<13x7xf32>) outs(%s_1 : tensor<13xf32>) dimensions = [1]
  %w_0 = tensor.empty() : tensor<13x7xf32>
  %w = linalg.broadcast ins(%s : tensor<13xf32>) outs(%w_0 : tensor<13x7xf32>) dimensions = [1]
  %r_0 = tensor.empty() : tensor<13x7xf32>
  // expected-note @below {{the op is here}}
  %r = linalg.sub ins(%a, %w : tensor<13x7xf32>, tensor<13x7xf32>) outs(%r_0 : tensor<13x7xf32>) -> tensor<13x7xf32>
  return %r : tensor<13x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %m0 = transform.apply_registered_pass "gemmc-simplify-graph" to %root : (!op) -> !op
    %ops = transform.structured.match ops{["linalg.generic"]} in %m0 : (!op) -> !op
    %sum, %last = transform.split_handle %ops : (!op) -> (!op, !op)
    // expected-error @below {{give some of those a size}}
    %rows = transform.apply_registered_pass "gemmc-tile-group" with options = {sizes = [0, 0]} to %last : (!op) -> !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<13x7xf32>) -> tensor<13x7xf32> {
  %zero = arith.constant 0.0 : f32
  %x_0 = tensor.empty() : tensor<13x7xf32>
  %x = linalg.mul ins(%a, %a : tensor<13x7xf32>, tensor<13x7xf32>) outs(%x_0 : tensor<13x7xf32>) -> tensor<13x7xf32>
  %s_0 = tensor.empty() : tensor<13xf32>
  %s_1 = linalg.fill ins(%zero : f32) outs(%s_0 : tensor<13xf32>) -> tensor<13xf32>
  %s = linalg.reduce { arith.addf } ins(%x : tensor<13x7xf32>) outs(%s_1 : tensor<13xf32>) dimensions = [1]
  %w_0 = tensor.empty() : tensor<13x7xf32>
  %w = linalg.broadcast ins(%s : tensor<13xf32>) outs(%w_0 : tensor<13x7xf32>) dimensions = [1]
  %r_0 = tensor.empty() : tensor<13x7xf32>
  // expected-note @below {{the op is here}}
  %r = linalg.sub ins(%a, %w : tensor<13x7xf32>, tensor<13x7xf32>) outs(%r_0 : tensor<13x7xf32>) -> tensor<13x7xf32>
  return %r : tensor<13x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.consumed}) {
    %m0 = transform.apply_registered_pass "gemmc-simplify-graph" to %root : (!op) -> !op
    %ops = transform.structured.match ops{["linalg.generic"]} in %m0 : (!op) -> !op
    %sum, %last = transform.split_handle %ops : (!op) -> (!op, !op)
    // expected-error @below {{no mask of this group}}
    %rows = transform.apply_registered_pass "gemmc-tile-group" with options = {sizes = [8, 0], across = 0, skips = true} to %last : (!op) -> !op
    transform.yield
  }
}
