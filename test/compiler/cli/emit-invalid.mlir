// RUN: not gemmc emit %s --target=c 2>&1 | filecheck %s

func.func @nothing() -> memref<4xf32> {
  // CHECK: emit-invalid.mlir:5:{{[0-9]+}}: error: ub.poison of a memref is not supported
  %p = ub.poison : memref<4xf32>
  return %p : memref<4xf32>
}
