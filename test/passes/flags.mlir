// RUN: gemmc opt %s --split=2,6 | filecheck %s --check-prefix=SPLIT
// RUN: gemmc opt %s --continuous-tile=0,4 --canonicalize | filecheck %s --check-prefix=CONTINUOUS
// RUN: gemmc opt %s --linalg-generalize-named-ops | filecheck %s --check-prefix=GENERIC
// RUN: gemmc opt %s --linalg-generalize-named-ops --linalg-specialize-generic-ops | filecheck %s --check-prefix=NAMED
// RUN: gemmc opt %s --tile=4,4 --loop-invariant-code-motion | filecheck %s --check-prefix=LICM
// RUN: gemmc opt %s --tile=4,0,4 --loop-invariant-subset-hoisting | filecheck %s --check-prefix=HOIST
// RUN: gemmc opt %s --tile=4,3 --scf-for-loop-peeling --canonicalize=top-down | filecheck %s --check-prefix=PEEL
// RUN: gemmc opt %s --one-shot-bufferize 2>&1 | filecheck %s --check-prefix=BUFFERS
// RUN: not gemmc opt %s --one-shot-bufferize=test-analysis-only 2>&1 | filecheck %s --check-prefix=ANALYSIS

// SPLIT: linalg.matmul ins({{.*}} : tensor<10x6xf32>
// SPLIT: linalg.matmul ins({{.*}} : tensor<10x3xf32>

// CONTINUOUS: scf.for %m = %c0 to %c8 step %c4
// CONTINUOUS: linalg.matmul ins({{.*}} : tensor<4x9xf32>
// CONTINUOUS: linalg.matmul ins({{.*}} : tensor<2x9xf32>

// GENERIC-COUNT-5: linalg.generic

// NAMED:      linalg.fill
// NAMED-NEXT: linalg.transpose {{.*}} permutation = [1, 0]
// NAMED-NEXT: linalg.matmul ins
// NAMED-NEXT: linalg.broadcast {{.*}} dimensions = [0]
// NAMED-NEXT: linalg.sub ins(%{{.*}}, %{{.*}} :

// LICM: scf.for %m
// LICM: tensor.extract_slice %a
// LICM: scf.for %n

// HOIST: scf.for %m
// HOIST: scf.for %k = {{.*}} -> (tensor<?x7xf32>)

// PEEL: linalg.matmul {{.*}} -> tensor<4x3xf32>
// PEEL: linalg.matmul {{.*}} -> tensor<4x1xf32>
// PEEL: scf.for %n
// PEEL: linalg.matmul {{.*}} -> tensor<2x?xf32>

// BUFFERS: warning: tensors in signatures become memrefs too
// BUFFERS: linalg.matmul ins({{.*}} : memref<10x9xf32>

// ANALYSIS: error: bufferization cannot stop after its analysis
!out = tensor<10x7xf32>
func.func @f(%a: tensor<10x9xf32>, %b: tensor<7x9xf32>, %bias: tensor<7xf32>, %zero: f32) -> !out {
  %empty = tensor.empty() : !out
  %room = tensor.empty() : tensor<9x7xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : !out) -> !out
  %turned = linalg.transpose ins(%b : tensor<7x9xf32>) outs(%room : tensor<9x7xf32>) permutation = [1, 0]
  %product = linalg.matmul ins(%a, %turned : tensor<10x9xf32>, tensor<9x7xf32>) outs(%start : !out) -> !out
  %rows = linalg.broadcast ins(%bias : tensor<7xf32>) outs(%empty : !out) dimensions = [0]
  %r = linalg.sub ins(%product, %rows : !out, !out) outs(%empty : !out) -> !out
  return %r : !out
}
