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

// CHECK-LABEL: func.func @first_values
// CHECK: %[[X:.*]] = scf.if %first -> (vector<4xf32>)
// CHECK-NEXT: scf.yield %v
// CHECK: vector.transfer_read %t[
// CHECK: %[[Y:.*]] = arith.addf %[[X]], %v
// CHECK-NEXT: vector.transfer_write %[[Y]], %t[
func.func @first_values(%t: tensor<?xf32>, %v: vector<4xf32>, %i: index, %first: i1) -> tensor<?xf32> {
  %any = ub.poison : f32
  %started = scf.if %first -> tensor<?xf32> {
    %filled = vector.transfer_write %v, %t[%i] : vector<4xf32>, tensor<?xf32>
    scf.yield %filled : tensor<?xf32>
  } else {
    scf.yield %t : tensor<?xf32>
  }
  %x = vector.transfer_read %started[%i], %any : tensor<?xf32>, vector<4xf32>
  %y = arith.addf %x, %v : vector<4xf32>
  %r = vector.transfer_write %y, %started[%i] : vector<4xf32>, tensor<?xf32>
  return %r : tensor<?xf32>
}

// The last write is elsewhere, so the first stays.
// CHECK-LABEL: func.func @first_values_remain
// CHECK: scf.if %first -> (tensor<?xf32>)
func.func @first_values_remain(%t: tensor<?xf32>, %v: vector<4xf32>, %i: index, %j: index, %first: i1) -> tensor<?xf32> {
  %any = ub.poison : f32
  %started = scf.if %first -> tensor<?xf32> {
    %filled = vector.transfer_write %v, %t[%i] : vector<4xf32>, tensor<?xf32>
    scf.yield %filled : tensor<?xf32>
  } else {
    scf.yield %t : tensor<?xf32>
  }
  %x = vector.transfer_read %started[%i], %any : tensor<?xf32>, vector<4xf32>
  %r = vector.transfer_write %x, %started[%j] : vector<4xf32>, tensor<?xf32>
  return %r : tensor<?xf32>
}

// A step or a divisor that folds to 0 stays an error of the run, and the IR stays valid.
// CHECK-LABEL: func.func @zero_step
// CHECK: affine.apply affine_map<(d0)[s0] -> (d0 floordiv s0)>
// CHECK: cf.assert %[[FALSE:.*]], "scf.for needs a positive step"
// CHECK: scf.for {{.*}} step %c1
// CHECK: cf.assert %[[FALSE]], "scf.parallel needs a positive step"
func.func @zero_step(%n: index) {
  %c1 = arith.constant 1 : index
  %zero = arith.subi %c1, %c1 : index
  %end = affine.apply affine_map<(d0)[s0] -> (d0 floordiv s0)>(%n)[%zero]
  scf.for %i = %zero to %end step %zero {
    vector.print %i : index
  }
  scf.parallel (%i) = (%zero) to (%n) step (%zero) {
    vector.print %i : index
  }
  return
}
