// RUN: %round-trip
module attributes {transform.with_named_sequence} {
  transform.named_sequence @tile(%op: !transform.any_op {transform.consumed}) -> !transform.any_op {
    %tiled, %loops, %loops_1 = transform.structured.tile_using_for %op tile_sizes [4, 0, 8] interchange = [2, 0, 1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield %tiled : !transform.any_op
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} attributes {hot} in %root : (!transform.any_op) -> !transform.any_op
    %sizes, %chunks = transform.structured.continuous_tile_sizes %op {dimension = 0 : i64, target_size = 9 : i64} : (!transform.any_op) -> !transform.param<i64>
    %parts = transform.structured.split %op after %chunks {dimension = 0 : i64, multiway} : !transform.any_op, !transform.param<i64>
    transform.foreach %parts, %sizes with_zip_shortest : !transform.any_op, !transform.param<i64> {
    ^bb0(%part: !transform.any_op, %size: !transform.param<i64>):
      %piece, %loop = transform.structured.tile_using_for %part tile_sizes [%size] : (!transform.any_op, !transform.param<i64>) -> (!transform.any_op, !transform.any_op)
      transform.structured.vectorize %piece vector_sizes [4, 8, 1] : !transform.any_op
      transform.yield
    }
    %function = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    %rest = transform.structured.match interface{LinalgOp} in %function : (!transform.any_op) -> !transform.any_op
    %inner, %forall = transform.structured.tile_using_forall %rest num_threads [2] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %tile = transform.include @tile failures(propagate) (%inner) : (!transform.any_op) -> !transform.any_op
    %parent = transform.get_parent_op %tile {op_name = "scf.for"} : (!transform.any_op) -> !transform.op<"scf.for">
    transform.loop.unroll %parent {factor = 2 : i64} : !transform.op<"scf.for">
    transform.apply_patterns to %function {
      transform.apply_patterns.canonicalization
    } {apply_cse} : !transform.any_op
    transform.apply_patterns to %function {
    } : !transform.any_op
    %done = transform.apply_registered_pass "cse" to %function : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
