// RUN: mlir-opt "%s" -transform-interpreter -test-transform-dialect-erase-schedule -canonicalize -cse \
// RUN:   -one-shot-bufferize="bufferize-function-boundaries" -convert-linalg-to-loops | FileCheck "%s"
// RUN: gemmc run "%s" --input="3x2xi32=[1 2][3 4][5 6]" --input="2x1xi32=[1][10]" --input=3x1xi32=0 \
// RUN:   | FileCheck "%s" --check-prefix=VALUE

// CHECK:         scf.for {{.*}} step %c2
// CHECK-COUNT-3:   scf.for
// CHECK:             memref.store
// CHECK-NOT:     transform
// VALUE:         3x1xi32=[21][43][65]
func.func @product(%a: tensor<3x2xi32>, %b: tensor<2x1xi32>, %c: tensor<3x1xi32>) -> tensor<3x1xi32> {
  %r = linalg.matmul ins(%a, %b : tensor<3x2xi32>, tensor<2x1xi32>) outs(%c : tensor<3x1xi32>) -> tensor<3x1xi32>
  return %r : tensor<3x1xi32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %matmul = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
    %tile, %loop = transform.structured.tile_using_for %matmul tile_sizes [2]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.yield
  }
}
