// RUN: gemmc opt %s --split-input-file --verify-diagnostics --inline --symbol-dce | filecheck %s

// CHECK-LABEL: func.func @f
// CHECK-NOT: call
// CHECK: arith.addf
// CHECK-NOT: func.func private
func.func @f(%a: tensor<5xf32>) -> tensor<5xf32> {
  %r = call @twice(%a) : (tensor<5xf32>) -> tensor<5xf32>
  return %r : tensor<5xf32>
}
func.func private @twice(%x: tensor<5xf32>) -> tensor<5xf32> {
  %r = arith.addf %x, %x : tensor<5xf32>
  return %r : tensor<5xf32>
}
func.func private @unused() {
  return
}

// -----

// A recursive call stays.
// CHECK-LABEL: func.func @f
// CHECK: call @f
func.func @f(%a: tensor<5xf32>) -> tensor<5xf32> {
  %r = call @f(%a) : (tensor<5xf32>) -> tensor<5xf32>
  return %r : tensor<5xf32>
}
