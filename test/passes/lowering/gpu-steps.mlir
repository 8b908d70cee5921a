// Each named sequence includes the one before it on the ladder, and adds a step or two.
// RUN: gemmc opt %s --transform-interpreter=entry-point=promote --canonicalize | filecheck %s --check-prefix=PROMOTE
// RUN: gemmc opt %s --transform-interpreter=entry-point=ampere --canonicalize | filecheck %s --check-prefix=AMPERE
// RUN: gemmc opt %s --transform-interpreter=entry-point=fma --canonicalize | filecheck %s --check-prefix=FMA
// RUN: gemmc opt %s --transform-interpreter=entry-point=hopper --canonicalize | filecheck %s --check-prefix=HOPPER
// RUN: gemmc opt %s --transform-interpreter=entry-point=producer --canonicalize | filecheck %s --check-prefix=PRODUCER
// RUN: gemmc opt %s --transform-interpreter=entry-point=upstream --canonicalize | filecheck %s --check-prefix=UPSTREAM
// RUN: gemmc opt %s --transform-interpreter=entry-point=split --canonicalize | filecheck %s --check-prefix=SPLIT
// RUN: gemmc opt %s --tile=64,64 --loops-to-grid | filecheck %s --check-prefix=GRID

// GRID: scf.forall {{.*}} to (200) step (64)
// GRID: scf.forall {{.*}} to (328) step (64)
// GRID: linalg.matmul
// GRID-COUNT-2: mapping = [#gpu.block<linear_dim_0>]
!a = memref<200x512xf16>
!b = memref<512x328xf16>
!c = memref<200x328xf32>
func.func @f(%a: !a, %b: !b, %c: !c) attributes {gemmc.on_device} {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%c : !c)
  linalg.matmul ins(%a, %b : !a, !b) outs(%c : !c)
  return
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @tile(%root: !op {transform.readonly}) -> (!op, !op, !op) {
    %matmul = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %part, %blocks = transform.structured.tile_using_forall %matmul tile_sizes [64, 64]
      (mapping = [#gpu.block<y>, #gpu.block<x>]) : (!op) -> (!op, !op)
    %tile = transform.apply_registered_pass "gemmc-fuse-chain" to %part : (!op) -> !op
    %step, %k = transform.structured.tile_using_for %tile tile_sizes [0, 0, 64] : (!op) -> (!op, !op)
    transform.yield %step, %k, %blocks : !op, !op, !op
  }

  // PROMOTE-NOT: linalg.fill
  // PROMOTE: scf.forall
  // PROMOTE: linalg.fill
  // PROMOTE: scf.for
  // PROMOTE: %[[PANELS:.*]] = memref.alloc() {{.*}} memref<1x64x64xf16, #gpu.address_space<workgroup>>
  // PROMOTE: "gemmc.swizzled"(%[[PANELS]])
  // PROMOTE-COUNT-2: gemmc.copy
  // PROMOTE: arith.mulf
  transform.named_sequence @promote(%root: !op {transform.readonly}) -> (!op, !op, !op, !op) {
    %step, %k, %blocks = transform.include @tile failures(propagate) (%root) : (!op) -> (!op, !op, !op)
    %product = transform.apply_registered_pass "gemmc-promote-tile" with options = {swizzle = true} to %step : (!op) -> !op
    %copies = transform.structured.match attributes {gemmc.copy} in %k : (!op) -> !op
    transform.yield %product, %copies, %k, %blocks : !op, !op, !op, !op
  }

  // Two stages are started ahead of the loop, which waits for all but the later one.
  // AMPERE: gpu.launch {{.*}} threads({{.*}} = %c128,
  // AMPERE: memref.alloc() {{.*}} memref<3x1x64x64xf16, #gpu.address_space<workgroup>>
  // AMPERE: nvgpu.device_async_copy
  // AMPERE: nvgpu.device_async_wait {{.*}} {numGroups = 1
  // AMPERE-NEXT: gpu.barrier
  // AMPERE: nvgpu.device_async_copy
  // AMPERE: nvgpu.ldmatrix
  // AMPERE: nvgpu.mma.sync{{.*}}mmaShape = [16, 8, 16]
  // AMPERE: vector.store {{.*}} vector<2xf32>
  transform.named_sequence @ampere(%root: !op {transform.readonly}) {
    %product, %copies, %k, %blocks = transform.include @promote failures(propagate) (%root) : (!op) -> (!op, !op, !op, !op)
    %0 = transform.apply_registered_pass "gemmc-copy-async" with options = {threads = 128} to %copies : (!op) -> !op
    %1 = transform.apply_registered_pass "gemmc-fit-mma" with options = {warps = [2, 2]} to %product : (!op) -> !op
    %2 = transform.nvgpu.pipeline_shared_memory_copies failures(propagate) %k {depth = 3} : (!op) -> !op
    %launch = transform.gpu.map_forall_to_blocks %blocks generate_gpu_launch : (!op) -> !op
    %3 = transform.gpu.map_nested_forall_to_threads %launch block_dims = [128, 1, 1] sync_after_distribute = false : (!op) -> !op
    transform.yield
  }

  // The 24 tiles are numbered in one loop, and each row of a tile has 16 bytes of padding.
  // FMA: scf.forall (%{{.*}}) in (24)
  // FMA: %totals = memref.alloca() : memref<8x4xf32, #gpu.address_space<private>>
  // FMA: memref.alloc() {{.*}} memref<64x72xf16, #gpu.address_space<workgroup>>
  // FMA-NOT: linalg.generic
  // FMA: arith.mulf
  transform.named_sequence @fma(%root: !op {transform.readonly}) {
    %step, %k, %blocks = transform.include @tile failures(propagate) (%root) : (!op) -> (!op, !op, !op)
    %product = transform.apply_registered_pass "gemmc-promote-tile" with options = {padding = 16} to %step : (!op) -> !op
    %fills = transform.structured.match attributes {gemmc.fills_tile} in %k : (!op) -> !op
    %0 = transform.apply_registered_pass "gemmc-distribute" with options = {threads = 128} to %fills : (!op) -> !op
    %1 = transform.apply_registered_pass "gemmc-fit-fma" with options = {threads = [8, 16]} to %product : (!op) -> !op
    %2 = transform.apply_registered_pass "gemmc-order-tiles" with options = {band = 2} to %blocks : (!op) -> !op
    transform.yield
  }

  // HOPPER-COUNT-3: nvgpu.tma.create.descriptor {{.*}} swizzle = swizzle_128b
  // HOPPER: %full = nvgpu.mbarrier.create {{.*}} num_barriers = 4
  // HOPPER: nvgpu.mbarrier.try_wait.parity %empty
  // HOPPER: nvgpu.mbarrier.arrive.expect_tx %full[{{.*}}], %c16384
  // HOPPER-COUNT-2: nvgpu.tma.async.load
  // HOPPER: nvgpu.mbarrier.try_wait.parity %full
  // HOPPER: "gemmc.wgmma"
  // HOPPER: mapping = [#gpu.warpgroup<linear_dim_0>]
  // HOPPER: nvgpu.tma.async.store
  transform.named_sequence @hopper(%root: !op {transform.readonly}) -> !op {
    %product, %copies, %k, %blocks = transform.include @promote failures(propagate) (%root) : (!op) -> (!op, !op, !op, !op)
    transform.nvgpu.rewrite_copy_as_tma %copies : (!op) -> ()
    %0 = transform.apply_registered_pass "gemmc-fit-wgmma" with options = {buffers = [2, 32]} to %product : (!op) -> !op
    %1 = transform.nvgpu.pipeline_shared_memory_copies failures(propagate) %k {depth = 4} : (!op) -> !op
    transform.yield %blocks : !op
  }

  // PRODUCER: "gemmc.multiprocessors"
  // PRODUCER: gpu.launch clusters{{.*}} threads({{.*}} = %c384,
  // PRODUCER: nvvm.cluster.wait
  // PRODUCER: nvvm.setmaxregister decrease 40
  // PRODUCER: scf.for %turn
  // PRODUCER: nvgpu.tma.async.load {{.*}} multicast_mask
  // PRODUCER: nvvm.setmaxregister increase 232
  // PRODUCER: scf.for %turn
  // PRODUCER-NOT: nvgpu.tma.async.load
  // PRODUCER: "gemmc.mbarrier_arrive_remote"(%empty
  // PRODUCER: nvvm.cluster.wait
  transform.named_sequence @producer(%root: !op {transform.readonly}) {
    %blocks = transform.include @hopper failures(propagate) (%root) : (!op) -> !op
    %pairs = transform.apply_registered_pass "gemmc-cluster" with options = {axis = 1} to %blocks : (!op) -> !op
    %resident = transform.apply_registered_pass "gemmc-resident" to %pairs : (!op) -> !op
    %launch = transform.gpu.map_forall_to_blocks %resident generate_gpu_launch : (!op) -> !op
    %0 = transform.apply_registered_pass "gemmc-specialize-warps" with options = {teams = 2, registers = [40, 232]} to %launch : (!op) -> !op
    transform.yield
  }

  // UPSTREAM: gpu.launch blocks({{.*}}) in (%{{.*}} = %c6, %{{.*}} = %c4, {{.*}} = %c64,
  // UPSTREAM: scf.for
  // UPSTREAM: memref.alloc() {{.*}} memref<64x64xf16, #gpu.address_space<workgroup>>
  // UPSTREAM: linalg.copy
  // UPSTREAM: gpu.barrier
  // UPSTREAM: nvgpu.mma.sync
  // UPSTREAM: gpu.barrier
  transform.named_sequence @upstream(%root: !op {transform.readonly}) {
    %step, %k, %blocks = transform.include @tile failures(propagate) (%root) : (!op) -> (!op, !op, !op)
    %shared = transform.structured.promote %step
      {operands_to_promote = [0], memory_space = #gpu.address_space<workgroup>} : (!op) -> !op
    %copy = transform.structured.match ops{["linalg.copy"]} in %k : (!op) -> !op
    %threads, %piece = transform.structured.gpu.map_copy_to_threads %copy
      total_num_threads = 64 desired_bit_alignment = 128 : (!op) -> (!op, !op)
    %half, %warps = transform.structured.tile_using_forall %shared tile_sizes [32]
      (mapping = [#gpu.warp<linear_dim_0>]) : (!op) -> (!op, !op)
    transform.nvgpu.rewrite_matmul_as_mma_sync %half : (!op) -> ()
    %launch = transform.gpu.map_forall_to_blocks %blocks generate_gpu_launch : (!op) -> !op
    %0 = transform.gpu.map_nested_forall_to_threads %launch block_dims = [64, 1, 1] : (!op) -> !op
    transform.yield
  }

  // The output has 24 tiles, so 96 blocks take four parts of the sum.
  // SPLIT: %[[PARTS:.*]] = memref.alloc() : memref<4x200x328xf32>
  // SPLIT: scf.forall
  // SPLIT: linalg.matmul ins({{.*}} : memref<200x128xf16
  // SPLIT: "reduction"{{.*}} ins(%[[PARTS]] : {{.*}} outs(%c
  transform.named_sequence @split(%root: !op {transform.readonly}) {
    %matmul = transform.structured.match ops{["linalg.matmul"]} in %root : (!op) -> !op
    %both = transform.apply_registered_pass "gemmc-split-sum" with options = {tile = [64, 64, 64], blocks = 96}
      to %matmul : (!op) -> !op
    transform.yield
  }
}
