// Hopper primitives, one PTX instruction each. Every string here runs in a probe: keep it so.
// The header includes nothing. Shared memory is named by 32-bit addresses. Build for sm_90a.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

struct alignas(128) TensorMap {
  u8 opaque[128];
};

#define HOPPER __device__ __forceinline__

HOPPER u32 shared_address(const void* p) { return u32(__cvta_generic_to_shared(p)); }
HOPPER void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// mbarrier

HOPPER void mbarrier_init(u32 bar, u32 count) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(bar), "r"(count) : "memory");
}
HOPPER void mbarrier_inval(u32 bar) { asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(bar) : "memory"); }
HOPPER void mbarrier_arrive(u32 bar) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(bar) : "memory");
}
HOPPER void mbarrier_expect_tx(u32 bar, u32 bytes) {
  asm volatile("mbarrier.expect_tx.shared::cta.b64 [%0], %1;" ::"r"(bar), "r"(bytes) : "memory");
}
HOPPER void mbarrier_arrive_expect_tx(u32 bar, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(bar), "r"(bytes) : "memory");
}
HOPPER bool mbarrier_test_wait(u32 bar, u32 parity) {
  u32 done;
  asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
               : "=r"(done) : "r"(bar), "r"(parity) : "memory");
  return done;
}
HOPPER bool mbarrier_try_wait(u32 bar, u32 parity) {
  u32 done;
  asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
               : "=r"(done) : "r"(bar), "r"(parity) : "memory");
  return done;
}

// TMA. Coordinates are element indices, innermost first.

HOPPER void tma_load(u32 dst, const TensorMap& map, u32 bar, int x) {
  asm volatile("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3}], [%2];"
               ::"r"(dst), "l"(&map), "r"(bar), "r"(x) : "memory");
}
HOPPER void tma_load(u32 dst, const TensorMap& map, u32 bar, int x, int y) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], [%2];"
               ::"r"(dst), "l"(&map), "r"(bar), "r"(x), "r"(y) : "memory");
}
HOPPER void tma_load(u32 dst, const TensorMap& map, u32 bar, int x, int y, int z) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%3, %4, %5}], [%2];"
               ::"r"(dst), "l"(&map), "r"(bar), "r"(x), "r"(y), "r"(z) : "memory");
}
HOPPER void tma_load(u32 dst, const TensorMap& map, u32 bar, int x, int y, int z, int w) {
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%3, %4, %5, %6}], [%2];"
               ::"r"(dst), "l"(&map), "r"(bar), "r"(x), "r"(y), "r"(z), "r"(w) : "memory");
}
HOPPER void tma_load_multicast(u32 dst, const TensorMap& map, u32 bar, int x, int y, u16 ranks) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
               " [%0], [%1, {%3, %4}], [%2], %5;"
               ::"r"(dst), "l"(&map), "r"(bar), "r"(x), "r"(y), "h"(ranks) : "memory");
}
HOPPER void bulk_load(u32 dst, const void* src, u32 bar, u32 bytes) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %3, [%2];"
               ::"r"(dst), "l"(src), "r"(bar), "r"(bytes) : "memory");
}
HOPPER void tma_store(const TensorMap& map, u32 src, int x, int y) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%2, %3}], [%1];"
               ::"l"(&map), "r"(src), "r"(x), "r"(y) : "memory");
}
HOPPER void tma_store(const TensorMap& map, u32 src, int x, int y, int z) {
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%2, %3, %4}], [%1];"
               ::"l"(&map), "r"(src), "r"(x), "r"(y), "r"(z) : "memory");
}
HOPPER void tma_reduce_add(const TensorMap& map, u32 src, int x, int y) {
  asm volatile("cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%0, {%2, %3}], [%1];"
               ::"l"(&map), "r"(src), "r"(x), "r"(y) : "memory");
}
HOPPER void bulk_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }
template <int Pending> HOPPER void bulk_wait_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}
template <int Pending> HOPPER void bulk_wait() {
  asm volatile("cp.async.bulk.wait_group %0;" ::"n"(Pending) : "memory");
}

// Clusters

HOPPER u32 cluster_rank() {
  u32 rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}
HOPPER u32 cluster_map(u32 address, u32 rank) {
  u32 remote;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(address), "r"(rank));
  return remote;
}
HOPPER void cluster_arrive() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }
HOPPER void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }
HOPPER void fence_mbarrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }
HOPPER void mbarrier_arrive_remote(u32 remote) {
  asm volatile("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(remote) : "memory");
}

// Register budget of a warpgroup

template <int Count> HOPPER void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count) : "memory");
}
template <int Count> HOPPER void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count) : "memory");
}

// wgmma

HOPPER void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
HOPPER void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Pending> HOPPER void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}
// Keeps the compiler from moving uses of a register across a wgmma fence or wait.
HOPPER void pin(float& r) { asm volatile("" : "+f"(r)::"memory"); }
HOPPER void pin(int& r) { asm volatile("" : "+r"(r)::"memory"); }

#define HOPPER_REGS4 "%0, %1, %2, %3"
#define HOPPER_REGS16 HOPPER_REGS4 ", %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define HOPPER_REGS32 HOPPER_REGS16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define HOPPER_REGS64 HOPPER_REGS32 ", %32, %33, %34, %35, %36, %37, " \
  "%38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, " \
  "%60, %61, %62, %63"
#define HOPPER_REGS128 HOPPER_REGS64 ", " \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, %85, " \
  "%86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, " \
  "%106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, " \
  "%124, %125, %126, %127"
#define HOPPER_BIND4(c, d, i) c(d[i]), c(d[i + 1]), c(d[i + 2]), c(d[i + 3])
#define HOPPER_BIND16(c, d, i) \
  HOPPER_BIND4(c, d, i), HOPPER_BIND4(c, d, i + 4), HOPPER_BIND4(c, d, i + 8), HOPPER_BIND4(c, d, i + 12)
#define HOPPER_BIND32(c, d, i) HOPPER_BIND16(c, d, i), HOPPER_BIND16(c, d, i + 16)
#define HOPPER_BIND64(c, d, i) HOPPER_BIND32(c, d, i), HOPPER_BIND32(c, d, i + 32)
#define HOPPER_BIND128(c, d, i) HOPPER_BIND64(c, d, i), HOPPER_BIND64(c, d, i + 64)
#define HOPPER_AB4 "%4, %5"
#define HOPPER_AB16 "%16, %17"
#define HOPPER_AB32 "%32, %33"
#define HOPPER_AB64 "%64, %65"
#define HOPPER_AB128 "%128, %129"
#define HOPPER_SCALE4 "%6"
#define HOPPER_SCALE16 "%18"
#define HOPPER_SCALE32 "%34"
#define HOPPER_SCALE64 "%66"
#define HOPPER_SCALE128 "%130"

// A and B by descriptor. `count` is N / 2; `flags` is what the type takes of scale-a, scale-b, trans-a, trans-b.
#define HOPPER_WGMMA(name, T, c, count, op, flags)                                                        \
  HOPPER void name(T (&d)[count], u64 a, u64 b, u32 scale_d) {                                            \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, " HOPPER_SCALE##count ", 0; wgmma.mma_async.sync.aligned." op \
                 " {" HOPPER_REGS##count "}, " HOPPER_AB##count ", p" flags "; }"                         \
                 : HOPPER_BIND##count(c, d, 0) : "l"(a), "l"(b), "r"(scale_d) : "memory");                \
  }
HOPPER_WGMMA(wgmma_f16, float, "+f", 16, "m64n32k16.f32.f16.f16", ", 1, 1, 0, 0")
HOPPER_WGMMA(wgmma_f16_nega, float, "+f", 16, "m64n32k16.f32.f16.f16", ", -1, 1, 0, 0")
HOPPER_WGMMA(wgmma_f16_ta, float, "+f", 16, "m64n32k16.f32.f16.f16", ", 1, 1, 1, 0")
HOPPER_WGMMA(wgmma_f16_tb, float, "+f", 16, "m64n32k16.f32.f16.f16", ", 1, 1, 0, 1")
HOPPER_WGMMA(wgmma_f16_ta_tb_n128, float, "+f", 64, "m64n128k16.f32.f16.f16", ", 1, 1, 1, 1")
HOPPER_WGMMA(wgmma_bf16, float, "+f", 16, "m64n32k16.f32.bf16.bf16", ", 1, 1, 0, 0")
HOPPER_WGMMA(wgmma_bf16_n8, float, "+f", 4, "m64n8k16.f32.bf16.bf16", ", 1, 1, 0, 0")
HOPPER_WGMMA(wgmma_bf16_n64, float, "+f", 32, "m64n64k16.f32.bf16.bf16", ", 1, 1, 0, 0")
HOPPER_WGMMA(wgmma_bf16_n128, float, "+f", 64, "m64n128k16.f32.bf16.bf16", ", 1, 1, 0, 0")
HOPPER_WGMMA(wgmma_bf16_n256, float, "+f", 128, "m64n256k16.f32.bf16.bf16", ", 1, 1, 0, 0")
HOPPER_WGMMA(wgmma_bf16_tb_n256, float, "+f", 128, "m64n256k16.f32.bf16.bf16", ", 1, 1, 0, 1")
HOPPER_WGMMA(wgmma_tf32, float, "+f", 16, "m64n32k8.f32.tf32.tf32", ", 1, 1")
HOPPER_WGMMA(wgmma_e4m3, float, "+f", 16, "m64n32k32.f32.e4m3.e4m3", ", 1, 1")
HOPPER_WGMMA(wgmma_s8, int, "+r", 16, "m64n32k32.s32.s8.s8", "")
HOPPER_WGMMA(wgmma_s8_n256, int, "+r", 128, "m64n256k32.s32.s8.s8", "")
HOPPER_WGMMA(wgmma_s8_sat, int, "+r", 16, "m64n32k32.s32.s8.s8.satfinite", "")

// A in registers.
#define HOPPER_WGMMA_RA(name, T, c, op, flags)                                                            \
  HOPPER void name(T (&d)[16], const u32 (&a)[4], u64 b, u32 scale_d) {                                   \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %21, 0; wgmma.mma_async.sync.aligned." op                \
                 " {" HOPPER_REGS16 "}, {%16, %17, %18, %19}, %20, p" flags "; }"                         \
                 : HOPPER_BIND16(c, d, 0) : HOPPER_BIND4("r", a, 0), "l"(b), "r"(scale_d) : "memory");    \
  }
HOPPER_WGMMA_RA(wgmma_f16_ra, float, "+f", "m64n32k16.f32.f16.f16", ", 1, 1, 0")
HOPPER_WGMMA_RA(wgmma_bf16_ra_tb, float, "+f", "m64n32k16.f32.bf16.bf16", ", 1, 1, 1")
HOPPER_WGMMA_RA(wgmma_tf32_ra, float, "+f", "m64n32k8.f32.tf32.tf32", ", 1, 1")
HOPPER_WGMMA_RA(wgmma_s8_ra, int, "+r", "m64n32k32.s32.s8.s8", "")

// Warp-level primitives

#define HOPPER_MMA(name, T, c, op)                                                                        \
  HOPPER void name(T (&d)[4], const u32 (&a)[4], const u32 (&b)[2]) {                                     \
    asm volatile("mma.sync.aligned." op " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : HOPPER_BIND4(c, d, 0) : HOPPER_BIND4("r", a, 0), "r"(b[0]), "r"(b[1]));                \
  }
HOPPER_MMA(mma_f16, float, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
HOPPER_MMA(mma_bf16, float, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
HOPPER_MMA(mma_tf32, float, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
HOPPER_MMA(mma_s8, int, "+r", "m16n8k32.row.col.s32.s8.s8.s32")
HOPPER void mma_f64(double (&d)[2], double a, double b) {
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
               : "+d"(d[0]), "+d"(d[1]) : "d"(a), "d"(b));
}

// Two values narrowed into one register, as stmatrix takes them.
#define HOPPER_PACK(type)                                                                                 \
  HOPPER u32 pack_##type(float low, float high) {                                                         \
    u32 pair;                                                                                             \
    asm("cvt.rn." #type "x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));                         \
    return pair;                                                                                          \
  }
HOPPER_PACK(f16)
HOPPER_PACK(bf16)

#define HOPPER_MATRIX_MOVES(suffix, trans)                                                                \
  HOPPER void ldmatrix##suffix(u32 (&r)[2], u32 row) {                                                    \
    asm volatile("ldmatrix.sync.aligned.m8n8.x2" trans ".shared.b16 {%0, %1}, [%2];"                      \
                 : "=r"(r[0]), "=r"(r[1]) : "r"(row) : "memory");                                         \
  }                                                                                                       \
  HOPPER void ldmatrix##suffix(u32 (&r)[4], u32 row) {                                                    \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" trans ".shared.b16 {%0, %1, %2, %3}, [%4];"              \
                 : HOPPER_BIND4("=r", r, 0) : "r"(row) : "memory");                                       \
  }                                                                                                       \
  HOPPER void stmatrix##suffix(u32 row, const u32 (&r)[4]) {                                              \
    asm volatile("stmatrix.sync.aligned.m8n8.x4" trans ".shared.b16 [%0], {%1, %2, %3, %4};"              \
                 ::"r"(row), HOPPER_BIND4("r", r, 0) : "memory");                                         \
  }
HOPPER_MATRIX_MOVES(, "")
HOPPER_MATRIX_MOVES(_trans, ".trans")

// Writes `Size` bytes, of which the first `valid` come from `src`.
template <int Size> HOPPER void cp_async(u32 dst, const void* src, u32 valid) {
  if constexpr (Size == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(dst), "l"(src), "r"(valid) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;"
                 ::"r"(dst), "l"(src), "r"(valid), "n"(Size) : "memory");
}
HOPPER void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int Pending> HOPPER void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}
