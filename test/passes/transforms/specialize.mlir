// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: c + a @ b
// CHECK-LABEL: func.func @f
// CHECK: linalg.matmul ins(
func.func @f(%a: tensor<10x9xf32>, %b: tensor<9x7xf32>, %c: tensor<10x7xf32>) -> tensor<10x7xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<10x9xf32>, tensor<9x7xf32>) outs(%c : tensor<10x7xf32>) -> tensor<10x7xf32>
  return %r : tensor<10x7xf32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %generic = transform.structured.generalize %op : (!op) -> !op
    %turned = transform.structured.interchange %generic iterator_interchange = [2, 0, 1] : (!op) -> !op
    %named = transform.structured.specialize %turned : (!op) -> !op
    transform.yield
  }
}

// -----

// The transpose and the unsigned conversion both survive.
// NumPy: c + a.view(np.uint8).astype(np.int32) @ b.view(np.uint8).T
// CHECK-LABEL: func.func @f
// CHECK: linalg.matmul indexing_maps = [{{.*}} -> (d1, d2)>, {{.*}} {cast = #linalg.type_fn<cast_unsigned>}
func.func @f(%a: tensor<3x5xi8>, %b: tensor<2x5xi8>, %c: tensor<3x2xi32>) -> tensor<3x2xi32> {
  %r = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<3x5xi8>, tensor<2x5xi8>) outs(%c : tensor<3x2xi32>) {
  ^bb0(%x: i8, %y: i8, %acc: i32):
    %p = arith.extui %x : i8 to i32
    %q = arith.extui %y : i8 to i32
    %t = arith.muli %p, %q : i32
    %u = arith.addi %t, %acc : i32
    linalg.yield %u : i32
  } -> tensor<3x2xi32>
  return %r : tensor<3x2xi32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.generic"]} in %root : (!op) -> !op
    %named = transform.structured.specialize %op : (!op) -> !op
    %tile, %loops = transform.structured.tile_using_for %named tile_sizes [2] : (!op) -> (!op, !op)
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<3x5xi32>, %b: tensor<5x2xi32>, %c: tensor<3x2xi32>) -> tensor<3x2xi32> {
  // expected-note @below {{the op is here}}
  %r = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<3x5xi32>, tensor<5x2xi32>) outs(%c : tensor<3x2xi32>) {
  ^bb0(%x: i32, %y: i32, %acc: i32):
    %t = arith.addi %x, %y : i32
    %u = arith.minsi %acc, %t : i32
    linalg.yield %u : i32
  } -> tensor<3x2xi32>
  return %r : tensor<3x2xi32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.generic"]} in %root : (!op) -> !op
    // expected-error @below {{no named op has the maps and the body of this linalg.generic}}
    %named = transform.structured.specialize %op : (!op) -> !op
    transform.yield
  }
}
