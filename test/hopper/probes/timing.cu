// Costs in cycles of one multiprocessor.
#include "probe.cuh"

constexpr int REPEATS = 1024;

// Every warp runs `body` REPEATS times.
template <int Unroll, class Body> __device__ void time_block(int* cycles, Body body) {
  __syncthreads();
  long long start = clock64();
#pragma unroll Unroll
  for (int i = 0; i < REPEATS; i++) body();
  __syncthreads();
  if (threadIdx.x == 0) *cycles = clock64() - start;
}

// Lane l of each warp accesses offsets[l]. Adding `zero` keeps the compiler from merging the accesses.
#define BANKS(name, ...)                                            \
  PROBE name(const int* offsets, int zero, int* cycles, u32* sum) { \
    __shared__ __align__(1024) u8 tile[16384];                      \
    u32 at = shared_address(tile) + offsets[threadIdx.x % 32];      \
    u32 r[4] = {}, x = 0;                                           \
    time_block<8>(cycles, [&] { __VA_ARGS__; });                    \
    *sum = x + r[0];                                                \
  }
#define LOAD(text) asm volatile("ld.volatile.shared" text ", [%4];" : HOPPER_BIND4("=r", r, 0) : "r"(at))
#define STORE(type, text) asm volatile("st.volatile.shared" type " [%0], " text ";" ::"r"(at), "r"(zero))
BANKS(load4, LOAD(".u32 %0"))
BANKS(load8, LOAD(".v2.u32 {%0, %1}"))
BANKS(load16, LOAD(".v4.u32 {%0, %1, %2, %3}"))
BANKS(store4, STORE(".u32", "%1"))
BANKS(store8, STORE(".v2.u32", "{%1, %1}"))
BANKS(store16, STORE(".v4.u32", "{%1, %1, %1, %1}"))
BANKS(load_matrices, ldmatrix(r, at += zero), x ^= r[0] ^ r[3])
BANKS(store_matrices, stmatrix(at += zero, r))

// Each warpgroup keeps groups of four wgmmas in flight on one accumulator.
template <class T, int Count>
__device__ void stream(void (*wgmma)(T (&)[Count], u64, u64, u32), u64 descriptor, int* cycles, void* out) {
  __shared__ __align__(1024) u32 tile[10240];
  for (int i = threadIdx.x; i < 10240; i += blockDim.x) tile[i] = i * 2654435761u & 0xBFFFBFFF;  // finite
  fence_proxy_async();
  u64 a = descriptor + (shared_address(tile) >> 4), b = a + 512;
  T d[Count] = {};
  for (T& r : d) pin(r);
  time_block<1>(cycles, [&] {
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < 4; k++) wgmma(d, a, b, 1);
    wgmma_commit();
    wgmma_wait<1>();
  });
  wgmma_wait<0>();
  for (int j = 0; j < Count; j++) pin(d[j]), static_cast<T*>(out)[threadIdx.x * Count + j] = d[j];
}

#define STREAM(name) \
  PROBE name(const u64* descriptor, int* cycles, void* out) { stream(wgmma_##name, *descriptor, cycles, out); }
STREAM(bf16_n8) STREAM(bf16) STREAM(bf16_n64) STREAM(bf16_n128) STREAM(bf16_n256) STREAM(bf16_tb_n256) STREAM(s8_n256)

// One load at a time of the same box, which so stays in the L2 cache.
PROBE tma_round_trip(MAP map, int bytes, int* cycles, int* timeouts) {
  __shared__ __align__(1024) u8 tile[32768];
  __shared__ u64 barrier;
  u32 bar = shared_address(&barrier), phase = 0;
  mbarrier_init(bar, 1);
  fence_proxy_async();
  bool arrived = true;
  time_block<1>(cycles, [&] {
    if (!arrived) return;
    mbarrier_arrive_expect_tx(bar, bytes);
    tma_load(shared_address(tile), map, bar, 0, 0);
    arrived = bounded_wait(bar, phase++ & 1);
  });
  *timeouts = !arrived;
}
