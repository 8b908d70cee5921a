// Below these comments is what `gemmc opt --print-gpu-schedule` wrote in 0.1.0. It must keep working unchanged.
// RUN: gemmc run %s --backend=cuda-sim --function=deep --input=5x16384xf16=1 --input=16384x72xf16=2 --input=5x72xf32=1 | filecheck %s
// CHECK: 5x72xf32={{(\[(32769 ){71}32769\]){5}$}}
// RUN: gemmc run %s --backend=cuda-sim --function=double "--input=2x3xf64=[1 2 3][4 5 6]" --input=3x2xf64=2 --input=2x2xf64=1 | filecheck %s --check-prefix=DOUBLE
// DOUBLE: 2x2xf64=[13 13][31 31]
module {
  func.func @deep(%a: tensor<5x16384xf16>, %b: tensor<16384x72xf16>, %c: tensor<5x72xf32>) -> tensor<5x72xf32> {
    %r = linalg.matmul ins(%a, %b : tensor<5x16384xf16>, tensor<16384x72xf16>) outs(%c : tensor<5x72xf32>) -> tensor<5x72xf32>
    func.return %r : tensor<5x72xf32>
  }
  func.func @dynamic(%a: tensor<?x?xf16>, %b: tensor<?x?xf16>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
    %r = linalg.matmul ins(%a, %b : tensor<?x?xf16>, tensor<?x?xf16>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
    func.return %r : tensor<?x?xf32>
  }
  func.func @single(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
    %r = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
    func.return %r : tensor<?x?xf32>
  }
  func.func @double(%a: tensor<?x?xf64>, %b: tensor<?x?xf64>, %c: tensor<?x?xf64>) -> tensor<?x?xf64> {
    %r = linalg.matmul ins(%a, %b : tensor<?x?xf64>, tensor<?x?xf64>) outs(%c : tensor<?x?xf64>) -> tensor<?x?xf64>
    func.return %r : tensor<?x?xf64>
  }
  module attributes {transform.with_named_sequence} {
    transform.named_sequence @__transform_main(%root: !transform.any_op {transform.consumed}) {
      %ops = transform.structured.match interface{LinalgOp} in %root : (!transform.any_op) -> !transform.any_op
      %matmul, %matmul2, %matmul3, %matmul4 = transform.split_handle %ops : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
      %matmul5, %fill, %parts, %merge = transform.structured.split_reduction %matmul {split_factor = 32 : i64, insert_split_dimension = 0 : i64} : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
      %matmul6 = transform.apply_registered_pass "gemmc-version" with options = {when = "m*n <= 2097152", sizes = [128 : i64, 8192 : i64, 0 : i64]} to %matmul2 : (!transform.any_op) -> !transform.any_op
      %placed = transform.apply_registered_pass "gemmc-place-on-gpu" to %root : (!transform.any_op) -> !transform.any_op
      %ops2 = transform.structured.match interface{LinalgOp} in %placed : (!transform.any_op) -> !transform.any_op
      %fill2, %generic, %copy, %generic2, %copy2, %matmul7, %copy3, %matmul8, %copy4, %matmul9, %copy5, %matmul10 = transform.split_handle %ops2 : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
      %generic3 = transform.apply_registered_pass "gemmc-launch" with options = {kind = "wgmma", tile = [64 : i64, 64 : i64], stages = 8 : i64, cluster = [1 : i64, 1 : i64], band = 8 : i64, teams = 1 : i64} to %generic : (!transform.any_op) -> !transform.any_op
      %generic4 = transform.apply_registered_pass "gemmc-launch" with options = {kind = "threads"} to %generic2 : (!transform.any_op) -> !transform.any_op
      %matmul11 = transform.apply_registered_pass "gemmc-launch" with options = {kind = "wgmma", tile = [64 : i64, 128 : i64], stages = 8 : i64, cluster = [1 : i64, 1 : i64], band = 8 : i64, teams = 1 : i64} to %matmul7 : (!transform.any_op) -> !transform.any_op
      %matmul12 = transform.apply_registered_pass "gemmc-launch" with options = {kind = "wgmma", tile = [128 : i64, 256 : i64], stages = 4 : i64, cluster = [2 : i64, 1 : i64], band = 8 : i64, teams = 1 : i64} to %matmul8 : (!transform.any_op) -> !transform.any_op
      %matmul13 = transform.apply_registered_pass "gemmc-launch" with options = {kind = "fma", tile = [128 : i64, 128 : i64], band = 8 : i64} to %matmul9 : (!transform.any_op) -> !transform.any_op
      %matmul14 = transform.apply_registered_pass "gemmc-launch" with options = {kind = "fma", tile = [128 : i64, 64 : i64], band = 8 : i64} to %matmul10 : (!transform.any_op) -> !transform.any_op
      transform.yield
    }
  }
}
