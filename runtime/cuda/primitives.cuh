// The primitives that gemmc's kernels are written in. This file holds their types and their body in inline PTX.
// With GEMMC_SIMULATOR defined, simulated.h gives them a second body in host C++. `site` numbers a source position
// for the simulator's reports, and the card ignores it.
#ifndef GEMMC_PRIMITIVES
#define GEMMC_PRIMITIVES

#ifdef __CUDACC_RTC__
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
#else
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#endif

namespace gpu {
enum Element { F16, BF16, S8, F64 };
struct alignas(64) TensorMap { uint8_t opaque[128]; };
// N values that move in one instruction: 1 to 16 bytes, aligned to their size.
template <class T, int N> struct alignas(N * sizeof(T)) Pack { T at[N]; };

// Dimension 0 is innermost. `strides` are the bytes of dimensions 1 and up, `type` is a CUtensorMapDataType, and
// `swizzle` is 0, 32, 64 or 128.
struct TensorMapSpec {
  void *address;
  int32_t type, rank;
  uint64_t sizes[5], strides[4];
  uint32_t box[5];
  int32_t swizzle, nan_fill, l2_promotion;
};
// A kernel that calls `follow` before it touches memory may be launched `early`, while the one before still runs.
struct Launch { int64_t grid[3], block[3], cluster[3], shared_bytes, early; };
}  // namespace gpu

#ifndef GEMMC_SIMULATOR
#define GEMMC_DEVICE __device__ __forceinline__
#define GEMMC_KERNEL(...) extern "C" __global__ __launch_bounds__(__VA_ARGS__)
#define GEMMC_EXPORT(kernel)
#define GEMMC_MAP const __grid_constant__ gpu::TensorMap
#define GEMMC_PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")

namespace gpu {

// Ids, along axis 0, 1 or 2

#define GEMMC_ID(name, source)                                         \
  GEMMC_DEVICE int name(int axis) {                                    \
    uint32_t id;                                                       \
    if (axis == 0) asm("mov.u32 %0, %%" source ".x;" : "=r"(id));      \
    else if (axis == 1) asm("mov.u32 %0, %%" source ".y;" : "=r"(id)); \
    else asm("mov.u32 %0, %%" source ".z;" : "=r"(id));                \
    return id;                                                         \
  }
GEMMC_DEVICE int thread_id(int axis) { return axis == 0 ? threadIdx.x : axis == 1 ? threadIdx.y : threadIdx.z; }
GEMMC_DEVICE int block_id(int axis) { return axis == 0 ? blockIdx.x : axis == 1 ? blockIdx.y : blockIdx.z; }
GEMMC_DEVICE int block_dim(int axis) { return axis == 0 ? blockDim.x : axis == 1 ? blockDim.y : blockDim.z; }
GEMMC_DEVICE int grid_dim(int axis) { return axis == 0 ? gridDim.x : axis == 1 ? gridDim.y : gridDim.z; }
GEMMC_ID(cluster_id, "clusterid")
GEMMC_ID(cluster_count, "nclusterid")
GEMMC_ID(cluster_block_id, "cluster_ctaid")
GEMMC_ID(cluster_dim, "cluster_nctaid")
GEMMC_DEVICE int cluster_rank() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// Waits until the kernel before has ended and its writes are visible, and lets the next one get ready.
GEMMC_DEVICE void follow() { GEMMC_PTX("griddepcontrol.wait; griddepcontrol.launch_dependents;"); }

// Memory. All shared memory is dynamic, and starts on a multiple of 1024.

GEMMC_DEVICE char *shared_memory() {
  extern __shared__ __align__(1024) char gemmc_shared[];
  return gemmc_shared;
}
GEMMC_DEVICE uint32_t shared_address(const void *p) { return uint32_t(__cvta_generic_to_shared(p)); }
template <class T> GEMMC_DEVICE T load(int, const T *from) { return *from; }
template <class T> GEMMC_DEVICE void store(int, T *to, T value) { *to = value; }
template <class T> GEMMC_DEVICE T atomic_add(int, T *to, T value) { return atomicAdd(to, value); }
// It stores to address 0: a real trap would keep the assembler from using the registers that setmaxnreg gives.
GEMMC_DEVICE void trap(int) {
  for (;;) GEMMC_PTX("st.global.u32 [%0], 0;", "l"(0ull));
}

// Barriers and fences

GEMMC_DEVICE void barrier(int) { __syncthreads(); }
GEMMC_DEVICE void barrier(int, int id, int threads) { GEMMC_PTX("bar.sync %0, %1;", "r"(id), "r"(threads)); }
GEMMC_DEVICE void warp_barrier(int) { __syncwarp(); }
GEMMC_DEVICE void cluster_arrive(int) { GEMMC_PTX("barrier.cluster.arrive;"); }
GEMMC_DEVICE void cluster_wait(int) { GEMMC_PTX("barrier.cluster.wait;"); }
GEMMC_DEVICE void fence_proxy_async(int) { GEMMC_PTX("fence.proxy.async.shared::cta;"); }
GEMMC_DEVICE void fence_mbarrier_init(int) { GEMMC_PTX("fence.mbarrier_init.release.cluster;"); }
// True in one lane of the warp. Unlike a test of the lane's number, it lets ptxas issue TMA from uniform registers.
GEMMC_DEVICE bool elect(int) {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}
GEMMC_DEVICE uint32_t shuffle(int, uint32_t value, int lane) { return __shfl_sync(~0u, value, lane); }

// mbarriers

#define GEMMC_AT(p) "r"(shared_address(p))
GEMMC_DEVICE void mbarrier_init(int, void *bar, uint32_t count) {
  GEMMC_PTX("mbarrier.init.shared::cta.b64 [%0], %1;", GEMMC_AT(bar), "r"(count));
}
GEMMC_DEVICE void mbarrier_arrive(int, void *bar) {
  GEMMC_PTX("mbarrier.arrive.shared::cta.b64 _, [%0];", GEMMC_AT(bar));
}
GEMMC_DEVICE void mbarrier_arrive_expect_tx(int, void *bar, uint32_t bytes) {
  GEMMC_PTX("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;", GEMMC_AT(bar), "r"(bytes));
}
// Arrives on the barrier at the same offset in block `rank` of the cluster.
GEMMC_DEVICE void mbarrier_arrive_remote(int, void *bar, uint32_t rank) {
  GEMMC_PTX("{ .reg .b32 r; mapa.shared::cluster.u32 r, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [r]; }",
            GEMMC_AT(bar), "r"(rank));
}
GEMMC_DEVICE bool mbarrier_test(int, void *bar, uint32_t parity) {
  uint32_t done;
  asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
               : "=r"(done) : GEMMC_AT(bar), "r"(parity) : "memory");
  return done;
}
// Faults after 2^33 cycles, about four seconds, so that a faulty kernel cannot hang the card. It stores to address 0
// because a trap would make the assembler spill instead of using the registers that setmaxnreg gives.
GEMMC_DEVICE void mbarrier_wait(int site, void *bar, uint32_t parity) {
  if (mbarrier_test(site, bar, parity)) return;
  for (const long long start = clock64(); !mbarrier_test(site, bar, parity);)
    if (clock64() - start > 1ll << 33) GEMMC_PTX("st.global.u32 [%0], 0;", "l"(0ull));
}

// TMA. Coordinates count elements, innermost first. Bit r of `ranks` sends a load to block r of the cluster.

#define GEMMC_TMA(rank, coordinates)                                                                                 \
  GEMMC_DEVICE void tma_load(int, void *to, const TensorMap &map, void *bar, const int (&at)[rank]) {                \
    GEMMC_PTX("cp.async.bulk.tensor." #rank "d.shared::cluster.global.mbarrier::complete_tx::bytes"                  \
              " [%5], [%6, {" coordinates "}], [%7];", GEMMC_FIVE(at, rank), GEMMC_AT(to), "l"(&map), GEMMC_AT(bar)); \
  }                                                                                                                  \
  GEMMC_DEVICE void tma_multicast(int, void *to, const TensorMap &map, void *bar, const int (&at)[rank],             \
                                  uint16_t ranks) {                                                                  \
    GEMMC_PTX("cp.async.bulk.tensor." #rank "d.shared::cluster.global.mbarrier::complete_tx::bytes"                  \
              ".multicast::cluster [%5], [%6, {" coordinates "}], [%7], %8;",                                        \
              GEMMC_FIVE(at, rank), GEMMC_AT(to), "l"(&map), GEMMC_AT(bar), "h"(ranks));                             \
  }                                                                                                                  \
  GEMMC_DEVICE void tma_store(int, const void *from, const TensorMap &map, const int (&at)[rank]) {                  \
    GEMMC_PTX("cp.async.bulk.tensor." #rank "d.global.shared::cta.bulk_group [%6, {" coordinates "}], [%5];",        \
              GEMMC_FIVE(at, rank), GEMMC_AT(from), "l"(&map));                                                      \
  }
#define GEMMC_FIVE(at, rank) "r"(at[0]), "r"(at[1 % rank]), "r"(at[2 % rank]), "r"(at[3 % rank]), "r"(at[4 % rank])
GEMMC_TMA(1, "%0")
GEMMC_TMA(2, "%0, %1")
GEMMC_TMA(3, "%0, %1, %2")
GEMMC_TMA(4, "%0, %1, %2, %3")
GEMMC_TMA(5, "%0, %1, %2, %3, %4")
GEMMC_DEVICE void tma_prefetch_map(int, const TensorMap &map) { GEMMC_PTX("prefetch.tensormap [%0];", "l"(&map)); }
GEMMC_DEVICE void tma_commit(int) { GEMMC_PTX("cp.async.bulk.commit_group;"); }
template <int Left> GEMMC_DEVICE void tma_wait(int) { GEMMC_PTX("cp.async.bulk.wait_group %0;", "n"(Left)); }
template <int Left> GEMMC_DEVICE void tma_wait_read(int) { GEMMC_PTX("cp.async.bulk.wait_group.read %0;", "n"(Left)); }

// cp.async writes 4, 8 or 16 bytes. The first `valid` come from `from`, and the rest are zero.

template <int Bytes> GEMMC_DEVICE void cp_async(int, void *to, const void *from, uint32_t valid) {
  if constexpr (Bytes == 16)
    GEMMC_PTX("cp.async.cg.shared.global [%0], [%1], 16, %2;", GEMMC_AT(to), "l"(from), "r"(valid));
  else
    GEMMC_PTX("cp.async.ca.shared.global [%0], [%1], %3, %2;", GEMMC_AT(to), "l"(from), "r"(valid), "n"(Bytes));
}
GEMMC_DEVICE void cp_async_commit(int) { GEMMC_PTX("cp.async.commit_group;"); }
template <int Left> GEMMC_DEVICE void cp_async_wait(int) { GEMMC_PTX("cp.async.wait_group %0;", "n"(Left)); }

// Warpgroups. Each shape of wgmma has a function of its own, after this header.

template <int Count> GEMMC_DEVICE void setmaxnreg_dec(int) {
  GEMMC_PTX("setmaxnreg.dec.sync.aligned.u32 %0;", "n"(Count));
}
template <int Count> GEMMC_DEVICE void setmaxnreg_inc(int) {
  GEMMC_PTX("setmaxnreg.inc.sync.aligned.u32 %0;", "n"(Count));
}
GEMMC_DEVICE void wgmma_fence(int) { GEMMC_PTX("wgmma.fence.sync.aligned;"); }
GEMMC_DEVICE void wgmma_commit(int) { GEMMC_PTX("wgmma.commit_group.sync.aligned;"); }
template <int Left> GEMMC_DEVICE void wgmma_wait(int) { GEMMC_PTX("wgmma.wait_group.sync.aligned %0;", "n"(Left)); }
// Keeps the compiler from moving a use of an accumulator across a fence or a wait.
GEMMC_DEVICE void wgmma_pin(float &r) { asm volatile("" : "+f"(r)::"memory"); }
GEMMC_DEVICE void wgmma_pin(int32_t &r) { asm volatile("" : "+r"(r)::"memory"); }
template <class T, int N> GEMMC_DEVICE void wgmma_pin(T (&d)[N]) {
#pragma unroll
  for (int i = 0; i < N; i++) wgmma_pin(d[i]);
}
// The same, and says that ordinary code reads the accumulator next.
template <class T, int N> GEMMC_DEVICE void wgmma_result(int, T (&d)[N]) { wgmma_pin(d); }

// Warps: d += a * b in the shape m16n8k16, or m16n8k32 for S8, and moves of 1, 2 or 4 matrices of 8x8.

#define GEMMC_MMA(shape, c)                                                                               \
  asm volatile("mma.sync.aligned." shape " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : c(d[0]), c(d[1]), c(d[2]), c(d[3])                                                       \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
template <Element E, class T> GEMMC_DEVICE void mma(int, T (&d)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  if constexpr (E == F16) GEMMC_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  else if constexpr (E == BF16) GEMMC_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  else GEMMC_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
}
template <Element E> GEMMC_DEVICE void mma(int, double (&d)[4], const double (&a)[2], const double (&b)[1]) {
  asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
               : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
               : "d"(a[0]), "d"(a[1]), "d"(b[0]));
}
// The smaller shapes: m16n8k8, m8n8k16 for S8, and m8n8k4 for F64.
#define GEMMC_SHALLOW_MMA(type)                                                                              \
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}," \
               " {%0, %1, %2, %3};" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a[0]), "r"(a[1]), "r"(b[0]))
template <Element E> GEMMC_DEVICE void mma(int, float (&d)[4], const uint32_t (&a)[2], const uint32_t (&b)[1]) {
  if constexpr (E == F16) GEMMC_SHALLOW_MMA("f16");
  else GEMMC_SHALLOW_MMA("bf16");
}
template <Element E> GEMMC_DEVICE void mma(int, int32_t (&d)[2], const uint32_t (&a)[1], const uint32_t (&b)[1]) {
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
               : "+r"(d[0]), "+r"(d[1]) : "r"(a[0]), "r"(b[0]));
}
template <Element E> GEMMC_DEVICE void mma(int, double (&d)[2], const double (&a)[1], const double (&b)[1]) {
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
               : "+d"(d[0]), "+d"(d[1]) : "d"(a[0]), "d"(b[0]));
}
#define GEMMC_MATRICES(suffix, trans)                                                                      \
  template <int N> GEMMC_DEVICE void ldmatrix##suffix(int, uint32_t (&r)[N], const void *row) {            \
    if constexpr (N == 1)                                                                                  \
      asm volatile("ldmatrix.sync.aligned.m8n8.x1" trans ".shared.b16 {%0}, [%1];"                         \
                   : "=r"(r[0]) : GEMMC_AT(row) : "memory");                                               \
    else if constexpr (N == 2)                                                                             \
      asm volatile("ldmatrix.sync.aligned.m8n8.x2" trans ".shared.b16 {%0, %1}, [%2];"                     \
                   : "=r"(r[0]), "=r"(r[1]) : GEMMC_AT(row) : "memory");                                   \
    else                                                                                                   \
      asm volatile("ldmatrix.sync.aligned.m8n8.x4" trans ".shared.b16 {%0, %1, %2, %3}, [%4];"             \
                   : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : GEMMC_AT(row) : "memory");           \
  }                                                                                                        \
  GEMMC_DEVICE void stmatrix##suffix(int, void *row, const uint32_t (&r)[4]) {                             \
    GEMMC_PTX("stmatrix.sync.aligned.m8n8.x4" trans ".shared.b16 [%0], {%1, %2, %3, %4};",                 \
              GEMMC_AT(row), "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]));                                  \
  }
GEMMC_MATRICES(, "")
GEMMC_MATRICES(_trans, ".trans")

// Halves travel as their bits. Narrowing rounds to even.

#define GEMMC_NARROW(type)                                                        \
  GEMMC_DEVICE uint16_t to_##type(float x) {                                      \
    uint16_t bits;                                                                \
    asm("cvt.rn." #type ".f32 %0, %1;" : "=h"(bits) : "f"(x));                    \
    return bits;                                                                  \
  }                                                                               \
  GEMMC_DEVICE uint32_t pack_##type(float low, float high) {                      \
    uint32_t pair;                                                                \
    asm("cvt.rn." #type "x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high)); \
    return pair;                                                                  \
  }
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
GEMMC_NARROW(f16)
GEMMC_NARROW(bf16)
#else  // Turing converts no pairs, and no bf16.
GEMMC_DEVICE uint16_t to_f16(float x) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
GEMMC_DEVICE uint16_t to_bf16(float x) {
  const uint32_t bits = __float_as_uint(x);
  return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
GEMMC_DEVICE uint32_t pack_f16(float low, float high) { return to_f16(low) | uint32_t(to_f16(high)) << 16; }
GEMMC_DEVICE uint32_t pack_bf16(float low, float high) { return to_bf16(low) | uint32_t(to_bf16(high)) << 16; }
#endif
GEMMC_DEVICE float from_f16(uint16_t bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
GEMMC_DEVICE float from_bf16(uint16_t bits) { return __uint_as_float(uint32_t(bits) << 16); }

// 2^x within 2 ULP, in one instruction. A subnormal result is 0.
GEMMC_DEVICE float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace gpu
#else
#include "simulated.h"
#endif

namespace gpu {
// wgmma's name for a tile in shared memory. The offsets are in bytes, and `swizzle` is 0, 32, 64 or 128.
GEMMC_DEVICE uint64_t wgmma_descriptor(const void *tile, uint32_t leading, uint32_t stride, int swizzle) {
  const uint64_t mode = swizzle == 128 ? 1 : swizzle == 64 ? 2 : swizzle == 32 ? 3 : 0;
  const uint64_t start = shared_address(tile) & 0x3FFFF;  // The bits above hold the block's rank in its cluster.
  return start >> 4 | uint64_t(leading >> 4) << 16 | uint64_t(stride >> 4) << 32 | mode << 62;
}
}  // namespace gpu
#endif
