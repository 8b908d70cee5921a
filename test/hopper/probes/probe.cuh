// What the probes share. No wait is unbounded, so a wrong guess shows in the output and cannot hang the card.
#pragma once
#include "hopper.cuh"

#define PROBE extern "C" __global__ void
#define MAP const __grid_constant__ TensorMap

constexpr int SETTLE = 100000;  // cycles; a small copy takes about a hundredth of this

__device__ inline void delay(int cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {}
}

__device__ inline bool bounded_wait(u32 bar, u32 parity) {
  for (long long start = clock64(); clock64() - start < 100 * SETTLE;)
    if (mbarrier_try_wait(bar, parity)) return true;
  return false;
}

// The whole block copies, then makes the bytes visible to every thread, to TMA and to wgmma.
__device__ inline void block_copy(u8* dst, const u8* src, int bytes) {
  __syncthreads();
  for (int i = threadIdx.x; i < bytes; i += blockDim.x) dst[i] = src[i];
  fence_proxy_async();
  __syncthreads();
}
