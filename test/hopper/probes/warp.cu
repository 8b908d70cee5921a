// Warp-level primitives. rows[lane] is the byte offset in the tile that the lane passes to ldmatrix or stmatrix.
#include "probe.cuh"

constexpr int TILE = 1024;

template <int Count> __device__ void load_fragment(u32 (&r)[Count], const u8* tile, const int* rows, int trans) {
  u32 row = shared_address(tile) + rows[threadIdx.x];
  if (trans) ldmatrix_trans(r, row);
  else ldmatrix(r, row);
}

PROBE load_matrices(const u8* image, const int* rows, int trans, u32 (*x2)[2], u32 (*x4)[4]) {
  __shared__ __align__(128) u8 tile[TILE];
  block_copy(tile, image, TILE);
  load_fragment(x2[threadIdx.x], tile, rows, trans);
  load_fragment(x4[threadIdx.x], tile, rows, trans);
}

PROBE store_matrices(const u32 (*x4)[4], const int* rows, int trans, u8* image) {
  __shared__ __align__(128) u8 tile[TILE];
  block_copy(tile, image, TILE);
  u32 row = shared_address(tile) + rows[threadIdx.x];
  if (trans) stmatrix_trans(row, x4[threadIdx.x]);
  else stmatrix(row, x4[threadIdx.x]);
  block_copy(image, tile, TILE);
}

#define MMA(name, T)                                                                          \
  PROBE name(const u8* image, const int* a_rows, const int* b_rows, int trans_b, T (*d)[4]) { \
    __shared__ __align__(128) u8 tile[TILE];                                                  \
    block_copy(tile, image, TILE);                                                            \
    u32 a[4], b[2];                                                                           \
    load_fragment(a, tile, a_rows, 0);                                                        \
    load_fragment(b, tile, b_rows, trans_b);                                                  \
    mma_##name(d[threadIdx.x], a, b);                                                         \
  }
MMA(f16, float) MMA(bf16, float) MMA(tf32, float) MMA(s8, int)

PROBE f64(const double* a, const double* b, double (*d)[2]) { mma_f64(d[threadIdx.x], a[threadIdx.x], b[threadIdx.x]); }

PROBE pack(const float (*values)[2], u32* f16_pairs, u32* bf16_pairs) {
  auto [low, high] = values[threadIdx.x];
  f16_pairs[threadIdx.x] = pack_f16(low, high);
  bf16_pairs[threadIdx.x] = pack_bf16(low, high);
}

// Each lane copies within its own 16 bytes.
PROBE async_copy(const u8* memory, int size, const int* valid, u8* image) {
  __shared__ __align__(128) u8 tile[512];
  block_copy(tile, image, 512);
  u32 at = 16 * threadIdx.x, dst = shared_address(tile) + at;
  if (size == 4) cp_async<4>(dst, memory + at, valid[threadIdx.x]);
  if (size == 8) cp_async<8>(dst, memory + at, valid[threadIdx.x]);
  if (size == 16) cp_async<16>(dst, memory + at, valid[threadIdx.x]);
  cp_async_commit();
  cp_async_wait<0>();
  block_copy(image, tile, 512);
}
