// The second body of primitives.cuh and host.cuh, in host C++. What is only declared here is in the sim_*.h files,
// which are built once into a library that all simulated kernels share.
#pragma once

#define GEMMC_DEVICE static inline
#define GEMMC_KERNEL(...) static
#define GEMMC_MAP const gpu::TensorMap
#define GEMMC_EXPORT(kernel) \
  extern "C" void gemmc_kernel_##kernel(void *const *arguments) { gpu::sim::unpack(kernel, arguments); }

namespace gpu {
struct WgmmaShape { Element element; int n; bool transpose_a, transpose_b; };

namespace sim {
enum Id { THREAD_ID, BLOCK_ID, BLOCK_DIM, GRID_DIM, CLUSTER_ID, CLUSTER_COUNT, CLUSTER_BLOCK_ID, CLUSTER_DIM };
int id(Id which, int axis);
void access(int site, const void *at, int bytes, bool writes);
void atomic_access(int site, const void *at, int bytes);
void tma_load(int site, void *to, const TensorMap &map, void *bar, const int *at, int rank, uint32_t ranks);
void tma_store(int site, const void *from, const TensorMap &map, const int *at, int rank);
void tma_wait(int left, bool written);
void cp_async(int site, void *to, const void *from, uint32_t bytes, uint32_t valid);
void cp_async_wait(int left);
void setmaxnreg(int site, int count, bool more);
void wgmma(int site, WgmmaShape shape, void *d, const uint32_t *a_registers, uint64_t a, uint64_t b, bool accumulate);
void wgmma_wait(int site, int left);
void wgmma_collect(int site, void *d, int count, bool needed);
void mma(int site, Element element, void *d, const uint32_t *a, const uint32_t *b);
void mma(int site, double *d, const double *a, double b);
void move_matrices(int site, const void *row, const uint32_t *registers, int count, bool transposed, bool writes);
int launch(int site, const Launch &shape, void (*body)(void *const *), void *const *arguments);

template <class To, class From> To bit_cast(const From &from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}
template <class Kernel, class... Bound> void bind(Kernel kernel, void (*)(), void *const *, const Bound &...bound) {
  kernel(bound...);
}
template <class Kernel, class First, class... Rest, class... Bound>
void bind(Kernel kernel, void (*)(First, Rest...), void *const *next, const Bound &...bound) {
  First first;
  memcpy(&first, *next, sizeof first);
  bind(kernel, static_cast<void (*)(Rest...)>(nullptr), next + 1, bound..., first);
}
// Calls a kernel, given a pointer to each of its arguments.
template <class Kernel> void unpack(Kernel kernel, void *const *arguments) { bind(kernel, kernel, arguments); }
template <class T> struct Exactly { using Type = T; };
}  // namespace sim

inline void follow() {}
inline int thread_id(int axis) { return sim::id(sim::THREAD_ID, axis); }
inline int block_id(int axis) { return sim::id(sim::BLOCK_ID, axis); }
inline int block_dim(int axis) { return sim::id(sim::BLOCK_DIM, axis); }
inline int grid_dim(int axis) { return sim::id(sim::GRID_DIM, axis); }
inline int cluster_id(int axis) { return sim::id(sim::CLUSTER_ID, axis); }
inline int cluster_count(int axis) { return sim::id(sim::CLUSTER_COUNT, axis); }
inline int cluster_block_id(int axis) { return sim::id(sim::CLUSTER_BLOCK_ID, axis); }
inline int cluster_dim(int axis) { return sim::id(sim::CLUSTER_DIM, axis); }
int cluster_rank();

char *shared_memory();
uint32_t shared_address(const void *p);
template <class T> T load(int site, const T *from) { return sim::access(site, from, sizeof(T), false), *from; }
template <class T> void store(int site, T *to, T value) { sim::access(site, to, sizeof(T), true), *to = value; }
template <class T> T atomic_add(int site, T *to, T value) {
  sim::atomic_access(site, to, sizeof(T));
  const T before = *to;
  return *to = before + value, before;
}
void trap(int site);
inline float quick_exp2(float x) { return x < -126 ? 0 : exp2f(x); }

void barrier(int site);
void barrier(int site, int id, int threads);
void warp_barrier(int site);
void cluster_arrive(int site);
void cluster_wait(int site);
void fence_proxy_async(int site);
inline void fence_mbarrier_init(int) {}
bool elect(int site);
uint32_t shuffle(int site, uint32_t value, int lane);

void mbarrier_init(int site, void *bar, uint32_t count);
void mbarrier_arrive_expect_tx(int site, void *bar, uint32_t bytes);
inline void mbarrier_arrive(int site, void *bar) { mbarrier_arrive_expect_tx(site, bar, 0); }
void mbarrier_arrive_remote(int site, void *bar, uint32_t rank);
bool mbarrier_test(int site, void *bar, uint32_t parity);
void mbarrier_wait(int site, void *bar, uint32_t parity);

template <int Rank>
void tma_multicast(int site, void *to, const TensorMap &map, void *bar, const int (&at)[Rank], uint16_t ranks) {
  sim::tma_load(site, to, map, bar, at, Rank, ranks);
}
template <int Rank> void tma_load(int site, void *to, const TensorMap &map, void *bar, const int (&at)[Rank]) {
  tma_multicast(site, to, map, bar, at, 1 << cluster_rank());
}
template <int Rank> void tma_store(int site, const void *from, const TensorMap &map, const int (&at)[Rank]) {
  sim::tma_store(site, from, map, at, Rank);
}
inline void tma_prefetch_map(int, const TensorMap &) {}
void tma_commit(int site);
template <int Left> void tma_wait(int) { sim::tma_wait(Left, true); }
template <int Left> void tma_wait_read(int) { sim::tma_wait(Left, false); }

template <int Bytes> void cp_async(int site, void *to, const void *from, uint32_t valid) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16);
  sim::cp_async(site, to, from, Bytes, valid);
}
void cp_async_commit(int site);
template <int Left> void cp_async_wait(int) { sim::cp_async_wait(Left); }

template <int Count> void setmaxnreg_dec(int site) { sim::setmaxnreg(site, Count, false); }
template <int Count> void setmaxnreg_inc(int site) { sim::setmaxnreg(site, Count, true); }
void wgmma_fence(int site);
void wgmma_commit(int site);
template <int Left> void wgmma_wait(int site) { sim::wgmma_wait(site, Left); }
template <class T, int N> void wgmma_pin(T (&d)[N]) { sim::wgmma_collect(0, d, N, false); }
template <class T, int N> void wgmma_result(int site, T (&d)[N]) { sim::wgmma_collect(site, d, N, true); }
inline void wgmma(int site, WgmmaShape shape, void *d, uint64_t a, uint64_t b, int accumulate) {
  sim::wgmma(site, shape, d, nullptr, a, b, accumulate);
}
inline void wgmma(int site, WgmmaShape shape, void *d, const uint32_t (&a)[4], uint64_t b, int accumulate) {
  sim::wgmma(site, shape, d, a, 0, b, accumulate);
}

// A smaller shape is the corner of the largest, with zeros in the other registers.
template <Element E, class T, int D, class Word, int A, int B>
void mma(int site, T (&d)[D], const Word (&a)[A], const Word (&b)[B]) {
  T sums[4] = {};
  Word left[4] = {}, right[2] = {};
  memcpy(sums, d, sizeof d), memcpy(left, a, sizeof a), memcpy(right, b, sizeof b);
  if constexpr (E == F64) sim::mma(site, sums, left, right[0]);
  else sim::mma(site, E, sums, left, right);
  memcpy(d, sums, sizeof d);
}
template <int N> void ldmatrix(int site, uint32_t (&r)[N], const void *row) {
  sim::move_matrices(site, row, r, N, false, false);
}
template <int N> void ldmatrix_trans(int site, uint32_t (&r)[N], const void *row) {
  sim::move_matrices(site, row, r, N, true, false);
}
inline void stmatrix(int site, void *row, const uint32_t (&r)[4]) { sim::move_matrices(site, row, r, 4, false, true); }
inline void stmatrix_trans(int site, void *row, const uint32_t (&r)[4]) {
  sim::move_matrices(site, row, r, 4, true, true);
}

uint16_t to_f16(float x);
uint16_t to_bf16(float x);
float from_f16(uint16_t bits);
inline float from_bf16(uint16_t bits) { return sim::bit_cast<float>(uint32_t(bits) << 16); }
inline uint32_t pack_f16(float low, float high) { return to_f16(low) | uint32_t(to_f16(high)) << 16; }
inline uint32_t pack_bf16(float low, float high) { return to_bf16(low) | uint32_t(to_bf16(high)) << 16; }

// The host. Every call has finished when it returns, and a failure returns 1.

using Stream = void *;
int allocate(int site, Stream, void **memory, int64_t bytes);
int release(int site, Stream, void *memory);
int copy(int site, Stream, void *to, const void *from, int64_t bytes);
inline int synchronize(int, Stream) { return 0; }
inline int multiprocessors(int, int *count) { return *count = 132, 0; }  // As many as an H100 has.
int make_tensor_map(int site, TensorMap *map, const TensorMapSpec &spec);
template <class... Parameters>
int launch(int site, Stream, void (*kernel)(Parameters...), const Launch &shape,
           typename sim::Exactly<Parameters>::Type... arguments) {
  auto call = [&] { kernel(arguments...); };
  void *const closure = &call;
  return sim::launch(site, shape, [](void *const *held) { (*static_cast<decltype(call) *>(*held))(); }, &closure);
}
}  // namespace gpu
