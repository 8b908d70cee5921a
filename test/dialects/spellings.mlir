// RUN: gemmc opt %s --split-input-file --allow-unregistered-dialect --mlir-print-debuginfo | filecheck %s
// Other ways in which upstream and its users write what gemmc prints in one way.

// CHECK-LABEL: func.func @aliases(%a: tensor<4xf32>
// CHECK: affine.apply affine_map<(d0) -> (d0 + 1)>(%i)
!row = tensor<4xf32>
#next = affine_map<(i) -> (i + 1)>
func.func @aliases(%a: !row, %i: index) {
  %j = affine.apply #next(%i)
  return
}

// -----

// CHECK-LABEL: func.func @results
// CHECK: iter_args(%a = %x) -> (f32) {
// CHECK: %pair, %pair_1 = scf.if %c -> (index, index) {
// CHECK: affine.load %m[%pair_1 - %pair]
func.func @results(%i: index, %x: f32, %c: i1, %m: memref<4xf32>) {
  %last = scf.for %j = %i to %i step %i iter_args(%a = %x) -> f32 {
    scf.yield %a : f32
  }
  %pair:2 = scf.if %c -> (index, index) {
    scf.yield %i, %i : index, index
  } else {
    scf.yield %i, %i : index, index
  }
  %e = affine.load %m[%pair#1 - %pair#0] : memref<4xf32>
  return
}

// -----

// CHECK-LABEL: func.func @short_bodies
// CHECK: (%[[IN:[0-9]+]]: f32 loc(unknown), %[[OUT:[0-9]+]]: f32 loc(unknown)) {
// CHECK-NEXT: arith.subf %[[OUT]], %[[IN]]
func.func @short_bodies(%a: tensor<4xf32>, %s: tensor<f32>) {
  %r = linalg.reduce { arith.subf } ins(%a : tensor<4xf32>) outs(%s : tensor<f32>) dimensions = [0]
  return
}

// -----

// CHECK-LABEL: func.func @locations(%a: f32 {my.note} loc("model.py":1:2))
// CHECK-NEXT: arith.negf %a : f32 loc(callsite("layer"("model.py":3:4) at "main.py":5:6))
// CHECK-NEXT: arith.negf %a : f32 loc(fused<"why">["model.py":7:8, "model.py":9:0])
// CHECK-NEXT: arith.negf %a : f32 loc("{{.*}}spellings.mlir":52:3)
// CHECK-NEXT: affine.for %i = 0 to 4 {
func.func @locations(%a: f32 {my.note} loc(#argument)) {
  %b = arith.negf %a : f32 loc(#call)
  %c = arith.negf %a : f32 loc(fused<"why">["model.py":7:8 to :20, "model.py":9])
  %d = arith.negf %a : f32
  affine.for %i loc("model.py":10:1) = 0 to 4 {
  }
  return
}
#argument = loc("model.py":1:2)
#layer = loc("layer"("model.py":3:4))
#call = loc(callsite(#layer at "main.py":5:6))

// -----

// CHECK-LABEL: func.func @constants
// CHECK-NEXT: dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32>
// CHECK-NEXT: dense<1.000000e+00> : tensor<3xf32>
// CHECK-NEXT: dense<[true, false, true, false]> : vector<4xi1>
// CHECK-NEXT: dense<true> : vector<20xi1>
// CHECK-NEXT: dense<[1, -2]> : tensor<2xi16>
// CHECK-NEXT: dense<[false, true]> : tensor<2xi1>
// CHECK-NEXT: dense_resource<__elided__> : tensor<2xf32>
// CHECK-NEXT: dense_resource<"not here"> : tensor<2xf32>
func.func @constants() {
  %0 = arith.constant dense<"0x0000803F00000040"> : tensor<2xf32>
  %1 = arith.constant dense<"0x0000803F"> : tensor<3xf32>
  %2 = arith.constant dense<"0x05"> : vector<4xi1>
  %3 = arith.constant dense<"0xFF"> : vector<20xi1>
  %4 = arith.constant dense_resource<weights> : tensor<2xi16>
  %5 = arith.constant dense_resource<"layer/mask 1"> : tensor<2xi1>
  %6 = arith.constant dense_resource<__elided__> : tensor<2xf32>
  %7 = arith.constant dense_resource<"not here"> : tensor<2xf32>
  return
}
{-#
  dialect_resources: {
    builtin: {
      weights: "0x020000000100FEFF",
      "layer/mask 1": "0x010000000001"
    }
  }
#-}

// -----

// CHECK-LABEL: func.func @"gr\C3\B6\C3\9Fe"
// CHECK-NEXT: "host.op"() {note = #host.note<1>} : () -> !host.handle
func.func @"größe"() {
  %0 = "host.op"() {note = #host.note<1>} : () -> !host.handle
  return
}

// -----

// CHECK: func.func private @spaces(memref<?xf32>, tensor<2x?x3xi8>, vector<4xf32>)
func.func private @spaces(memref<? x f32>, tensor<2 x ? x 3 x i8>, vector<4 x f32>)
// CHECK: dense<[(1.000000e+00,2.000000e+00), (3.000000e+00,-0.000000e+00)]> : tensor<2xcomplex<f32>>
%listed = arith.constant dense<[(1.0, 2.0), (3.0, -0.0)]> : tensor<2xcomplex<f32>>
// CHECK: dense<(1,-2)> : tensor<200xcomplex<i32>>
%splat = arith.constant dense<(1, -2)> : tensor<200xcomplex<i32>>
