// RUN: gemmc opt %s --linalg-generalize-named-ops --narrow-operands | filecheck %s

#same = affine_map<(i, j) -> (i, j)>
!half = tensor<5x7xf16>
!full = tensor<5x7xf32>

// CHECK-LABEL: func.func @narrowed
// CHECK: arith.negf
// CHECK-NEXT: linalg.yield {{.*}} : f16
// CHECK: ins(%{{.*}}, %w : tensor<5x7xf16>, tensor<7x3xf16>)
// CHECK-COUNT-2: arith.extf
func.func @narrowed(%x: !half, %w: tensor<7x3xf16>, %c: tensor<5x3xf32>) -> tensor<5x3xf32> {
  %e = tensor.empty() : !full
  %h = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
      ins(%x : !half) outs(%e : !full) {
  ^bb0(%v: f16, %old: f32):
    %n = arith.negf %v : f16
    %wide = arith.extf %n : f16 to f32
    linalg.yield %wide : f32
  } -> !full
  %r = linalg.matmul ins(%h, %w : !full, tensor<7x3xf16>) outs(%c : tensor<5x3xf32>) -> tensor<5x3xf32>
  return %r : tensor<5x3xf32>
}

// The caller gets the wide tensor, so it stays.
// CHECK-LABEL: func.func @returned
// CHECK: ins(%{{.*}}, %w : tensor<5x7xf32>, tensor<7x3xf16>)
func.func @returned(%x: !half, %w: tensor<7x3xf16>, %c: tensor<5x3xf32>) -> (tensor<5x3xf32>, !full) {
  %e = tensor.empty() : !full
  %h = linalg.copy ins(%x : !half) outs(%e : !full) -> !full
  %r = linalg.matmul ins(%h, %w : !full, tensor<7x3xf16>) outs(%c : tensor<5x3xf32>) -> tensor<5x3xf32>
  return %r, %h : tensor<5x3xf32>, !full
}
