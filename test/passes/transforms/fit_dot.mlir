// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: c + a.astype(int) @ b
// CHECK-LABEL: func.func @f
// CHECK: outs(%{{.*}} : tensor<5xi32>)
// CHECK: arith.subi
// CHECK: arith.xori
// CHECK-NEXT: arith.extui
func.func @f(%a: tensor<5x9xi8>, %b: tensor<9x7xi8>, %c: tensor<5x7xi32>) -> tensor<5x7xi32> {
  %r = linalg.matmul ins(%a, %b : tensor<5x9xi8>, tensor<9x7xi8>) outs(%c : tensor<5x7xi32>) -> tensor<5x7xi32>
  return %r : tensor<5x7xi32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %done = transform.apply_registered_pass "gemmc-fit-dot" with options = {kind = "u8s8"} to %op : (!op) -> !op
    transform.yield
  }
}

// -----

// NumPy: c + a.astype(int) @ b
// CHECK-LABEL: func.func @f
// CHECK: arith.extsi %{{.*}} : i8 to i16
// CHECK-NEXT: arith.extsi %{{.*}} : i16 to i32
func.func @f(%a: tensor<5x9xi8>, %b: tensor<9x7xi8>, %c: tensor<5x7xi32>) -> tensor<5x7xi32> {
  %r = linalg.matmul ins(%a, %b : tensor<5x9xi8>, tensor<9x7xi8>) outs(%c : tensor<5x7xi32>) -> tensor<5x7xi32>
  return %r : tensor<5x7xi32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %done = transform.apply_registered_pass "gemmc-fit-dot" with options = {kind = "s16s16"} to %op : (!op) -> !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<5x9xf32>, %b: tensor<9x7xf32>, %c: tensor<5x7xf32>) -> tensor<5x7xf32> {
  // expected-note @below {{the op is here}}
  %r = linalg.matmul ins(%a, %b : tensor<5x9xf32>, tensor<9x7xf32>) outs(%c : tensor<5x7xf32>) -> tensor<5x7xf32>
  return %r : tensor<5x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    // expected-error @below {{take a product of i8 inputs}}
    %done = transform.apply_registered_pass "gemmc-fit-dot" with options = {kind = "u8s8"} to %op : (!op) -> !op
    transform.yield
  }
}

// -----

// Of two unsigned factors, one gets the offset that makes it signed.
// NumPy: c + a.view("u1").astype(int) @ b.view("u1")
// CHECK-LABEL: func.func @f
// CHECK: arith.constant -128 : i32
// CHECK: arith.xori
// CHECK-NEXT: arith.extsi
func.func @f(%a: tensor<5x9xi8>, %b: tensor<9x7xi8>, %c: tensor<5x7xi32>) -> tensor<5x7xi32> {
  %r = linalg.matmul {cast = #linalg.type_fn<cast_unsigned>}
      ins(%a, %b : tensor<5x9xi8>, tensor<9x7xi8>) outs(%c : tensor<5x7xi32>) -> tensor<5x7xi32>
  return %r : tensor<5x7xi32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %done = transform.apply_registered_pass "gemmc-fit-dot" with options = {kind = "u8s8"} to %op : (!op) -> !op
    transform.yield
  }
}
