// The probes again, written in the primitives, so that the simulator can replay what the card recorded.
using namespace gpu;

GEMMC_DEVICE void block_copy(char *to, const char *from, int bytes) {
  barrier(HERE);
  for (int i = thread_id(0); i < bytes; i += block_dim(0)) store(HERE, to + i, load(HERE, from + i));
  fence_proxy_async(HERE);
  barrier(HERE);
}

GEMMC_DEVICE void cluster_sync() { cluster_arrive(HERE), cluster_wait(HERE); }

template <class Act> GEMMC_DEVICE void with_coordinates(int rank, const int *at, Act act) {
  if (rank == 1) act(reinterpret_cast<const int(&)[1]>(*at));
  if (rank == 2) act(reinterpret_cast<const int(&)[2]>(*at));
  if (rank == 3) act(reinterpret_cast<const int(&)[3]>(*at));
  if (rank == 4) act(reinterpret_cast<const int(&)[4]>(*at));
}

// Loads a box that credits `credit` bytes, or stores one if that is 0.
GEMMC_KERNEL(32) void move_box(GEMMC_MAP map, int rank, const int *at, int offset, int credit, char *image) {
  char *tile = shared_memory(), *bar = tile + 4096;
  if (thread_id(0) == 0) mbarrier_init(HERE, bar, 1);
  block_copy(tile, image, 4096);
  if (thread_id(0) == 0 && credit) {
    mbarrier_arrive_expect_tx(HERE, bar, credit);
    with_coordinates(rank, at, [&](auto &xs) { tma_load(HERE, tile + offset, map, bar, xs); });
    mbarrier_wait(HERE, bar, 0);
  } else if (thread_id(0) == 0) {
    with_coordinates(rank, at, [&](auto &xs) { tma_store(HERE, tile + offset, map, xs); });
    tma_commit(HERE);
    tma_wait<0>(HERE);
  }
  block_copy(image, tile, 4096);
}
GEMMC_EXPORT(move_box)

// A step arrives and expects that many bytes or, if negative, loads that many in boxes of 16.
GEMMC_KERNEL(1) void script(GEMMC_MAP map, int count, int length, const int *steps, int (*passes)[2]) {
  char *bar = shared_memory(), *to = bar;
  mbarrier_init(HERE, bar, count);
  for (int i = 0; i <= length; i++) {
    for (int pause = 0; pause < 20; pause++) barrier(HERE);
    for (int parity = 0; parity < 2; parity++) passes[i][parity] = mbarrier_test(HERE, bar, parity);
    if (i < length && steps[i] >= 0) mbarrier_arrive_expect_tx(HERE, bar, steps[i]);
    for (int left = i < length ? -steps[i] : 0; left > 0; left -= 16) tma_load(HERE, to += 128, map, bar, {0});
  }
}
GEMMC_EXPORT(script)

struct Step { uint64_t a, b, accumulate; };

template <class T, int Count, class A>
GEMMC_DEVICE void chain(void (*wgmma)(int, T (&)[Count], A, uint64_t, int), const char *image, int bytes,
                        const Step *steps, int length, const uint32_t (*a)[4], void *sums) {
  block_copy(shared_memory(), image, bytes);
  const uint64_t base = wgmma_descriptor(shared_memory(), 0, 0, 0);
  T d[Count], *mine = static_cast<T *>(sums) + thread_id(0) * Count;
  for (int j = 0; j < Count; j++) d[j] = mine[j];
  wgmma_pin(d);
  wgmma_fence(HERE);
  for (int i = 0; i < length; i++) {
    if constexpr (sizeof(A) == 16) wgmma(HERE, d, a[thread_id(0)], steps[i].b + base, steps[i].accumulate);
    else wgmma(HERE, d, steps[i].a + base, steps[i].b + base, steps[i].accumulate);
  }
  wgmma_commit(HERE);
  wgmma_wait<0>(HERE);
  wgmma_result(HERE, d);
  for (int j = 0; j < Count; j++) mine[j] = d[j];
}
#define CHAIN(name)                                                                                       \
  GEMMC_KERNEL(128)                                                                                       \
  void run_##name(const char *image, int bytes, const Step *steps, int n, const uint32_t (*a)[4], void *d) { \
    chain(name, image, bytes, steps, n, a, d);                                                            \
  }                                                                                                       \
  GEMMC_EXPORT(run_##name)

template <int N> GEMMC_DEVICE void fragment(uint32_t (&r)[N], const int *rows, int transposed) {
  if (transposed) ldmatrix_trans(HERE, r, shared_memory() + rows[thread_id(0)]);
  else ldmatrix(HERE, r, shared_memory() + rows[thread_id(0)]);
}

GEMMC_KERNEL(32)
void load_matrices(const char *image, const int *rows, int transposed, uint32_t (*x2)[2], uint32_t (*x4)[4]) {
  block_copy(shared_memory(), image, 1024);
  fragment(x2[thread_id(0)], rows, transposed);
  fragment(x4[thread_id(0)], rows, transposed);
}
GEMMC_EXPORT(load_matrices)

GEMMC_KERNEL(32) void store_matrices(const uint32_t (*x4)[4], const int *rows, int transposed, char *image) {
  block_copy(shared_memory(), image, 1024);
  if (transposed) stmatrix_trans(HERE, shared_memory() + rows[thread_id(0)], x4[thread_id(0)]);
  else stmatrix(HERE, shared_memory() + rows[thread_id(0)], x4[thread_id(0)]);
  block_copy(image, shared_memory(), 1024);
}
GEMMC_EXPORT(store_matrices)

GEMMC_KERNEL(32) void warp_mma(int element, const char *image, const int *a_rows, const int *b_rows, int tb, void *d) {
  block_copy(shared_memory(), image, 1024);
  uint32_t a[4], b[2];
  fragment(a, a_rows, 0);
  fragment(b, b_rows, tb);
  if (element == F16) mma<F16>(HERE, static_cast<float(*)[4]>(d)[thread_id(0)], a, b);
  if (element == BF16) mma<BF16>(HERE, static_cast<float(*)[4]>(d)[thread_id(0)], a, b);
  if (element == S8) mma<S8>(HERE, static_cast<int32_t(*)[4]>(d)[thread_id(0)], a, b);
}
GEMMC_EXPORT(warp_mma)

GEMMC_KERNEL(1) void narrow(int pairs, const float *values, uint32_t *f16, uint32_t *bf16) {
  for (int i = 0; i < pairs; i++) {
    f16[i] = pack_f16(values[2 * i], values[2 * i + 1]);
    bf16[i] = pack_bf16(values[2 * i], values[2 * i + 1]);
  }
}
GEMMC_EXPORT(narrow)

GEMMC_KERNEL(1) void widen(float *f16, float *bf16) {
  for (int bits = 0; bits < 1 << 16; bits++) f16[bits] = from_f16(bits), bf16[bits] = from_bf16(bits);
}
GEMMC_EXPORT(widen)

GEMMC_KERNEL(32) void async_copy(const char *memory, int size, const int *valid, char *image) {
  block_copy(shared_memory(), image, 512);
  const int lane = thread_id(0);
  if (size == 4) cp_async<4>(HERE, shared_memory() + 16 * lane, memory + 16 * lane, valid[lane]);
  if (size == 8) cp_async<8>(HERE, shared_memory() + 16 * lane, memory + 16 * lane, valid[lane]);
  if (size == 16) cp_async<16>(HERE, shared_memory() + 16 * lane, memory + 16 * lane, valid[lane]);
  cp_async_commit(HERE);
  cp_async_wait<0>(HERE);
  block_copy(image, shared_memory(), 512);
}
GEMMC_EXPORT(async_copy)

GEMMC_KERNEL(1) void addresses(uint32_t *ranks, uint32_t *own) {
  const int x = cluster_id(0) * cluster_dim(0) + cluster_block_id(0);
  const int at = block_id(1) * cluster_count(0) * cluster_dim(0) + x;
  ranks[at] = cluster_rank(), own[at] = shared_address(shared_memory());
}
GEMMC_EXPORT(addresses)

GEMMC_KERNEL(1) void remote_arrive(int count, const int *masks, int *passes) {
  mbarrier_init(HERE, shared_memory(), count);
  fence_mbarrier_init(HERE);
  cluster_sync();
  for (int rank = 0; rank < 4; rank++)
    if (masks[cluster_rank()] >> rank & 1) mbarrier_arrive_remote(HERE, shared_memory(), rank);
  cluster_sync();
  passes[cluster_rank()] = mbarrier_test(HERE, shared_memory(), 0);
}
GEMMC_EXPORT(remote_arrive)

GEMMC_KERNEL(1) void multicast(GEMMC_MAP map, const int *masks, const int *credits, char (*images)[2048]) {
  const int rank = cluster_rank();
  char *tile = shared_memory(), *bar = tile + 2048;
  mbarrier_init(HERE, bar, 1);
  block_copy(tile, images[rank], 2048);
  cluster_sync();
  if (masks[rank]) tma_multicast(HERE, tile + 512 * rank, map, bar, {0, 4 * rank}, masks[rank]);
  mbarrier_arrive_expect_tx(HERE, bar, credits[rank]);
  mbarrier_wait(HERE, bar, 0);
  block_copy(images[rank], tile, 2048);
}
GEMMC_EXPORT(multicast)

template <int Words> GEMMC_DEVICE void touch(int writes, char *at) {
  if (writes) store(HERE, reinterpret_cast<Pack<uint32_t, Words> *>(at), {});
  else load(HERE, reinterpret_cast<Pack<uint32_t, Words> *>(at));
}

// A size of 0 stands for a matrix move.
GEMMC_KERNEL(32) void banks(int writes, int size, const int *offsets) {
  char *at = shared_memory() + offsets[thread_id(0)];
  uint32_t r[4] = {};
  if (size == 4) touch<1>(writes, at);
  if (size == 8) touch<2>(writes, at);
  if (size == 16) touch<4>(writes, at);
  if (size == 0) writes ? stmatrix(HERE, at, r) : ldmatrix(HERE, r, at);
}
GEMMC_EXPORT(banks)
