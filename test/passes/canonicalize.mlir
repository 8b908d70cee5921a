// RUN: gemmc opt %s --canonicalize | filecheck %s

// CHECK-LABEL: func.func @one_trip
// CHECK-NEXT: return %t
func.func @one_trip(%t: tensor<4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %r = scf.for %i = %c0 to %c4 step %c4 iter_args(%u = %t) -> tensor<4xf32> {
    %n = affine.min affine_map<(i) -> (4, 4 - i)>(%i)
    %part = tensor.extract_slice %t[%i] [%n] [1] : tensor<4xf32> to tensor<?xf32>
    %next = tensor.insert_slice %part into %u[%i] [%n] [1] : tensor<?xf32> into tensor<4xf32>
    scf.yield %next : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// CHECK-LABEL: func.func @size
// CHECK-NEXT: return %n
func.func @size(%n: index) -> index {
  %c0 = arith.constant 0 : index
  %t = tensor.empty(%n) : tensor<?xf32>
  %size = tensor.dim %t, %c0 : tensor<?xf32>
  return %size : index
}

// Adding a zero would turn a negative zero positive.
// CHECK-LABEL: func.func @floats
// CHECK: arith.addf
func.func @floats(%x: f32) -> f32 {
  %zero = arith.constant 0.0 : f32
  %sum = arith.addf %x, %zero : f32
  return %sum : f32
}
