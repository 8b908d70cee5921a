// RUN: gemmc opt %s --tile=4,-1,2 --split-input-file --verify-diagnostics

func.func @too_many(%a: memref<4x4xf32>, %x: memref<4xf32>, %y: memref<4xf32>) {
  // expected-error @+1 {{3 tile sizes given, but linalg.matvec has 2 loops (m, k); remove 1}}
  linalg.matvec ins(%a, %x : memref<4x4xf32>, memref<4xf32>) outs(%y : memref<4xf32>)
  return
}

// -----

func.func @negative(%a: memref<4x4xf32>, %c: memref<4x4xf32>) {
  // expected-error @+1 {{tile size -1 for loop n is negative}}
  linalg.matmul ins(%a, %a : memref<4x4xf32>, memref<4x4xf32>) outs(%c : memref<4x4xf32>)
  return
}
