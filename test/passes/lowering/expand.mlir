// Ops that a back end meets as simpler ones. Each reads, prints and reads again.
// RUN: gemmc opt %s --split-input-file | gemmc opt --split-input-file | filecheck %s

// NumPy: np.array([[(i * 5 - 9) // 4 + -(-i // 2) + max(i, 3) + (i < 2) for i in range(7)]]) + a
// CHECK: index.floordivs
// CHECK: index.cmp ult
func.func @f(%a: tensor<1x7xi32>) -> tensor<1x7xi32> {
  %r = tensor.generate {
  ^bb0(%row: index, %i: index):
    %two = index.constant 2
    %three = index.constant 3
    %four = index.constant 4
    %nine = index.mul %three, %three
    %times4 = index.shl %i, %two
    %times5 = index.add %times4, %i
    %less = index.sub %times5, %nine
    %floor = index.floordivs %less, %four
    %ceiling = index.ceildivu %i, %two
    %most = index.maxs %i, %three
    %x = index.add %floor, %ceiling
    %y = index.add %x, %most
    %sum = index.casts %y : index to i32
    %early = index.cmp ult(%i, %two)
    %flag = arith.extui %early : i1 to i32
    %old = tensor.extract %a[%row, %i] : tensor<1x7xi32>
    %more = arith.addi %sum, %flag : i32
    %new = arith.addi %more, %old : i32
    tensor.yield %new : i32
  } : tensor<1x7xi32>
  return %r : tensor<1x7xi32>
}

// -----

// NumPy: np.where(np.tri(5, 7), a.reshape(7, 5).T, c)
// CHECK: affine.parallel
// CHECK: affine.if
// CHECK: affine.linearize_index
// CHECK: affine.delinearize_index
func.func @f(%a: memref<5x7xf32>, %c: memref<5x7xf32>) {
  affine.parallel (%i, %j) = (0, 0) to (5, 7) {
    affine.if affine_set<(i, j) : (i - j >= 0)>(%i, %j) {
      %at = affine.linearize_index disjoint [%j, %i] by (7, 5) : index
      %p:2 = affine.delinearize_index %at into (5, 7) : index, index
      %x = memref.load %a[%p#0, %p#1] : memref<5x7xf32>
      affine.store %x, %c[%i, %j] : memref<5x7xf32>
    }
  }
  return
}

// -----

// NumPy: a[1::2].sum()
// CHECK: reduce ("addf")
func.func @f(%a: memref<7xf32>) -> f32 {
  %r = affine.parallel (%i) = (1) to (7) step (2) reduce ("addf") -> f32 {
    %x = affine.load %a[%i] : memref<7xf32>
    affine.yield %x : f32
  }
  return %r : f32
}

// -----

// NumPy: a.T
// CHECK: memref.transpose
// CHECK: scf.for {{.*}} : i32
!turned = memref<7x5xf32, affine_map<(i, j) -> (i + j * 7)>>
func.func @f(%a: memref<5x7xf32>, %c: memref<7x5xf32>) {
  %t = memref.transpose %a (i, j) -> (j, i) : memref<5x7xf32> to !turned
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c7 = arith.constant 7 : i32
  scf.for %n = %c0 to %c7 step %c1 : i32 {
    %i = arith.index_cast %n : i32 to index
    affine.for %j = 0 to 5 {
      %x = memref.load %t[%i, %j] : !turned
      memref.store %x, %c[%i, %j] : memref<7x5xf32>
    }
  }
  return
}

// -----

// NumPy: np.array([a[6], -1, a[0], c[3], c[4], a[0], -1])
// CHECK: vector.gather
// CHECK: vector.extract_strided_slice
// CHECK: vector.insert_strided_slice
// CHECK: vector.scatter
func.func @f(%a: memref<7xf32>, %c: memref<7xf32>) {
  %c0 = arith.constant 0 : index
  %from = arith.constant dense<[6, 99, 0]> : vector<3xi32>
  %mask = arith.constant dense<[true, false, true]> : vector<3xi1>
  %other = arith.constant dense<-1.0> : vector<3xf32>
  %x = vector.gather %a[%c0][%from], %mask, %other : memref<7xf32>, vector<3xi32>, vector<3xi1>, vector<3xf32> into vector<3xf32>
  vector.store %x, %c[%c0] : memref<7xf32>, vector<3xf32>
  %tail = vector.extract_strided_slice %x {offsets = [1], sizes = [2], strides = [1]} : vector<3xf32> to vector<2xf32>
  %y = vector.insert_strided_slice %tail, %x {offsets = [0], strides = [1]} : vector<2xf32> into vector<3xf32>
  %to = arith.constant dense<[6, 99, 5]> : vector<3xi32>
  vector.scatter %c[%c0][%to], %mask, %y : memref<7xf32>, vector<3xi32>, vector<3xi1>, vector<3xf32>
  return
}

// -----

// NumPy: a * [1, 2, 3]
// CHECK: dlti.dl_spec
// CHECK: ml_program.global private @weights
module attributes {dlti.dl_spec = #dlti.dl_spec<#dlti.dl_entry<index, 64 : i32>>} {
  ml_program.global private @weights(dense<[1.0, 2.0, 3.0]> : tensor<3xf32>) : tensor<3xf32>
  func.func @f(%a: tensor<3xf32>) -> tensor<3xf32> {
    %w = ml_program.global_load_const @weights : tensor<3xf32>
    %r = arith.mulf %a, %w : tensor<3xf32>
    return %r : tensor<3xf32>
  }
}

// -----

// NumPy: np.clip(np.cos(a), -0.5, 0.5) * np.sin(a)
// CHECK: math.sincos
// CHECK: math.clampf
func.func @f(%a: tensor<7xf32>) -> tensor<7xf32> {
  %low = arith.constant dense<-0.5> : tensor<7xf32>
  %high = arith.constant dense<0.5> : tensor<7xf32>
  %sin, %cos = math.sincos %a : tensor<7xf32>
  %x = math.clampf %cos to [%low, %high] : tensor<7xf32>
  %r = arith.mulf %x, %sin : tensor<7xf32>
  return %r : tensor<7xf32>
}
