// One producer warpgroup and two consumer warpgroups.
#include "probe.cuh"

#define ROLES_PROBE PROBE __launch_bounds__(384, 1)

// The producer pauses, raises a flag, then gives up registers. Did each consumer get its own only after that?
template <int Low, int High> __device__ void trade(int* waited) {
  __shared__ volatile int released;
  released = 0;
  __syncthreads();
  if (threadIdx.x < 128) {
    delay(10 * SETTLE);
    released = 1;
    __threadfence_block();
    __syncwarp();
    setmaxnreg_dec<Low>();
  } else {
    setmaxnreg_inc<High>();
    waited[threadIdx.x / 32 - 4] = released;
  }
}
ROLES_PROBE trade_40_232(int* waited) { trade<40, 232>(waited); }
ROLES_PROBE trade_24_240(int* waited) { trade<24, 240>(waited); }
ROLES_PROBE trade_40_168(int* waited) { trade<40, 168>(waited); }

// The primitives together: A[128, K] times B[32, K] transposed, in bf16, through a ring of two stages.
ROLES_PROBE ring(MAP a, MAP b, int steps, float (*out)[16], int* timeouts) {
  constexpr int STAGES = 2, A_BYTES = 128 * 128, STAGE = A_BYTES + 32 * 128;
  constexpr u64 K_MAJOR_128 = 0x4000004000010000;
  __shared__ __align__(1024) u8 tiles[STAGES * STAGE];
  __shared__ u64 barriers[2][STAGES];
  auto tile = [&](int t) { return shared_address(tiles) + t % STAGES * STAGE; };
  auto full = [&](int t) { return shared_address(&barriers[0][t % STAGES]); };
  auto empty = [&](int t) { return shared_address(&barriers[1][t % STAGES]); };
  if (threadIdx.x < STAGES) {
    mbarrier_init(full(threadIdx.x), 1);
    mbarrier_init(empty(threadIdx.x), 2);
    fence_proxy_async();
  }
  __syncthreads();
  if (threadIdx.x < 128) {
    setmaxnreg_dec<40>();
    for (int t = 0; threadIdx.x == 0 && t < steps; t++) {
      if (!bounded_wait(empty(t), ~(t / STAGES) & 1)) *timeouts = 1;
      mbarrier_arrive_expect_tx(full(t), STAGE);
      tma_load(tile(t), a, full(t), 64 * t, 0);
      tma_load(tile(t) + A_BYTES, b, full(t), 64 * t, 0);
    }
  } else {
    setmaxnreg_inc<232>();
    float d[16] = {};
    u32 my_rows = (threadIdx.x / 128 - 1) * A_BYTES / 2;
    for (int t = 0; t < steps; t++) {
      if (!bounded_wait(full(t), t / STAGES & 1)) *timeouts = 1;
      __syncwarp();
      wgmma_fence();
#pragma unroll
      for (int k = 0; k < 128; k += 32)
        wgmma_bf16(d, K_MAJOR_128 + (tile(t) + my_rows + k) / 16, K_MAJOR_128 + (tile(t) + A_BYTES + k) / 16, 1);
      wgmma_commit();
      wgmma_wait<1>();
      if (t > 0 && threadIdx.x % 128 == 0) mbarrier_arrive(empty(t - 1));
    }
    wgmma_wait<0>();
    for (int j = 0; j < 16; j++) pin(d[j]), out[threadIdx.x - 128][j] = d[j];
  }
}
