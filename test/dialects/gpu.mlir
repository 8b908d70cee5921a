// RUN: %round-trip
module {
  llvm.func @printf(!llvm.ptr, ...) -> i32
  func.func @host(%n: index, %s: i32, %h: memref<?xf32>, %v: f32) {
    %t = gpu.wait async
    %m, %t1 = gpu.alloc async [%t] (%n) : memref<?xf32>
    %m2 = gpu.alloc host_shared (%n) : memref<?xf32>
    gpu.memcpy %m, %h : memref<?xf32>, memref<?xf32>
    %t2 = gpu.launch async [%t1] clusters(%a, %b, %c) in (%d = %n, %e = %n, %f = %n) blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%nx = %n, %ny = %n, %nz = %n) dynamic_shared_memory_size %s workgroup(%w : memref<4xf32, 3>) private(%p : memref<4xf32, #gpu.address_space<private>>) {
      %x = gpu.thread_id x upper_bound 128
      %l = gpu.lane_id
      %cb = gpu.cluster_block_id y
      %bytes = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
      %r, %ok = gpu.shuffle xor %v, %s, %s : f32
      %pair = vector.from_elements %v, %r : vector<2xf32>
      gpu.printf "%d %f\0A", %s, %v : i32, f32
      gpu.printf "done"
      gpu.barrier
      gpu.terminator
    }
    %t3 = gpu.dealloc async [%t2] %m : memref<?xf32>
    gpu.wait [%t2, %t3]
    scf.forall (%i) in (4) {
    } {mapping = [#gpu.block<x>]}
    func.return
  }
  func.func @copies(%any: memref<*xf16>, %tile: memref<64x64xf16, 3>, %rows: memref<8x8xf16>, %i: index, %p: i1, %mask: i16) {
    %map = nvgpu.tma.create.descriptor %any box[%i, %i] : memref<*xf16> -> !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = l2promo_128b, oob = nan, interleave = none>
    %bars = nvgpu.mbarrier.create -> !nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>, num_barriers = 4>
    nvgpu.mbarrier.init %bars[%i], %i, predicate = %p : !nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>, num_barriers = 4>
    %phase = nvgpu.mbarrier.arrive %bars[%i] : !nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>, num_barriers = 4> -> !nvgpu.mbarrier.token
    nvgpu.mbarrier.arrive.expect_tx %bars[%i], %i : !nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>, num_barriers = 4>
    nvgpu.mbarrier.try_wait.parity %bars[%i], %p, %i : !nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>, num_barriers = 4>
    "gemmc.mbarrier_arrive_remote"(%bars, %i, %i) : (!nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>, num_barriers = 4>, index, index) -> ()
    nvgpu.tma.prefetch.descriptor %map : !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = l2promo_128b, oob = nan, interleave = none>
    nvgpu.tma.async.load %map[%i, %i], %bars[%i] to %tile multicast_mask = %mask, predicate = %p : !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = l2promo_128b, oob = nan, interleave = none>, !nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>, num_barriers = 4> -> memref<64x64xf16, 3>
    nvgpu.tma.async.store %tile to %map[%i, %i] : memref<64x64xf16, 3> -> !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = l2promo_128b, oob = nan, interleave = none>
    %whole = nvgpu.device_async_copy %rows[%i, %i], %tile[%i, %i], 8 {bypassL1} : memref<8x8xf16> to memref<64x64xf16, 3>
    %part = nvgpu.device_async_copy %rows[%i, %i], %tile[%i, %i], 4, %i : memref<8x8xf16> to memref<64x64xf16, 3>
    %group = nvgpu.device_async_create_group %whole, %part
    %none = nvgpu.device_async_create_group
    nvgpu.device_async_wait %group {numGroups = 1 : i32}
    func.return
  }
  func.func @products(%tile: memref<64x64xf16, 3>, %map: !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = l2promo_128b, oob = nan, interleave = none>, %out: memref<64x64xf32, 3>, %c: vector<2x2xf32>, %i: index, %p: i1) {
    %a = nvgpu.ldmatrix %tile[%i, %i] {numTiles = 4 : i32, transpose = false} : memref<64x64xf16, 3> -> vector<4x2xf16>
    %b = nvgpu.ldmatrix %tile[%i, %i] {numTiles = 2 : i32, transpose = true} : memref<64x64xf16, 3> -> vector<2x2xf16>
    %d = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 16]} : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
    "gemmc.stmatrix"(%a, %tile, %i, %i) <{transpose}> : (vector<4x2xf16>, memref<64x64xf16, 3>, index, index) -> ()
    %matrix = nvgpu.warpgroup.generate.descriptor %tile, %map : memref<64x64xf16, 3>, !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = l2promo_128b, oob = nan, interleave = none> -> !nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>
    %zeros = nvgpu.warpgroup.mma.init.accumulator -> !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>
    %sums = nvgpu.warpgroup.mma %matrix, %matrix, %zeros {transposeB, waitGroup = 0 : i64} : !nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>, !nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>, !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>> -> !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>
    nvgpu.warpgroup.mma.store %sums, %out : !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>> to memref<64x64xf32, 3>
    %registers = memref.alloca() : memref<32xf32>
    "gemmc.wgmma"(%registers, %tile, %tile, %p) <{a_leading = 16 : i64, a_stride = 1024 : i64, b_leading = 8192 : i64, b_stride = 1024 : i64, swizzle = 128 : i64, transpose_b}> : (memref<32xf32>, memref<64x64xf16, 3>, memref<64x64xf16, 3>, i1) -> ()
    func.return
  }
  func.func @order(%k: i32) {
    nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}
    nvvm.fence.mbarrier.init
    nvvm.barrier
    nvvm.barrier id = %k number_of_threads = %k
    nvvm.bar.warp.sync %k : i32
    nvvm.cluster.arrive {aligned}
    nvvm.cluster.arrive.relaxed
    nvvm.cluster.wait
    %leader = nvvm.elect.sync -> i1
    nvvm.setmaxregister increase 232
    nvvm.wgmma.fence.aligned
    nvvm.wgmma.commit.group.sync.aligned
    nvvm.wgmma.wait.group.sync.aligned 1
    nvvm.cp.async.bulk.commit.group
    nvvm.cp.async.bulk.wait_group 0 {read}
    func.return
  }
}
