// RUN: gemmc opt %s --split-input-file --verify-diagnostics
// What upstream refuses too.

func.func @f(%x: f32) {
  // expected-error @below {{%nowhere is not defined at this point}}
  %r = arith.addf %x, %nowhere : f32
  return
}

// -----

func.func @f(%k: i32, %x: f32) {
  // expected-error @below {{%k has type i32, but is used as f32}}
  %r = arith.addf %x, %k : f32
  return
}

// -----

func.func @f(%k: i32) {
  // expected-error @below {{arith.addf is invalid: i32 is not allowed here}}
  %r = arith.addf %k, %k : i32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{unknown op 'arith.addd'}}
  %r = arith.addd %x, %x : f32
  return
}

// -----

func.func @f(%n: ui8) {
  // expected-error @below {{arith.addi takes signless integers}}
  %r = arith.addi %n, %n : ui8
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{arith.extf cannot convert f32 to f16}}
  %r = arith.extf %x : f32 to f16
  return
}

// -----

func.func @f(%p: vector<4xi1>) {
  // expected-error @below {{arith.sitofp cannot convert vector<4xi1> to vector<2xf32>}}
  %r = arith.sitofp %p : vector<4xi1> to vector<2xf32>
  return
}

// -----

func.func @f(%k: i32) {
  // expected-error @below {{arith.cmpi has no predicate 'olt'}}
  %r = arith.cmpi olt, %k, %k : i32
  return
}

// -----

func.func @f(%w: vector<2x4xf32>, %p: vector<4xi1>) {
  // expected-error @below {{arith.select cannot choose vector<2x4xf32> by vector<4xi1>}}
  %r = arith.select %p, %w, %w : vector<4xi1>, vector<2x4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{arith.constant is invalid: integer value 300 is out of range for type i8 which supports values in the range [-128, 256)}}
  %r = arith.constant 300 : i8
  return
}

// -----

func.func @f() {
  // expected-error @below {{this list has the shape 3, which does not fit tensor<2xi8>}}
  %r = arith.constant dense<[1, 2, 3]> : tensor<2xi8>
  return
}

// -----

func.func @f() {
  // expected-error @below {{this constant has 3 bytes, but tensor<2xi8> takes 2}}
  %r = arith.constant dense<"0x010203"> : tensor<2xi8>
  return
}

// -----

func.func @f(%k: i32) {
  // expected-error @below {{arith.cmpi is invalid: expected 2 operands, but got 1}}
  %r = "arith.cmpi"(%k) <{predicate = 0}> : (i32) -> i1
  return
}

// -----

func.func @f(%c: i1, %x: f32) {
  // expected-error @below {{arith.select has no property 'colour'}}
  %r = "arith.select"(%c, %x, %x) <{colour = 1}> : (i1, f32, f32) -> f32
  return
}

// -----

func.func @f(%k: i32) {
  // expected-error @below {{math.exp is invalid: i32 is not allowed here}}
  %r = math.exp %k : i32
  return
}

// -----

func.func @f() {
  // expected-error @below {{vector<0xf32> cannot be used: a vector's sizes must be positive numbers}}
  %r = ub.poison : vector<0xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{tensor<2xtensor<2xf32>> cannot be used: it cannot hold tensor<2xf32>}}
  %r = ub.poison : tensor<2xtensor<2xf32>>
  return
}

// -----

func.func @f() {
  // expected-error @below {{memref<2x2xf32, strided<[1]>> cannot be used: it needs one stride for each dimension}}
  %r = ub.poison : memref<2x2xf32, strided<[1]>>
  return
}

// -----

func.func @f(%k: i32) {
  // expected-error @below {{%k has type i32, but is used as i1}}
  cf.assert %k, "wrong"
  return
}

// -----

func.func @f(%i: index) {
  // expected-error @below {{'*' of two dimensions is not affine}}
  %r = affine.apply affine_map<(a, b) -> (a * b)>(%i, %i)
  return
}

// -----

func.func @f(%i: index) {
  // expected-error @below {{affine.apply needs an affine map with 2 dimension(s), not affine_map<(d0)[s0] -> ((d0 + s0))>}}
  %r = affine.apply affine_map<(a)[s] -> (a + s)>(%i, %i)
  return
}

// -----

func.func @f(%i: index) {
  // expected-error @below {{affine.min is invalid: affine.min expects 2 operands, but got 1. The number of map operands must match the sum of the dimensions and symbols of its map}}
  %r = affine.min affine_map<(a)[s] -> (a, s)>(%i)
  return
}

// -----

func.func @f(%i: index, %m: memref<4x6xf32>) {
  // expected-error @below {{affine.load needs 2 indices for memref<4x6xf32>}}
  %r = affine.load %m[%i] : memref<4x6xf32>
  return
}

// -----

func.func @f(%i: index, %m: memref<4x6xf32>) {
  // expected-error @below {{affine.load has a dimension that is no affine function of affine.for variables}}
  scf.for %j = %i to %i step %i { %r = affine.load %m[%j, 0] : memref<4x6xf32> }
  return
}

// -----

func.func @f() {
  // expected-error @below {{affine.for has a symbol that may vary within a loop}}
  affine.for %j = 0 to 4 { affine.for %l = 0 to %j {} }
  return
}

// -----

func.func @f(%k: i32, %x: f32) {
  // expected-error @below {{affine.yield has operands (i32), but needs (f32)}}
  %r = affine.for %j = 0 to 4 iter_args(%a = %x) -> f32 { affine.yield %k : i32 }
  return
}

// -----

func.func @f(%i: index, %x: f32) {
  // expected-error @below {{scf.for is invalid: scf.yield expected 1 args, but got 0. The scf.for must yield its loop-carried variables}}
  %r = scf.for %j = %i to %i step %i iter_args(%a = %x) -> f32 { }
  return
}

// -----

func.func @f(%c: i1, %x: f32) {
  // expected-error @below {{scf.if needs a body in each branch to give its results}}
  %r = scf.if %c -> f32 { scf.yield %x : f32 }
  return
}

// -----

func.func @f(%c: i1) {
  // expected-error @below {{func.return can only end the body of a func op}}
  scf.if %c { func.return }
  return
}

// -----

func.func @f(%k: i32, %c: i1, %x: f32) {
  // expected-error @below {{scf.condition has operands (i1, i32), but needs (i1, f32)}}
  %r = scf.while (%a = %x) : (f32) -> f32 { scf.condition(%c) %k : i32 } do { ^bb0(%e: f32): scf.yield %e : f32 }
  return
}

// -----

func.func @f(%k: i32) {
  // expected-error @below {{scf.yield has operands (i32), but needs (f32)}}
  %r = scf.execute_region -> f32 { scf.yield %k : i32 }
  return
}

// -----

func.func @f(%i: index) {
  // expected-error @below {{scf.index_switch is invalid: has duplicate case value}}
  scf.index_switch %i case 1 { } case 1 { } default { }
  return
}

// -----

func.func @f(%i: index, %x: f32) {
  // expected-error @below {{scf.parallel is invalid: expected 1 reductions but 0 provided}}
  %r = scf.parallel (%j) = (%i) to (%i) step (%i) init (%x) -> f32 { }
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{func.call names @missing, which is not a func.func of this module}}
  %r = func.call @missing(%x) : (f32) -> f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{func.call has operands (f32, f32), but needs (f32)}}
  func.call @f(%x, %x) : (f32, f32) -> ()
  return
}

// -----

func.func @f() {
  // expected-error @below {{tensor.empty needs 1 size(s) for tensor<?xf32>, not 0}}
  %r = tensor.empty() : tensor<?xf32>
  return
}

// -----

func.func @f(%i: index, %t: tensor<4x6xf32>) {
  // expected-error @below {{tensor.extract needs 2 indices for tensor<4x6xf32>, not 1}}
  %r = tensor.extract %t[%i] : tensor<4x6xf32>
  return
}

// -----

func.func @f(%u: tensor<6xf32>) {
  // expected-error @below {{tensor.extract_slice reaches index 6 of dimension 0, whose size is 6}}
  %r = tensor.extract_slice %u[4] [3] [1] : tensor<6xf32> to tensor<3xf32>
  return
}

// -----

func.func @f(%u: tensor<6xf32>) {
  // expected-error @below {{tensor.extract_slice has a slice of type tensor<2xf32>, but its sizes and offsets give tensor<3xf32>}}
  %r = tensor.extract_slice %u[0] [3] [1] : tensor<6xf32> to tensor<2xf32>
  return
}

// -----

func.func @f(%t: tensor<4x6xf32>) {
  // expected-error @below {{tensor.cast is invalid: source and destination constant dimensions should match}}
  %r = tensor.cast %t : tensor<4x6xf32> to tensor<5x?xf32>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{tensor.from_elements needs 2 element(s) for tensor<2xf32>, not 1}}
  %r = tensor.from_elements %x : tensor<2xf32>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{tensor.splat is invalid: number of dynamic sizes must equal number of unknown dimensions in result tensor}}
  %r = tensor.splat %x : tensor<?xf32>
  return
}

// -----

// expected-error @below {{expected 1 region, but got 2}}
"builtin.module"() ({}, {^bb0:}) : () -> ()

// -----

// expected-error @below {{builtin.module has several blocks}}
module {
  func.func private @f()
^bb1:
}

// -----

func.func @f(%t: tensor<4x6xf32>) {
  // expected-error @below {{tensor.concat has no dimension -1}}
  %r = tensor.concat dim(-1) %t : (tensor<4x6xf32>) -> tensor<4x6xf32>
  return
}

// -----

func.func @f(%t: tensor<4x6xf32>) {
  // expected-error @below {{tensor.concat is invalid: result type tensor<7x6xf32> does not match inferred shape (8, 6) static sizes}}
  %r = tensor.concat dim(0) %t, %t : (tensor<4x6xf32>, tensor<4x6xf32>) -> tensor<7x6xf32>
  return
}

// -----

func.func @f(%u: tensor<6xf32>) {
  // expected-error @below {{tensor.expand_shape cannot give tensor<2x4xf32>}}
  %r = tensor.expand_shape %u [[0, 1]] output_shape [2, 4] : tensor<6xf32> into tensor<2x4xf32>
  return
}

// -----

func.func @f(%x: f32, %u: tensor<6xf32>) {
  // expected-error @below {{tensor.pad gives tensor<8xf32>, not tensor<7xf32>}}
  %r = tensor.pad %u low[1] high[1] { ^bb0(%j: index): tensor.yield %x : f32 } : tensor<6xf32> to tensor<7xf32>
  return
}

// -----

func.func @f(%t: tensor<4x6xf32>) {
  // expected-error @below {{bufferization.to_buffer cannot turn tensor<4x6xf32> into memref<6x4xf32>}}
  %r = bufferization.to_buffer %t : tensor<4x6xf32> to memref<6x4xf32>
  return
}

// -----

func.func @f(%t: tensor<4x6xf32>, %m: memref<4x6xf32>) {
  // expected-error @below {{bufferization.materialize_in_destination needs 'writable' for a memref, and takes neither it nor 'restrict' for a tensor}}
  bufferization.materialize_in_destination %t in %m : (tensor<4x6xf32>, memref<4x6xf32>) -> ()
  return
}

// -----

func.func @f(%i: index, %m: memref<4x6xf32>) {
  // expected-error @below {{memref.load needs 2 indices for memref<4x6xf32>, not 1}}
  %r = memref.load %m[%i] : memref<4x6xf32>
  return
}

// -----

func.func @f(%i: index, %x: f32, %m: memref<4x6xf32>) {
  // expected-error @below {{memref.store needs 2 indices for memref<4x6xf32>, not 3}}
  memref.store %x, %m[%i, %i, %i] : memref<4x6xf32>
  return
}

// -----

func.func @f(%i: index, %m: memref<4x6xf32>) {
  // expected-error @below {{memref.load needs a power of two as its alignment, not 3}}
  %r = memref.load %m[%i, %i] {alignment = 3} : memref<4x6xf32>
  return
}

// -----

func.func @f(%m: memref<4x6xf32>) {
  // expected-error @below {{memref.subview has a slice of type memref<2x6xf32>, but its sizes and offsets give memref<2x6xf32, strided<[6, 1], offset: 6>>}}
  %r = memref.subview %m[1, 0] [2, 6] [1, 1] : memref<4x6xf32> to memref<2x6xf32>
  return
}

// -----

func.func @f(%g: memref<4x6xf32, strided<[12, 2]>>) {
  // expected-error @below {{memref.cast cannot turn memref<4x6xf32, strided<[12, 2]>> into memref<4x6xf32>}}
  %r = memref.cast %g : memref<4x6xf32, strided<[12, 2]>> to memref<4x6xf32>
  return
}

// -----

func.func @f(%m: memref<4x6xf32>) {
  // expected-error @below {{memref.reinterpret_cast gives memref<4xf32, strided<[1], offset: 2>>, not memref<4xf32>}}
  %r = memref.reinterpret_cast %m to offset: [2], sizes: [4], strides: [1] : memref<4x6xf32> to memref<4xf32>
  return
}

// -----

func.func @f(%i: index, %b: memref<64xi8>) {
  // expected-error @below {{memref.view is invalid: number of size operands must match number of dynamic dims in result type}}
  %r = memref.view %b[%i][] : memref<64xi8> to memref<?xf32>
  return
}

// -----

func.func @f(%m: memref<4x6xf32>) {
  // expected-error @below {{memref.extract_strided_metadata has results (memref<f32>, index), but needs (memref<f32>, index, index, index, index, index)}}
  %r:2 = memref.extract_strided_metadata %m : memref<4x6xf32> -> memref<f32>, index
  return
}

// -----

func.func @f(%g: memref<4x6xf32, strided<[12, 2]>>) {
  // expected-error @below {{memref.collapse_shape cannot view memref<4x6xf32, strided<[12, 2]>> as memref<24xf32>: their strides and offsets give other addresses}}
  %r = memref.collapse_shape %g [[0, 1]] : memref<4x6xf32, strided<[12, 2]>> into memref<24xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{memref.get_global names @missing, which is not a global of this module}}
  %r = memref.get_global @missing : memref<4xf32>
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{vector.extract has index 4 in a dimension of size 4}}
  %r = vector.extract %v[4] : f32 from vector<4xf32>
  return
}

// -----

func.func @f(%x: f32, %w: vector<2x4xf32>) {
  // expected-error @below {{vector.insert is invalid: expected position attribute rank (1) to match dest vector rank (2)}}
  %r = vector.insert %x, %w[1] : f32 into vector<2x4xf32>
  return
}

// -----

func.func @f(%i: index, %m: memref<4x6xf32>) {
  // expected-error @below {{vector.load needs 2 indices for memref<4x6xf32>, not 1}}
  %r = vector.load %m[%i] : memref<4x6xf32>, vector<4xf32>
  return
}

// -----

func.func @f(%i: index, %g: memref<4x6xf32, strided<[12, 2]>>, %v: vector<4xf32>) {
  // expected-error @below {{vector.store needs a memref whose last stride is 1}}
  vector.store %v, %g[%i, %i] : memref<4x6xf32, strided<[12, 2]>>, vector<4xf32>
  return
}

// -----

func.func @f(%i: index, %m: memref<4x6xf32>, %w: vector<2x4xf32>, %p: vector<4xi1>) {
  // expected-error @below {{vector.maskedload has mask (vector<4xi1>), but needs (vector<2x4xi1>)}}
  %r = vector.maskedload %m[%i, %i], %p, %w : memref<4x6xf32>, vector<4xi1>, vector<2x4xf32> into vector<2x4xf32>
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{vector.broadcast cannot turn vector<4xf32> into vector<4x2xf32>}}
  %r = vector.broadcast %v : vector<4xf32> to vector<4x2xf32>
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{vector.reduction cannot combine f32 with 'xor'}}
  %r = vector.reduction <xor>, %v : vector<4xf32> into f32
  return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{vector.shuffle is invalid: mask value 8 out of range [-1, 8)}}
  %r = vector.shuffle %v, %v [8] : vector<4xf32>, vector<4xf32>
  return
}

// -----

func.func @f(%i: index, %x: f32, %t: tensor<4x6xf32>) {
  // expected-error @below {{vector.transfer_read needs 2 indices for tensor<4x6xf32>}}
  %r = vector.transfer_read %t[%i], %x : tensor<4x6xf32>, vector<4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{vector.constant_mask needs counts within vector<4xi1>, all of them zero or none}}
  %r = vector.constant_mask [5] : vector<4xi1>
  return
}

// -----

func.func @f(%t: tensor<4x6xf32>) {
  // expected-error @below {{linalg.matmul has mismatched shapes: k is 6 in operand 0 (dimension 1) but 4 in operand 1 (dimension 0)}}
  %r = linalg.matmul ins(%t, %t : tensor<4x6xf32>, tensor<4x6xf32>) outs(%t : tensor<4x6xf32>) -> tensor<4x6xf32>
  return
}

// -----

func.func @f(%t: tensor<4x6xf32>, %m: memref<4x6xf32>) {
  // expected-error @below {{linalg.copy mixes tensors and memrefs}}
  linalg.copy ins(%t : tensor<4x6xf32>) outs(%m : memref<4x6xf32>)
  return
}

// -----

func.func @f(%k: i32, %m: memref<4x6xf32>) {
  // expected-error @below {{linalg.fill has the value (i32), but needs (f32)}}
  linalg.fill ins(%k : i32) outs(%m : memref<4x6xf32>)
  return
}

// -----

func.func @f(%t: tensor<4x6xf32>, %d: tensor<?x6xf32>) {
  // expected-error @below {{linalg.map needs d0 static in all operands or in none}}
  %r = linalg.map { math.exp } ins(%t : tensor<4x6xf32>) outs(%d : tensor<?x6xf32>)
  return
}

// -----

func.func @f() {
  // expected-error @below {{linalg.index must be in the body of a structured op}}
  %r = linalg.index 0 : index
  return
}

// -----

func.func @f(%x: f32) -> i32 {
  // expected-error @below {{func.return has operands (f32), but needs (i32)}}
  return %x : f32
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{the body of func.func must end with its terminator}}
  %r = arith.negf %x : f32
}

// -----

// expected-error @below {{func.func without a body must be private}}
func.func @public()

// -----

// expected-error @below {{func.func takes only attributes with a dialect's prefix here, as in 'my.bare'}}
func.func private @f(f32 {bare})

// -----

func.func private @f()
// expected-error @below {{@f is defined twice}}
func.func private @f()

// -----

func.func private @outer()
module {
  func.func @f() {
    // expected-error @below {{func.call names @outer, which is not a func.func of this module}}
    call @outer() : () -> ()
    return
  }
}

// -----

func.func @f(%x: f32) {
  func.func @g() -> f32 {
    // expected-error @below {{operand 0 of func.return is not defined at this point}}
    return %x : f32
  }
  return
}
