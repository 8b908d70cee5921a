// RUN: %round-trip
module {
  func.func @vector(%v: vector<4xf32>, %w: vector<2x4xf32>, %z: vector<f32>, %p: vector<4xi1>, %q: vector<2x4xi1>, %k: vector<4xi32>, %m: memref<?x8xf32>, %t: tensor<?x8xf32>, %i: index, %x: f32, %y: vector<2xf32>) {
    %0 = vector.extract %w[1] : vector<4xf32> from vector<2x4xf32>
    %1 = vector.extract %w[%i, 3] {note} : f32 from vector<2x4xf32>
    %2 = vector.extract %z[] : f32 from vector<f32>
    %3 = vector.insert %v, %w [%i] : vector<4xf32> into vector<2x4xf32>
    %4 = vector.insert %x, %w [1, 2] {note} : f32 into vector<2x4xf32>
    %5 = vector.insert %x, %z [] : f32 into vector<f32>
    %6 = vector.load %m[%i, %i] : memref<?x8xf32>, vector<4xf32>
    %7 = vector.load %m[%i, %i] {alignment = 16 : i64, nontemporal = true} : memref<?x8xf32>, vector<2x4xf32>
    vector.store %v, %m[%i, %i] {alignment = 16 : i64} : memref<?x8xf32>, vector<4xf32>
    %8 = vector.maskedload %m[%i, %i], %p, %v : memref<?x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
    %9 = vector.maskedload %m[%i, %i], %q, %w {alignment = 16 : i64} : memref<?x8xf32>, vector<2x4xi1>, vector<2x4xf32> into vector<2x4xf32>
    vector.maskedstore %m[%i, %i], %p, %v {alignment = 16 : i64} : memref<?x8xf32>, vector<4xi1>, vector<4xf32>
    %10 = vector.broadcast %x : f32 to vector<2x4xf32>
    %11 = vector.broadcast %v : vector<4xf32> to vector<3x4xf32>
    %12 = vector.broadcast %i : index to vector<index>
    %13 = vector.reduction <add>, %v : vector<4xf32> into f32
    %14 = vector.reduction <maximumf>, %v, %x fastmath<reassoc> {note} : vector<4xf32> into f32
    %15 = vector.reduction <xor>, %k : vector<4xi32> into i32
    %16 = vector.shuffle %v, %y [0, 5, 1] : vector<4xf32>, vector<2xf32>
    %17 = vector.shuffle %w, %w [3, -1] : vector<2x4xf32>, vector<2x4xf32>
    %18 = vector.shuffle %z, %z [0, 1] : vector<f32>, vector<f32>
    %19 = vector.fma %w, %w, %w : vector<2x4xf32>
    %20 = vector.bitcast %v : vector<4xf32> to vector<16xi8>
    %21 = vector.create_mask %i, %i : vector<2x4xi1>
    %22 = vector.constant_mask [1, 3] : vector<2x4xi1>
    %23 = vector.step : vector<4xindex>
    %24 = vector.shape_cast %w : vector<2x4xf32> to vector<8xf32>
    %25 = vector.transpose %w, [1, 0] : vector<2x4xf32> to vector<4x2xf32>
    %26 = vector.outerproduct %y, %v, %w {kind = #vector.kind<add>} : vector<2xf32>, vector<4xf32>
    %27 = vector.outerproduct %v, %x : vector<4xf32>, f32
    %28 = vector.multi_reduction <add>, %w, %y [1] : vector<2x4xf32> to vector<2xf32>
    %29 = vector.contract {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0)>], iterator_types = ["parallel", "reduction"], kind = #vector.kind<add>} %w, %v, %y : vector<2x4xf32>, vector<4xf32> into vector<2xf32>
    %30 = vector.transfer_read %t[%i, %i], %x : tensor<?x8xf32>, vector<2x4xf32>
    %31 = vector.transfer_read %m[%i, %i], %x, %p {in_bounds = [true, false], permutation_map = affine_map<(d0, d1) -> (0, d0)>} : memref<?x8xf32>, vector<2x4xf32>
    %32 = vector.transfer_read %m[%i, %i], %x : memref<?x8xf32>, vector<f32>
    %33 = vector.transfer_write %w, %t[%i, %i], %q {in_bounds = [true, true]} : vector<2x4xf32>, tensor<?x8xf32>
    vector.transfer_write %v, %m[%i, %i] : vector<4xf32>, memref<?x8xf32>
    %34 = vector.mask %q {
      %35 = vector.transfer_read %t[%i, %i], %x : tensor<?x8xf32>, vector<2x4xf32>
      vector.yield %35 : vector<2x4xf32>
    } : vector<2x4xi1> -> vector<2x4xf32>
    vector.mask %p {
      vector.transfer_write %v, %m[%i, %i] : vector<4xf32>, memref<?x8xf32>
      vector.yield
    } : vector<4xi1>
    %36 = vector.mask %p {
      %37 = vector.reduction <add>, %v : vector<4xf32> into f32
      vector.yield %37 : f32
    } : vector<4xi1> -> f32
    vector.print %w : vector<2x4xf32>
    vector.print %x : f32 punctuation <comma>
    vector.print str "done\0A"
    vector.print punctuation <newline>
    func.return
  }
}
