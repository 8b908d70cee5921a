// RUN: gemmc opt %s --bufferize --split-input-file --verify-diagnostics

func.func @affine(%t: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{cannot bufferize affine.for on tensors; run --lower-affine first}}
  %r = affine.for %i = 0 to 4 iter_args(%u = %t) -> tensor<4xf32> {
    affine.yield %u : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// -----

func.func @unranked(%t: tensor<*xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{on an unranked tensor; cast it to a ranked one}}
  return %t : tensor<*xf32>
}
