// RUN: %round-trip
module {
  func.func @affine(%m: memref<8x?xf32>, %i: index, %n: index, %x: f32, %v: vector<4xf32>) {
    %0 = affine.apply affine_map<(d0)[s0] -> (d0 * s0 + d0 floordiv 3 - (s0 mod 2))>(%i)[%n]
    %1 = affine.min affine_map<(d0)[s0] -> (-d0 + s0, 4)>(%i)[%n]
    %2 = affine.max affine_map<()[s0, s1] -> (s0 ceildiv s1, 0)>()[%i, %n]
    %3 = affine.apply affine_map<() -> (3)>() {note}
    %4 = affine.load %m[%i + 1, symbol(%n)] : memref<8x?xf32>
    %5 = affine.load %m[0, 0] {note} : memref<8x?xf32>
    %6 = affine.load %m[%i, %i * 2 - 1] : memref<8x?xf32>
    %7 = affine.load %m[%i floordiv symbol(%n), %i] : memref<8x?xf32>
    affine.store %x, %m[%i floordiv 2, %n mod 4] : memref<8x?xf32>
    %8 = affine.vector_load %m[%i, %n] : memref<8x?xf32>, vector<4xf32>
    affine.vector_store %v, %m[%i, 0] : memref<8x?xf32>, vector<4xf32>
    affine.for %j = 0 to 8 {
      affine.for %k = affine_map<(d0) -> (d0)>(%j) to %n step 2 {
        %e = affine.load %m[%j, %k] : memref<8x?xf32>
      }
    }
    affine.for %j_1 = max affine_map<(d0)[s0] -> (d0, s0 - 4)>(%i)[%n] to min affine_map<()[s0] -> (s0, 8)>()[%n] {
    } {note}
    affine.for %j_2 = -4 to affine_map<()[s0] -> (s0 + 1)>()[%n] {
    }
    %9, %10 = affine.for %j_3 = %i to %n step 4 iter_args(%a = %x, %b = %i) -> (f32, index) {
      affine.yield %a, %b : f32, index
    }
    func.return
  }
}
