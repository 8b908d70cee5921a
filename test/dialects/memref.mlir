// RUN: %round-trip
module {
  func.func @memref(%m: memref<4x6xf32>, %d: memref<?x6xf32, strided<[?, 1], offset: ?>>, %s: memref<f32>, %b: memref<256xi8>, %u: memref<*xf32>, %i: index, %x: f32) {
    %0 = memref.alloc(%i) {alignment = 64 : i64} : memref<?x6xf32>
    %1 = memref.alloc() {note} : memref<4xf32, 1>
    %2 = memref.alloca(%i) {alignment = 64 : i64} : memref<?xvector<4xf32>>
    %3 = memref.alloca() : memref<f32>
    memref.dealloc %m : memref<4x6xf32>
    %4 = memref.load %d[%i, %i] : memref<?x6xf32, strided<[?, 1], offset: ?>>
    %5 = memref.load %s[] {alignment = 4 : i64, nontemporal = true} : memref<f32>
    memref.store %x, %m[%i, %i] : memref<4x6xf32>
    memref.store %x, %s[] {alignment = 4 : i64, nontemporal = true} : memref<f32>
    %6 = memref.dim %u, %i : memref<*xf32>
    %7 = memref.dim {note} %m, %i : memref<4x6xf32>
    %8 = memref.rank %u : memref<*xf32>
    %9 = memref.cast %m : memref<4x6xf32> to memref<?x?xf32, strided<[?, 1], offset: ?>>
    %10 = memref.cast %m : memref<4x6xf32> to memref<*xf32>
    memref.copy %m, %d : memref<4x6xf32> to memref<?x6xf32, strided<[?, 1], offset: ?>>
    %11 = memref.subview %m[1, 2] [2, 2] [1, 2] : memref<4x6xf32> to memref<2x2xf32, strided<[6, 2], offset: 8>>
    %12 = memref.subview %d[%i, 0] [1, 6] [1, 1] {note} : memref<?x6xf32, strided<[?, 1], offset: ?>> to memref<6xf32, strided<[1], offset: ?>>
    %13 = memref.subview %m[0, 0] [2, 6] [1, 1] : memref<4x6xf32> to memref<2x6xf32>
    %14 = memref.reinterpret_cast %m to offset: [%i], sizes: [2, %i], strides: [%i, 1] : memref<4x6xf32> to memref<2x?xf32, strided<[?, 1], offset: ?>>
    %15 = memref.reinterpret_cast %u to offset: [0], sizes: [24], strides: [1] {note} : memref<*xf32> to memref<24xf32>
    %16 = memref.view %b[%i][%i] : memref<256xi8> to memref<?x4xf32>
    %17, %18, %19, %20, %21, %22 = memref.extract_strided_metadata %d : memref<?x6xf32, strided<[?, 1], offset: ?>> -> memref<f32>, index, index, index, index, index
    %23, %24 = memref.extract_strided_metadata %s : memref<f32> -> memref<f32>, index
    %25 = memref.extract_aligned_pointer_as_index %m : memref<4x6xf32> -> index
    %26 = memref.collapse_shape %m [[0, 1]] : memref<4x6xf32> into memref<24xf32>
    %27 = memref.collapse_shape %d [[0, 1]] : memref<?x6xf32, strided<[?, 1], offset: ?>> into memref<?xf32, strided<[1], offset: ?>>
    %28 = memref.expand_shape %m [[0], [1, 2]] output_shape [4, 2, 3] : memref<4x6xf32> into memref<4x2x3xf32>
    %29 = memref.expand_shape %d [[0, 1], [2, 3]] output_shape [%i, 2, 2, 3] : memref<?x6xf32, strided<[?, 1], offset: ?>> into memref<?x2x2x3xf32, strided<[?, ?, 3, 1], offset: ?>>
    %30 = memref.assume_alignment %m, 64 : memref<4x6xf32>
    %31 = memref.memory_space_cast %m : memref<4x6xf32> to memref<4x6xf32, 1>
    memref.prefetch %m[%i, %i], read, locality<3>, data : memref<4x6xf32>
    memref.alloca_scope {
      %a = memref.alloca() : memref<4xf32>
    }
    %32 = memref.alloca_scope -> (f32) {
      memref.alloca_scope.return %x : f32
    }
    func.return
  }
}
