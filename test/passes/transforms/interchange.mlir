// RUN: gemmc opt %s --split-input-file --verify-diagnostics --transform-interpreter --canonicalize | filecheck %s

// NumPy: c + a * np.arange(6) @ b
// CHECK-LABEL: func.func @f
// CHECK: (d1, d0)>, {{.*}} ["reduction", "parallel", "parallel"]
// CHECK: linalg.index 0
func.func @f(%a: tensor<3x6xi32>, %b: tensor<6x2xi32>, %c: tensor<3x2xi32>) -> tensor<3x2xi32> {
  %r = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<3x6xi32>, tensor<6x2xi32>) outs(%c : tensor<3x2xi32>) {
  ^bb0(%x: i32, %y: i32, %acc: i32):
    %k = linalg.index 2 : index
    %w = arith.index_cast %k : index to i32
    %s = arith.muli %x, %w : i32
    %t = arith.muli %s, %y : i32
    %u = arith.addi %acc, %t : i32
    linalg.yield %u : i32
  } -> tensor<3x2xi32>
  return %r : tensor<3x2xi32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.generic"]} in %root : (!op) -> !op
    %turned = transform.structured.interchange %op iterator_interchange = [2, 0, 1] : (!op) -> !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<3x5xi32>, %b: tensor<3x5xi32>, %c: tensor<i32>) -> tensor<i32> {
  // expected-note @below {{the op is here}}
  %r = linalg.generic {
      indexing_maps = [affine_map<(j, k) -> (j, k)>, affine_map<(j, k) -> (j, k)>, affine_map<(j, k) -> ()>],
      iterator_types = ["reduction", "reduction"]}
      ins(%a, %b : tensor<3x5xi32>, tensor<3x5xi32>) outs(%c : tensor<i32>) {
  ^bb0(%x: i32, %y: i32, %acc: i32):
    %t = arith.muli %x, %y : i32
    %u = arith.subi %t, %acc : i32
    linalg.yield %u : i32
  } -> tensor<i32>
  return %r : tensor<i32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.generic"]} in %root : (!op) -> !op
    // expected-error @below {{this would reorder a reduction}}
    %turned = transform.structured.interchange %op iterator_interchange = [1, 0] : (!op) -> !op
    transform.yield
  }
}

// -----

func.func @f(%a: tensor<3x6xi32>, %b: tensor<6x2xi32>, %c: tensor<3x2xi32>) -> tensor<3x2xi32> {
  // expected-note @below {{the op is here}}
  %r = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<3x6xi32>, tensor<6x2xi32>) outs(%c : tensor<3x2xi32>) {
  ^bb0(%x: i32, %y: i32, %acc: i32):
    %k = linalg.index 2 : index
    %w = arith.index_cast %k : index to i32
    %s = arith.muli %x, %w : i32
    %t = arith.muli %s, %y : i32
    %u = arith.addi %acc, %t : i32
    linalg.yield %u : i32
  } -> tensor<3x2xi32>
  return %r : tensor<3x2xi32>
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.generic"]} in %root : (!op) -> !op
    // expected-error @below {{the interchange [0, 0, 1] is no permutation}}
    %turned = transform.structured.interchange %op iterator_interchange = [0, 0, 1] : (!op) -> !op
    transform.yield
  }
}
