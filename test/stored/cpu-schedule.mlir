// Below these comments is what `gemmc opt --print-schedule` wrote in 0.1.0. It must keep working unchanged.
// RUN: gemmc run %s "--input=2x3xf32=[1 2 3][4 5 6]" --input=3x2xf32=2 --input=2x2xf32=1 | filecheck %s
// CHECK: 2x2xf32=[13 13][31 31]
module {
  func.func @f(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
    %r = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
    func.return %r : tensor<?x?xf32>
  }
  module attributes {transform.with_named_sequence} {
    transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
      %ops = transform.structured.match interface{LinalgOp} in %root : (!transform.any_op) -> !transform.any_op
      %matmul = transform.split_handle %ops : (!transform.any_op) -> !transform.any_op
      %matmul2 = transform.apply_registered_pass "gemmc-version" with options = {when = "n <= 4 and k >= 64 or n <= 10 and k >= 96 and m >= 24", sizes = [0 : i64, 4 : i64, 0 : i64]} to %matmul : (!transform.any_op) -> !transform.any_op
      %matmul3 = transform.apply_registered_pass "gemmc-version" with options = {when = "n*k <= 8192", sizes = [0 : i64, 64 : i64, 128 : i64]} to %matmul2 : (!transform.any_op) -> !transform.any_op
      %matmul4 = transform.apply_registered_pass "gemmc-version" with options = {when = "m <= 2", sizes = [2 : i64, 0 : i64, 0 : i64]} to %matmul3 : (!transform.any_op) -> !transform.any_op
      %matmul5 = transform.apply_registered_pass "gemmc-version" with options = {when = "m <= 24", sizes = [8 : i64, 0 : i64, 0 : i64]} to %matmul4 : (!transform.any_op) -> !transform.any_op
      %ops2 = transform.structured.match interface{LinalgOp} in %root : (!transform.any_op) -> !transform.any_op
      %matmul6, %matmul7, %matmul8, %matmul9, %matmul10 = transform.split_handle %ops2 : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
      %block, %threads = transform.structured.tile_using_forall %matmul6 tile_sizes [516, 64, 0] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
      %tile, %k_tile, %m_tile, %n_tile = transform.structured.tile_using_for %block tile_sizes [6, 4, 32768] interchange = [2, 0, 1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
      %step, %k_step = transform.structured.tile_using_for %tile tile_sizes [0, 0, 16] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
      transform.structured.vectorize %step vector_sizes [6, 4, 16] : !transform.any_op
      transform.loop.hoist_loop_invariant_subsets %k_step : !transform.any_op
      %contract = transform.structured.match ops{["vector.contract"]} in %k_step : (!transform.any_op) -> !transform.any_op
      %factor = transform.get_producer_of_operand %contract[1] : (!transform.any_op) -> !transform.any_op
      %factor2 = transform.apply_registered_pass "gemmc-pack-operand" with options = {loops = 3 : i64, order = [1 : i64, 0 : i64]} to %factor : (!transform.any_op) -> !transform.any_op
      %k_step2 = transform.apply_registered_pass "gemmc-widen-sum" to %k_step : (!transform.any_op) -> !transform.any_op
      %block2, %threads2 = transform.structured.tile_using_forall %matmul7 tile_sizes [195, 480, 0] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
      %tile2, %m_tile2, %n_tile2 = transform.structured.tile_using_for %block2 tile_sizes [5, 80, 0] : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
      %step2, %k_step3 = transform.structured.tile_using_for %tile2 tile_sizes [0, 0, 1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
      transform.structured.vectorize %step2 vector_sizes [5, 80, 1] : !transform.any_op
      transform.loop.hoist_loop_invariant_subsets %k_step3 : !transform.any_op
      %block3, %threads3 = transform.structured.tile_using_forall %matmul8 tile_sizes [192, 512, 0] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
      %tile3, %k_tile2, %n_tile3, %m_tile3 = transform.structured.tile_using_for %block3 tile_sizes [2, 128, 8] interchange = [2, 1, 0] : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
      %step3, %k_step4 = transform.structured.tile_using_for %tile3 tile_sizes [0, 0, 1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
      transform.structured.vectorize %step3 vector_sizes [2, 128, 1] : !transform.any_op
      transform.loop.hoist_loop_invariant_subsets %k_step4 : !transform.any_op
      %block4, %threads4 = transform.structured.tile_using_forall %matmul9 tile_sizes [192, 512, 0] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
      %tile4, %k_tile3, %n_tile4, %m_tile4 = transform.structured.tile_using_for %block4 tile_sizes [6, 64, 96] interchange = [2, 1, 0] : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
      %step4, %k_step5 = transform.structured.tile_using_for %tile4 tile_sizes [0, 0, 1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
      transform.structured.vectorize %step4 vector_sizes [6, 64, 1] : !transform.any_op
      transform.loop.hoist_loop_invariant_subsets %k_step5 : !transform.any_op
      %reads = transform.structured.match ops{["vector.transfer_read"]} in %k_step5 : (!transform.any_op) -> !transform.any_op
      %read, %read2 = transform.split_handle %reads : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
      %value = transform.param.constant [0 : i64, 128 : i64] -> !transform.any_param
      transform.annotate %read2 "gemmc.prefetch" = %value : !transform.any_op, !transform.any_param
      %block5, %threads5 = transform.structured.tile_using_forall %matmul10 tile_sizes [516, 128, 0] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
      %tile5, %k_tile4, %m_tile5, %n_tile5 = transform.structured.tile_using_for %block5 tile_sizes [6, 64, 1024] interchange = [2, 0, 1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
      %step5, %k_step6 = transform.structured.tile_using_for %tile5 tile_sizes [0, 0, 1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
      transform.structured.vectorize %step5 vector_sizes [6, 64, 1] : !transform.any_op
      transform.loop.hoist_loop_invariant_subsets %k_step6 : !transform.any_op
      %contract2 = transform.structured.match ops{["vector.contract"]} in %k_step6 : (!transform.any_op) -> !transform.any_op
      %factor3 = transform.get_producer_of_operand %contract2[1] : (!transform.any_op) -> !transform.any_op
      %factor4 = transform.apply_registered_pass "gemmc-pack-operand" with options = {loops = 3 : i64} to %factor3 : (!transform.any_op) -> !transform.any_op
      transform.apply_patterns to %root {
        transform.apply_patterns.canonicalization
      } {apply_cse} : !transform.any_op
      %k_step2_for = transform.cast %k_step2 : !transform.any_op to !transform.op<"scf.for">
      %k_whole, %k_rest = transform.loop.peel %k_step2_for : (!transform.op<"scf.for">) -> (!transform.any_op, !transform.any_op)
      %n_tile6 = transform.apply_registered_pass "gemmc-branch-on-size" with options = {sizes = [1 : i64]} to %n_tile : (!transform.any_op) -> !transform.any_op
      %m_tile6 = transform.apply_registered_pass "gemmc-branch-on-size" with options = {sizes = [2 : i64]} to %m_tile : (!transform.any_op) -> !transform.any_op
      %n_tile7 = transform.apply_registered_pass "gemmc-branch-on-size" with options = {sizes = [16 : i64, 32 : i64]} to %n_tile2 : (!transform.any_op) -> !transform.any_op
      %m_tile7 = transform.apply_registered_pass "gemmc-branch-on-size" with options = {sizes = [2 : i64, 4 : i64]} to %m_tile2 : (!transform.any_op) -> !transform.any_op
      %n_tile8 = transform.apply_registered_pass "gemmc-branch-on-size" with options = {sizes = [16 : i64, 32 : i64]} to %n_tile3 : (!transform.any_op) -> !transform.any_op
      %m_tile8 = transform.apply_registered_pass "gemmc-branch-on-size" with options = {sizes = [2 : i64, 4 : i64]} to %m_tile4 : (!transform.any_op) -> !transform.any_op
      %n_tile9 = transform.apply_registered_pass "gemmc-branch-on-size" with options = {sizes = [16 : i64, 32 : i64]} to %n_tile4 : (!transform.any_op) -> !transform.any_op
      %n_tile10 = transform.apply_registered_pass "gemmc-branch-on-size" with options = {sizes = [16 : i64, 32 : i64, 48 : i64]} to %n_tile5 : (!transform.any_op) -> !transform.any_op
      transform.apply_patterns to %root {
        transform.apply_patterns.canonicalization
      } {apply_cse} : !transform.any_op
      transform.yield
    }
  }
}
