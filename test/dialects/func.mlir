// RUN: %round-trip
module {
  func.func private @declared(f32 {llvm.noundef}, tensor<*xf32>) -> (f32 {gemmc.note = 1 : i32}) attributes {llvm.emit_c_interface}
  func.func @attributes(%a: tensor<4xf32> {bufferization.writable = true}, %b: f32) -> (tensor<4xf32> {gemmc.note}, f32) attributes {no_inline, note = {a = [1, 2.000000e+00 : f64, "s", @f::@g], "b c" = array<i32: 1>, d = affine_set<(d0) : (d0 >= 0)>}} {
    func.return %a, %b : tensor<4xf32>, f32
  }
  func.func @"gr\C3\B6\C3\9Fe \22 1"(%a: i8) -> i8 {
    %r = func.call @"gr\C3\B6\C3\9Fe \22 1"(%a) {note} : (i8) -> i8
    %s = func.call @"gr\C3\B6\C3\9Fe \22 1"(%a) {no_inline} : (i8) -> i8
    func.return %r : i8
  }
  func.func public @names(%a-b: i8, %$c.d: i8, %0: i8, %a: i8, %a_1: i8, %a_2: i8, %1: i8) {
    %r = arith.addi %a-b, %a : i8
    func.return {note}
  }
  module @inner attributes {gemmc.note} {
    func.func nested @f() {
      func.call @f() : () -> ()
      func.return
    }
    module {
    }
  }
  memref.global "private" constant @table : memref<2xf32> = dense<[1.000000e+00, 2.000000e+00]> {alignment = 64 : i64}
  memref.global @state : memref<2xi32> = uninitialized
  memref.global "private" @elsewhere : memref<2xi32>
  func.func private @types(i1, i16, i64, ui8, si8, i4, bf16, complex<f32>, tuple<f32>, memref<4xf32, affine_map<(d0) -> (d0 floordiv 2, d0 mod 2)>>, memref<4xf32, strided<[-1], offset: 3>>, tensor<4xf32, "encoded">, f8E4M3FN, (f32) -> f32)
}
