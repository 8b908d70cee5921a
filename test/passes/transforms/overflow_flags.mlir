// RUN: gemmc opt %s --transform-interpreter | filecheck %s

// A sum that changes its order no longer promises not to overflow. The product, which stays as it is, still does.
// CHECK-LABEL: func.func @kept
// CHECK: arith.addi {{.*}} overflow<nsw,nuw>
// CHECK-LABEL: func.func @reordered
// CHECK-NOT: arith.addi {{.*}} overflow
// CHECK: arith.muli {{.*}} overflow<nsw>
// CHECK-NOT: arith.addi {{.*}} overflow
!in = tensor<4x6xi32>
!out = tensor<i32>
#sum = {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>], iterator_types = ["reduction", "reduction"]}
func.func @kept(%a: !in, %start: !out) -> !out {
  %r = linalg.generic #sum ins(%a : !in) outs(%start : !out) attrs = {in_order} {
  ^bb0(%x: i32, %total: i32):
    %square = arith.muli %x, %x overflow<nsw> : i32
    %more = arith.addi %total, %square overflow<nsw, nuw> : i32
    linalg.yield %more : i32
  } -> !out
  return %r : !out
}
func.func @reordered(%a: !in, %start: !out) -> !out {
  %r = linalg.generic #sum ins(%a : !in) outs(%start : !out) attrs = {tiled} {
  ^bb0(%x: i32, %total: i32):
    %square = arith.muli %x, %x overflow<nsw> : i32
    %more = arith.addi %total, %square overflow<nsw, nuw> : i32
    linalg.yield %more : i32
  } -> !out
  %s = linalg.generic #sum ins(%a : !in) outs(%r : !out) attrs = {swapped} {
  ^bb0(%x: i32, %total: i32):
    %square = arith.muli %x, %x overflow<nsw> : i32
    %more = arith.addi %total, %square overflow<nsw, nuw> : i32
    linalg.yield %more : i32
  } -> !out
  %t = linalg.generic #sum ins(%a : !in) outs(%s : !out) attrs = {partial} {
  ^bb0(%x: i32, %total: i32):
    %square = arith.muli %x, %x overflow<nsw> : i32
    %more = arith.addi %total, %square overflow<nsw, nuw> : i32
    linalg.yield %more : i32
  } -> !out
  return %t : !out
}

!op = !transform.any_op
transform.sequence failures(propagate) {
^bb0(%root: !op):
  %in_order = transform.structured.match attributes {in_order} in %root : (!op) -> !op
  %a:2 = transform.structured.tile_using_for %in_order tile_sizes [3] : (!op) -> (!op, !op)
  %tiled = transform.structured.match attributes {tiled} in %root : (!op) -> !op
  %b:2 = transform.structured.tile_using_for %tiled tile_sizes [0, 4] : (!op) -> (!op, !op)
  %swapped = transform.structured.match attributes {swapped} in %root : (!op) -> !op
  %c = transform.structured.interchange %swapped iterator_interchange = [1, 0] : (!op) -> !op
  %partial = transform.structured.match attributes {partial} in %root : (!op) -> !op
  %d:4 = transform.structured.tile_reduction_using_for %partial by tile_sizes = [3, 0] : (!op) -> (!op, !op, !op, !op)
}
