// RUN: not gemmc emit %s --target=c 2>&1 | filecheck %s

func.func @address(%m: memref<4xf32>) -> index {
  // CHECK: emit-invalid.mlir:5:{{[0-9]+}}: error: the C back end cannot run memref.extract_aligned
  %p = memref.extract_aligned_pointer_as_index %m : memref<4xf32> -> index
  return %p : index
}
