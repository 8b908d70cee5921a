// RUN: %round-trip
module {
  func.func @linalg(%a: tensor<4x6xf32>, %b: tensor<6x?xf32>, %c: tensor<4x?xf32>, %v: tensor<6xf32>, %w: tensor<4xf32>, %s: tensor<f32>, %x: f32, %p: tensor<2x4x4xi8>, %q: tensor<2x4x4xi32>, %m: memref<4x4xf16>, %o: memref<4x4xf32>, %k: tensor<2x2x2x4xf32>, %e: tensor<2x2x2x2xf32>) {
    %0 = linalg.matmul ins(%a, %b : tensor<4x6xf32>, tensor<6x?xf32>) outs(%c : tensor<4x?xf32>) -> tensor<4x?xf32>
    linalg.matmul indexing_maps = [affine_map<(d0, d1, d2) -> (d2, d0)>, affine_map<(d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>] {note} ins(%m, %m : memref<4x4xf16>, memref<4x4xf16>) outs(%o : memref<4x4xf32>)
    %1 = linalg.batch_matmul {cast = #linalg.type_fn<cast_unsigned>} ins(%p, %p : tensor<2x4x4xi8>, tensor<2x4x4xi8>) outs(%q : tensor<2x4x4xi32>) -> tensor<2x4x4xi32>
    %2 = linalg.matvec ins(%a, %v : tensor<4x6xf32>, tensor<6xf32>) outs(%w : tensor<4xf32>) -> tensor<4xf32>
    %3 = linalg.vecmat ins(%w, %a : tensor<4xf32>, tensor<4x6xf32>) outs(%v : tensor<6xf32>) -> tensor<6xf32>
    %4 = linalg.dot ins(%v, %v : tensor<6xf32>, tensor<6xf32>) outs(%s : tensor<f32>) -> tensor<f32>
    %5 = linalg.contract indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0)>] ins(%a, %v : tensor<4x6xf32>, tensor<6xf32>) outs(%w : tensor<4xf32>) -> tensor<4xf32>
    %6 = linalg.mmt4d ins(%k, %k : tensor<2x2x2x4xf32>, tensor<2x2x2x4xf32>) outs(%e : tensor<2x2x2x2xf32>) -> tensor<2x2x2x2xf32>
    linalg.fill ins(%x : f32) outs(%o : memref<4x4xf32>)
    linalg.copy ins(%m : memref<4x4xf16>) outs(%o : memref<4x4xf32>)
    linalg.transpose ins(%o : memref<4x4xf32>) outs(%o : memref<4x4xf32>) permutation = [1, 0]
    %7 = linalg.broadcast ins(%v : tensor<6xf32>) outs(%a : tensor<4x6xf32>) dimensions = [0]
    %8 = linalg.reduce ins(%a : tensor<4x6xf32>) outs(%w : tensor<4xf32>) dimensions = [1] (%9: f32, %10: f32) {
      %11 = arith.addf %10, %9 : f32
      linalg.yield %11 : f32
    }
    %12 = linalg.reduce ins(%a : tensor<4x6xf32>) outs(%v : tensor<6xf32>) dimensions = [0] (%13: f32, %14: f32) {
      %15 = arith.subf %14, %13 fastmath<nnan> : f32
      linalg.yield %15 : f32
    }
    %16 = linalg.map ins(%v : tensor<6xf32>) outs(%v : tensor<6xf32>) (%17: f32, %18: f32) {
      %19 = math.exp %17 : f32
      linalg.yield %19 : f32
    }
    %20 = linalg.add ins(%v, %v : tensor<6xf32>, tensor<6xf32>) outs(%v : tensor<6xf32>) -> tensor<6xf32>
    %21 = linalg.max ins(%q, %q : tensor<2x4x4xi32>, tensor<2x4x4xi32>) outs(%q : tensor<2x4x4xi32>) -> tensor<2x4x4xi32>
    %22 = linalg.reciprocal ins(%v : tensor<6xf32>) outs(%v : tensor<6xf32>) -> tensor<6xf32>
    %23 = linalg.elementwise kind=#linalg.elementwise_kind<mul> indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0, d1)>] ins(%a, %v : tensor<4x6xf32>, tensor<6xf32>) outs(%a : tensor<4x6xf32>) -> tensor<4x6xf32>
    %24 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> ()>, affine_map<(d0, d1) -> (d0)>], iterator_types = ["parallel", "reduction"], doc = "rows"} ins(%a, %x : tensor<4x6xf32>, f32) outs(%w : tensor<4xf32>) attrs =  {note} {
    ^bb0(%in: f32, %scale: f32, %out: f32):
      %j = linalg.index 1 : index
      %sum = arith.addf %in, %out : f32
      linalg.yield %sum : f32
    } -> tensor<4xf32>
    %25 = linalg.pack %a padding_value(%x : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 4] into %k : tensor<4x6xf32> -> tensor<2x2x2x4xf32>
    %26 = linalg.unpack %k inner_dims_pos = [0, 1] inner_tiles = [2, 4] into %a : tensor<2x2x2x4xf32> -> tensor<4x6xf32>
    func.return
  }
}
