// RUN: %round-trip
module {
  func.func @scf(%i: index, %n: index, %k: i32, %c: i1, %x: f32, %t: tensor<8xf32>) {
    scf.for %j = %i to %n step %n {
    } {note}
    %0 = scf.for %j_1 = %k to %k step %k iter_args(%a = %x) -> (f32) : i32 {
      scf.yield %a : f32
    }
    %1, %2 = scf.for %j_2 = %i to %n step %n iter_args(%a_1 = %x, %b = %t) -> (f32, tensor<8xf32>) {
      scf.yield {note} %a_1, %b : f32, tensor<8xf32>
    }
    scf.if %c {
    }
    scf.if %c {
      cf.assert %c, "must \22hold\22\0A"
    } else {
      cf.assert %c, "gr\C3\B6\C3\9Fe" {note}
    } {note}
    %3 = scf.if %c -> (f32) {
      scf.yield %x : f32
    } else {
      scf.yield %x : f32
    }
    %4, %5 = scf.while (%a_2 = %i) : (index) -> (index, f32) {
      scf.condition(%c) %a_2, %x : index, f32
    } do {
    ^bb0(%b_1: index, %y: f32):
      scf.yield %b_1 : index
    } attributes {note}
    scf.while () : () -> () {
      scf.condition(%c)
    } do {
      scf.yield
    }
    scf.parallel (%j_3, %l) = (%i, %i) to (%n, %n) step (%n, %n) {
      %s = arith.addi %j_3, %l : index
    } {note}
    %6, %7 = scf.parallel (%j_4) = (%i) to (%n) step (%n) init (%x, %k) -> (f32, i32) {
      scf.reduce(%x, %k : f32, i32) {
      ^bb0(%a_3: f32, %b_2: f32):
        %s_1 = arith.addf %a_3, %b_2 : f32
        scf.reduce.return %s_1 : f32
      }, {
      ^bb0(%a_4: i32, %b_3: i32):
        scf.reduce.return %a_4 : i32
      }
    }
    %8 = scf.index_switch %i -> f32
    case 2 {
      scf.yield %x : f32
    }
    case 5 {
      scf.yield %x : f32
    }
    default {
      scf.yield %x : f32
    }
    scf.index_switch %i {note}
    case 0 {
      scf.yield
    }
    default {
      scf.yield
    }
    %9 = scf.execute_region -> f32 {
      scf.yield %x : f32
    }
    scf.execute_region no_inline {
      scf.yield
    } {note}
    scf.forall (%j_5, %l_1) in (4, %n) {
    }
    scf.forall (%j_6) in (4) {
    } {note}
    %10 = scf.forall (%j_7) = (0) to (8) step (4) shared_outs(%o = %t) -> (tensor<8xf32>) {
      %s_2 = tensor.extract_slice %o[%j_7] [4] [1] : tensor<8xf32> to tensor<4xf32>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %s_2 into %o[%j_7] [4] [1] : tensor<4xf32> into tensor<8xf32>
      }
    }
    func.return
  }
}
