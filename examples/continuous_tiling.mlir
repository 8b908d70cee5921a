// Continuous tiling: 25 rows with a target of 9 become a loop of two 9-row tiles, then tiles of 4, 2 and 1 rows.
// No tile is ragged, so each has a static type. `--continuous-tile=0,9` does the same without a schedule.
//
// RUN: gemmc opt %s --transform-interpreter --canonicalize | filecheck %s
// RUN: gemmc opt %s --continuous-tile=0,9 --canonicalize | filecheck %s
// RUN: gemmc run %s --input=25x34xf32=1 --input=34x25xf32=2 --input=25x25xf32=3 | filecheck %s --check-prefix=VALUE

// CHECK:     scf.for %m = %c0 to %c18 step %c9
// CHECK:       linalg.matmul ins({{.*}} : tensor<9x34xf32>
// CHECK:       scf.yield
// CHECK:     linalg.matmul ins({{.*}} : tensor<4x34xf32>
// CHECK:     linalg.matmul ins({{.*}} : tensor<2x34xf32>
// CHECK:     linalg.matmul ins({{.*}} : tensor<1x34xf32>
// VALUE:     25x25xf32={{(\[71( 71)+\])+$}}
func.func @product(%a: tensor<25x34xf32>, %b: tensor<34x25xf32>, %c: tensor<25x25xf32>) -> tensor<25x25xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<25x34xf32>, tensor<34x25xf32>)
                     outs(%c : tensor<25x25xf32>) -> tensor<25x25xf32>
  return %r : tensor<25x25xf32>
}

!op = !transform.any_op
!size = !transform.param<i64>
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %matmul = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    // Sizes 9, 4, 2, 1 for chunks of 18, 4, 2, 1 rows.
    %sizes, %chunks = transform.structured.continuous_tile_sizes %matmul {dimension = 0, target_size = 9}
        : (!op) -> !size
    %parts = transform.structured.split %matmul after %chunks {dimension = 0, multiway} : !op, !size
    transform.foreach %parts, %sizes : !op, !size {
    ^bb0(%part: !op, %size: !size):
      %tile, %loop = transform.structured.tile_using_for %part tile_sizes [%size] : (!op, !size) -> (!op, !op)
    }
    transform.yield
  }
}
