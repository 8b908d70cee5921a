// wgmma on a given image of shared memory. Descriptors count from the start of the 1024-aligned tile.
#include "probe.cuh"

constexpr int TILE = 40960;

struct Step {
  u64 a, b, scale_d;
};

template <class T, int Count, class A>
__device__ void chain(void (*wgmma)(T (&)[Count], A, u64, u32), const u8* image, int bytes, const Step* steps,
                      int length, const u32* a_registers, void* accumulators) {
  __shared__ __align__(1024) u8 tile[TILE];
  block_copy(tile, image, bytes);
  u64 base = shared_address(tile) >> 4;
  T d[Count], *mine = static_cast<T*>(accumulators) + threadIdx.x * Count;
  u32 a[4];
  for (int j = 0; j < 4; j++) a[j] = a_registers[threadIdx.x * 4 + j];
  for (int j = 0; j < Count; j++) pin(d[j] = mine[j]);
  for (int i = 0; i < length; i++) {
    Step step = steps[i];
    wgmma_fence();
    if constexpr (sizeof(A) == sizeof a) wgmma(d, a, step.b + base, step.scale_d);
    else wgmma(d, step.a + base, step.b + base, step.scale_d);
    wgmma_commit();
    wgmma_wait<0>();
  }
  for (int j = 0; j < Count; j++) pin(d[j]), mine[j] = d[j];
}

#define CHAIN(name)                                                                            \
  PROBE name(const u8* image, int bytes, const Step* steps, int length, const u32* a, void* d) { \
    chain(wgmma_##name, image, bytes, steps, length, a, d);                                    \
  }
CHAIN(f16) CHAIN(f16_nega) CHAIN(f16_ta) CHAIN(f16_tb) CHAIN(f16_ta_tb_n128) CHAIN(f16_ra)
CHAIN(bf16) CHAIN(bf16_tb_n256) CHAIN(bf16_ra_tb) CHAIN(tf32) CHAIN(tf32_ra) CHAIN(e4m3)
CHAIN(bf16_n8) CHAIN(s8) CHAIN(s8_sat) CHAIN(s8_ra)

enum Instruction { FENCE, WAIT };

// Is one warp's wait a wait for the whole warpgroup? All warps but `leader` pause before the given instruction. The
// leader wipes the operands, all ones, as soon as its own wait returns. seen[w] is the first sum that warp w got.
template <Instruction Before> __device__ void straggle(int leader, int pause, float* seen, int* leader_cycles) {
  __shared__ __align__(1024) u16 tile[4096];
  int warp = threadIdx.x / 32;
  for (int i = threadIdx.x; i < 4096; i += 128) tile[i] = 0x3C00;
  fence_proxy_async();
  __syncthreads();
  u64 descriptor = 0x4000004000010000 + (shared_address(tile) >> 4);
  float d[16] = {};
  long long start = clock64();
  for (float& r : d) pin(r);
  auto pause_before = [&](Instruction next) {
    if (next != Before) return;
    delay(warp == leader ? 0 : pause);
    __syncwarp();
  };
  pause_before(FENCE);
  wgmma_fence();
  wgmma_f16(d, descriptor, descriptor, 0);
  wgmma_commit();
  pause_before(WAIT);
  wgmma_wait<0>();
  for (float& r : d) pin(r);
  if (warp == leader) {
    *leader_cycles = clock64() - start;
    for (int i = threadIdx.x % 32; i < 4096; i += 32) tile[i] = 0;
    fence_proxy_async();
  }
  if (threadIdx.x % 32 == 0) seen[warp] = d[0];
}

#define STRAGGLE(name, before) \
  PROBE late_##name(int leader, int pause, float* seen, int* cycles) { straggle<before>(leader, pause, seen, cycles); }
STRAGGLE(fence, FENCE) STRAGGLE(wait, WAIT)
