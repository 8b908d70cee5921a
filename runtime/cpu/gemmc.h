/* What gemmc's C needs beyond the language: memory that a failed call cannot leak, and partial vectors.
   It needs GCC or Clang. */
#include <stddef.h>
#include <stdint.h>

#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-label"
#pragma GCC diagnostic ignored "-Wpsabi"
#if !defined(__clang__) && __GNUC__ >= 12 /* Otherwise GCC may spill in a sum's loop for the sake of the code around it. */
#pragma GCC optimize("ira-region=all")
#endif
#define GEMMC_INLINE static inline __attribute__((always_inline))
#define GEMMC_CALLED static __attribute__((noinline))
#define GEMMC_PRAGMA(...) _Pragma(#__VA_ARGS__)

/* The same pointer, of which the optimizer knows nothing. */
#define GEMMC_OPAQUE(pointer) ({ __auto_type hidden = (pointer); __asm__("" : "+r"(hidden)); hidden; })

#ifndef GEMMC_OUTLINED /* A kernel or the body of a parallel loop, which may be built from a file of its own. */
#define GEMMC_OUTLINED static
#endif

GEMMC_INLINE int64_t gemmc_min(int64_t a, int64_t b) { return a < b ? a : b; }
GEMMC_INLINE int64_t gemmc_max(int64_t a, int64_t b) { return a > b ? a : b; }
GEMMC_INLINE int64_t gemmc_div(int64_t a, int64_t b) { return b == -1 ? (int64_t)-(uint64_t)a : a / b; }
GEMMC_INLINE int64_t gemmc_rem(int64_t a, int64_t b) { return b == -1 ? 0 : a % b; }
GEMMC_INLINE int64_t gemmc_floordiv(int64_t a, int64_t b) { return gemmc_div(a, b) - (gemmc_rem(a, b) && (a ^ b) < 0); }
GEMMC_INLINE int64_t gemmc_ceildiv(int64_t a, int64_t b) { return gemmc_div(a, b) + (gemmc_rem(a, b) && (a ^ b) >= 0); }
GEMMC_INLINE int64_t gemmc_mod(int64_t a, int64_t b) { return a - gemmc_floordiv(a, b) * b; }

/* A product of sizes, or -1 if it overflows or a factor is negative. */
GEMMC_INLINE int64_t gemmc_times(int64_t a, int64_t b) {
  int64_t product;
  return a < 0 || b < 0 || __builtin_mul_overflow(a, b, &product) ? -1 : product;
}

/* One call from outside: its threads, its first failure, and the blocks that it has allocated and not freed. */
typedef struct gemmc_block { struct gemmc_block *next; void *data; size_t bytes; int64_t serial; } gemmc_block;
typedef struct { int threads, failure; char lock; gemmc_block *blocks; struct gemmc_pool *pool; int64_t serials; } gemmc_call;

GEMMC_INLINE void gemmc_fail(gemmc_call *call, int number) { __atomic_store_n(&call->failure, number, __ATOMIC_RELAXED); }
GEMMC_INLINE int gemmc_failed(gemmc_call *call) { return __atomic_load_n(&call->failure, __ATOMIC_RELAXED); }

/* glibc gives free memory back to the system once there is twice as much as the largest block that was ever freed.
   A call's scratch and result together often exceed that, and would be paged in again for each call. */
__attribute__((constructor)) static void gemmc_keep_heap(void) {
  void *volatile large = __builtin_malloc(16 << 20);
  __builtin_free(large);
}

static void *gemmc_adopt(gemmc_call *call, gemmc_block *block) {
  while (__atomic_test_and_set(&call->lock, __ATOMIC_ACQUIRE)) {}
  block->next = call->blocks;
  block->serial = ++call->serials;
  call->blocks = block;
  __atomic_clear(&call->lock, __ATOMIC_RELEASE);
  return block->data;
}

static void *gemmc_alloc(gemmc_call *call, int64_t bytes) {
  gemmc_block *block = bytes < 0 || bytes > INT64_MAX / 2 ? NULL : __builtin_malloc(sizeof *block + 63 + bytes);
  if (!block) return NULL;
  block->data = (void *)(((uintptr_t)(block + 1) + 63) & -(uintptr_t)64);
  block->bytes = bytes;
  return gemmc_adopt(call, block);
}

/* The link to the allocation around an address, or to nothing. The caller holds the lock. */
static gemmc_block **gemmc_find(gemmc_call *call, const void *data) {
  gemmc_block **link = &call->blocks;
  while (*link && (uintptr_t)data - (uintptr_t)(*link)->data > (*link)->bytes) link = &(*link)->next;
  return link;
}

/* The number of the allocation around an address, or 0. */
static int64_t gemmc_serial(gemmc_call *call, const void *data) {
  while (__atomic_test_and_set(&call->lock, __ATOMIC_ACQUIRE)) {}
  const gemmc_block *block = *gemmc_find(call, data);
  const int64_t serial = block ? block->serial : 0;
  __atomic_clear(&call->lock, __ATOMIC_RELEASE);
  return serial;
}

/* Takes the allocation around an address out of the call's care. Returns what to free(), or NULL if there is none. */
static void *gemmc_release(gemmc_call *call, const void *data) {
  while (__atomic_test_and_set(&call->lock, __ATOMIC_ACQUIRE)) {}
  gemmc_block **link = gemmc_find(call, data), *block = *link;
  if (block) *link = block->next;
  __atomic_clear(&call->lock, __ATOMIC_RELEASE);
  return block;
}

static int gemmc_free(gemmc_call *call, const void *data) {
  void *block = gemmc_release(call, data);
  int owned = block != NULL;
  __builtin_free(block);
  return owned;
}

/* An arena is taken from where the last call left it. A call that finds none there makes its own. */
GEMMC_INLINE gemmc_block *gemmc_swap(gemmc_block **spare, gemmc_block *block) { return __atomic_exchange_n(spare, block, __ATOMIC_ACQ_REL); }

static void *gemmc_reuse(gemmc_call *call, gemmc_block **spare, int64_t bytes) {
  gemmc_block *block = gemmc_swap(spare, NULL);
  return block ? gemmc_adopt(call, block) : gemmc_alloc(call, bytes);
}

static void gemmc_keep(gemmc_call *call, gemmc_block **spare, const void *data) {
  __builtin_free(gemmc_swap(spare, gemmc_release(call, data)));
}

GEMMC_INLINE int gemmc_finish(gemmc_call *call) {
  while (call->blocks) gemmc_free(call, call->blocks->data);
  return call->failure;
}

#if defined(__clang__) || __GNUC__ >= 12
#define GEMMC_SHUFFLE(type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define GEMMC_SHUFFLE(type, a, b, ...) ({ \
  const int picks[] = {__VA_ARGS__}, n = sizeof a / sizeof a[0]; type picked; \
  GEMMC_PRAGMA(GCC unroll 16) for (size_t i = 0; i < sizeof picks / sizeof *picks; i++) \
    picked[i] = picks[i] < n ? a[picks[i] % n] : b[picks[i] % n]; \
  picked; })
#endif

/* Move the first `count` elements of a vector, and touch no memory beyond them. The other lanes load as zero. */
#define GEMMC_BYTES(size) char __attribute__((vector_size(size)))
#define GEMMC_SHORTS(size) short __attribute__((vector_size(size)))
#define GEMMC_INTS(size) int __attribute__((vector_size(size)))
#define GEMMC_LONGS(size) long long __attribute__((vector_size(size)))
#define GEMMC_WORD_MASKS(lanes, low, bytes) \
  const GEMMC_INTS(32) lanes = (GEMMC_INTS(32)){0, 4, 8, 12, 16, 20, 24, 28} < (int)bytes; \
  const GEMMC_INTS(16) low = {lanes[0], lanes[1], lanes[2], lanes[3]}
#define GEMMC_LOAD_AS(type, value) do { type part = value; __builtin_memcpy(vector, &part, size); return; } while (0)
#define GEMMC_STORE_AS(type, store) do { type part = {0}; __builtin_memcpy(&part, vector, size); store; return; } while (0)

GEMMC_INLINE void gemmc_load_part(void *vector, size_t size, const void *from, int64_t count, int64_t element) {
  const int64_t bytes = gemmc_max(0, gemmc_min(count, size / element)) * element;
#if defined(__AVX512BW__) && defined(__AVX512VL__) && defined(__BMI2__)
  const uint64_t mask = __builtin_ia32_bzhi_di(~0ull, bytes);
  if (size <= 16) GEMMC_LOAD_AS(GEMMC_BYTES(16), __builtin_ia32_loaddquqi128_mask(from, (GEMMC_BYTES(16)){0}, mask));
  if (size == 32) GEMMC_LOAD_AS(GEMMC_BYTES(32), __builtin_ia32_loaddquqi256_mask(from, (GEMMC_BYTES(32)){0}, mask));
  if (size == 64) GEMMC_LOAD_AS(GEMMC_BYTES(64), __builtin_ia32_loaddquqi512_mask(from, (GEMMC_BYTES(64)){0}, mask));
#endif
  if (bytes == (int64_t)size) { __builtin_memcpy(vector, from, size); return; }
#ifdef __AVX2__
  GEMMC_WORD_MASKS(lanes, low, bytes);
  if (element >= 4 && size == 16) GEMMC_LOAD_AS(GEMMC_INTS(16), __builtin_ia32_maskloadd(from, low));
  if (element >= 4 && size == 32) GEMMC_LOAD_AS(GEMMC_INTS(32), __builtin_ia32_maskloadd256(from, lanes));
#endif
  char part[64] = {0};
  __builtin_memcpy(part, from, bytes);
  __builtin_memcpy(vector, part, size);
}

GEMMC_INLINE void gemmc_store_part(const void *vector, size_t size, void *to, int64_t count, int64_t element) {
  const int64_t bytes = gemmc_max(0, gemmc_min(count, size / element)) * element;
#if defined(__AVX512BW__) && defined(__AVX512VL__)
  const uint64_t mask = bytes == 64 ? ~0ull : (1ull << bytes) - 1;
  if (size <= 16) GEMMC_STORE_AS(GEMMC_BYTES(16), __builtin_ia32_storedquqi128_mask(to, part, mask));
  if (size == 32) GEMMC_STORE_AS(GEMMC_BYTES(32), __builtin_ia32_storedquqi256_mask(to, part, mask));
  if (size == 64 && element >= 4) GEMMC_STORE_AS(GEMMC_INTS(64), __builtin_ia32_storedqusi512_mask(to, part, (1 << bytes / 4) - 1));
  if (size == 64) GEMMC_STORE_AS(GEMMC_BYTES(64), __builtin_ia32_storedquqi512_mask(to, part, mask));
#endif
  if (bytes == (int64_t)size) { __builtin_memcpy(to, vector, size); return; }
#ifdef __AVX2__
  GEMMC_WORD_MASKS(lanes, low, bytes);
  if (element >= 4 && !__builtin_constant_p(bytes)) { /* Pieces of known sizes are faster than a mask. */
    if (size == 16) GEMMC_STORE_AS(GEMMC_INTS(16), __builtin_ia32_maskstored(to, low, part));
    if (size == 32) GEMMC_STORE_AS(GEMMC_INTS(32), __builtin_ia32_maskstored256(to, lanes, part));
  }
#endif
  char part[64];
  __builtin_memcpy(part, vector, size);
  GEMMC_PRAGMA(GCC unroll 6) for (int64_t piece = 32, at = 0; piece >= element; piece /= 2)
    if (piece < (int64_t)size && bytes & piece) { __builtin_memcpy((char *)to + at, part + at, piece); at += piece; }
}
