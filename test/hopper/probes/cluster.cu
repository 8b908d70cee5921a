// Clusters of 2x2 blocks, one thread in each.
#include "probe.cuh"

#define CLUSTER_PROBE PROBE __cluster_dims__(2, 2, 1)

constexpr int TILE = 2048;

__device__ void cluster_sync() {
  cluster_arrive();
  cluster_wait();
}

__device__ void init_for_cluster(u32 bar, int count) {
  mbarrier_init(bar, count);
  fence_mbarrier_init();
  cluster_sync();
}

// For each block: its rank, the address of a shared variable, and that address mapped to each rank.
CLUSTER_PROBE addresses(u32 (*out)[6]) {
  __shared__ u64 variable;
  u32* mine = out[blockIdx.y * gridDim.x + blockIdx.x];
  mine[0] = cluster_rank();
  mine[1] = shared_address(&variable);
  for (int rank = 0; rank < 4; rank++) mine[2 + rank] = cluster_map(shared_address(&variable), rank);
}

// Each block arrives on the ranks in its mask.
CLUSTER_PROBE remote_arrive(int count, const int* masks, int* passes) {
  __shared__ u64 barrier;
  u32 bar = shared_address(&barrier);
  init_for_cluster(bar, count);
  for (int rank = 0; rank < 4; rank++)
    if (masks[cluster_rank()] >> rank & 1) mbarrier_arrive_remote(cluster_map(bar, rank));
  cluster_sync();
  passes[cluster_rank()] = mbarrier_test_wait(bar, 0);
  cluster_sync();
}

// Rank r sends the box at row 4r to offset 512r of the ranks in its mask. The credit is found by trial.
CLUSTER_PROBE multicast(MAP map, const int* masks, u8 (*images)[TILE], int* credited) {
  __shared__ __align__(1024) u8 tile[TILE];
  __shared__ u64 barrier;
  u32 bar = shared_address(&barrier), rank = cluster_rank();
  block_copy(tile, images[rank], TILE);
  for (int guess = 0; guess <= TILE; guess += 16) {
    init_for_cluster(bar, 1);
    if (masks[rank]) tma_load_multicast(shared_address(tile) + 512 * rank, map, bar, 0, 4 * rank, masks[rank]);
    delay(SETTLE);
    cluster_sync();
    mbarrier_arrive_expect_tx(bar, guess);
    if (mbarrier_test_wait(bar, 0)) credited[rank] = guess;
    mbarrier_inval(bar);
  }
  block_copy(images[rank], tile, TILE);
  cluster_sync();
}
