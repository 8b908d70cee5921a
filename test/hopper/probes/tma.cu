// TMA loads and stores of one box. `at` holds the coordinates; `offset` places the box in a 1024-aligned tile.
#include "probe.cuh"

constexpr int TILE = 4096;

// Finds the bytes credited by trial: once the load has landed, only the exact count completes the phase.
PROBE load(MAP map, int rank, const int* at, int offset, u8* image, int* credited) {
  __shared__ __align__(1024) u8 tile[TILE];
  __shared__ u64 barrier;
  u32 bar = shared_address(&barrier), dst = shared_address(tile) + offset;
  block_copy(tile, image, TILE);
  for (int guess = 0; threadIdx.x == 0 && guess <= TILE && *credited < 0; guess += 16) {
    mbarrier_init(bar, 1);
    fence_proxy_async();
    if (rank == 1) tma_load(dst, map, bar, at[0]);
    if (rank == 2) tma_load(dst, map, bar, at[0], at[1]);
    if (rank == 3) tma_load(dst, map, bar, at[0], at[1], at[2]);
    if (rank == 4) tma_load(dst, map, bar, at[0], at[1], at[2], at[3]);
    delay(SETTLE);
    mbarrier_arrive_expect_tx(bar, guess);
    if (mbarrier_test_wait(bar, 0)) *credited = guess;
    mbarrier_inval(bar);
  }
  block_copy(image, tile, TILE);
}

// Wipes the tile as soon as wait_group.read allows it, which must not show in the result.
PROBE store(MAP map, int rank, const int* at, int offset, const u8* image, int add) {
  __shared__ __align__(1024) u8 tile[TILE];
  u32 src = shared_address(tile) + offset;
  block_copy(tile, image, TILE);
  if (threadIdx.x == 0) {
    if (add) tma_reduce_add(map, src, at[0], at[1]);
    else if (rank == 2) tma_store(map, src, at[0], at[1]);
    else tma_store(map, src, at[0], at[1], at[2]);
    bulk_commit();
    bulk_wait_read<0>();
    for (int i = 0; i < TILE; i++) static_cast<volatile u8*>(tile)[i] = 0;
    bulk_wait<0>();
  }
}
