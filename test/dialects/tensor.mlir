// RUN: %round-trip
module {
  func.func @tensor(%t: tensor<4x6xf32>, %d: tensor<?x6xf32>, %s: tensor<f32>, %i: index, %x: f32, %u: tensor<*xf32>, %h: tensor<2xindex>, %m: memref<4x6xf32>, %w: tensor<6xf32>) {
    %0 = tensor.empty(%i) : tensor<?x0xf32>
    %1 = tensor.empty() {note} : tensor<f32>
    %2 = tensor.dim %d, %i : tensor<?x6xf32>
    %3 = tensor.dim {note} %u, %i : tensor<*xf32>
    %4 = tensor.cast %t : tensor<4x6xf32> to tensor<?x6xf32>
    %5 = tensor.cast %u {note} : tensor<*xf32> to tensor<?xf32>
    %6 = tensor.extract %t[%i, %i] : tensor<4x6xf32>
    %7 = tensor.extract %s[] {note} : tensor<f32>
    %8 = tensor.insert %x into %d[%i, %i] {note} : tensor<?x6xf32>
    %9 = tensor.extract_slice %t[%i, 0] [1, 3] [1, 2] {note} : tensor<4x6xf32> to tensor<3xf32>
    %10 = tensor.extract_slice %s[] [] [] : tensor<f32> to tensor<f32>
    %11 = tensor.insert_slice %d into %t[0, 0] [%i, 6] [%i, 1] : tensor<?x6xf32> into tensor<4x6xf32>
    %12 = tensor.insert_slice %w into %t[3, 0] [1, 6] [1, 1] : tensor<6xf32> into tensor<4x6xf32>
    %13 = tensor.concat dim(0) %t, %d : (tensor<4x6xf32>, tensor<?x6xf32>) -> tensor<?x6xf32>
    %14 = tensor.concat dim(1) %t, %t {note} : (tensor<4x6xf32>, tensor<4x6xf32>) -> tensor<4x12xf32>
    %15 = tensor.splat %x : tensor<2x3xf32>
    %16 = tensor.splat %x[%i] : tensor<?x3xf32>
    %17 = tensor.from_elements %x, %x, %x, %x : tensor<2x2xf32>
    %18 = tensor.from_elements %i : tensor<index>
    %19 = tensor.from_elements : tensor<0xf32>
    %20 = tensor.reshape %t(%h) : (tensor<4x6xf32>, tensor<2xindex>) -> tensor<?x?xf32>
    %21 = tensor.collapse_shape %d [[0, 1]] : tensor<?x6xf32> into tensor<?xf32>
    %22 = tensor.expand_shape %d [[0, 1], [2, 3]] output_shape [%i, 2, 2, 3] : tensor<?x6xf32> into tensor<?x2x2x3xf32>
    %23 = tensor.expand_shape %s [] output_shape [1, 1] {note} : tensor<f32> into tensor<1x1xf32>
    %24 = tensor.pad %t low[1, 0] high[0, 2] {
    ^bb0(%a: index, %b: index):
      tensor.yield %x : f32
    } : tensor<4x6xf32> to tensor<5x8xf32>
    %25 = tensor.pad %d nofold low[0, %i] high[%i, 0] {
    ^bb0(%a_1: index, %b_1: index):
      tensor.yield %x : f32
    } {note} : tensor<?x6xf32> to tensor<8x?xf32>
    %26 = tensor.generate %i {
    ^bb0(%a_2: index, %b_2: index):
      tensor.yield %x : f32
    } : tensor<?x2xf32>
    %27 = bufferization.alloc_tensor(%i) : tensor<?x2xf32>
    %28 = bufferization.alloc_tensor() copy(%d) {memory_space = 1 : i64} : tensor<?x6xf32>
    %29 = bufferization.to_tensor %m restrict writable : memref<4x6xf32> to tensor<4x6xf32>
    %30 = bufferization.to_tensor %m {note} : memref<4x6xf32> to tensor<4x6xf32>
    %31 = bufferization.to_buffer %t read_only : tensor<4x6xf32> to memref<4x6xf32, strided<[?, ?], offset: ?>>
    %32 = bufferization.to_buffer %u : tensor<*xf32> to memref<*xf32>
    %33 = bufferization.materialize_in_destination %d in %t : (tensor<?x6xf32>, tensor<4x6xf32>) -> tensor<4x6xf32>
    bufferization.materialize_in_destination %t in restrict writable %m : (tensor<4x6xf32>, memref<4x6xf32>) -> ()
    %34 = bufferization.clone %m : memref<4x6xf32> to memref<4x6xf32>
    func.return
  }
}
