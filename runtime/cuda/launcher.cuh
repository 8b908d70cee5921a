// What gemmc's host functions need: memory that a failed call cannot leak, and halves.
#include <stdlib.h>

#undef GEMMC_INLINE
#define GEMMC_INLINE [[maybe_unused]] static inline

// A product of sizes, or -1 if it overflows or a factor is negative.
GEMMC_INLINE int64_t gemmc_times(int64_t a, int64_t b) { return a < 0 || b < 0 || (a && b > INT64_MAX / a) ? -1 : a * b; }

// One call from outside: its stream, its first failure, and the blocks that it has allocated and not freed.
struct gemmc_block { gemmc_block *next; void *data; size_t bytes; bool on_device; int64_t serial; };
struct gemmc_call { gpu::Stream stream; int failure, code; gemmc_block *blocks; int64_t serials; };

GEMMC_INLINE int gemmc_failed(gemmc_call *call) { return call->failure; }
GEMMC_INLINE void gemmc_fail(gemmc_call *call, int site) { call->failure = call->failure ? call->failure : site; }
GEMMC_INLINE int gemmc_refused(gemmc_call *call, int site, int code) {
  if (code && !call->failure) call->failure = site, call->code = code;
  return code;
}

GEMMC_INLINE void *gemmc_alloc(gemmc_call *call, int64_t bytes) {
  void *memory = bytes < 0 || bytes > INT64_MAX / 2 ? NULL : malloc(sizeof(gemmc_block) + 63 + bytes);
  gemmc_block *block = (gemmc_block *)memory;
  if (!block) return NULL;
  *block = {call->blocks, (void *)(((uintptr_t)(block + 1) + 63) & -(uintptr_t)64), size_t(bytes), false, ++call->serials};
  return (call->blocks = block)->data;
}

GEMMC_INLINE void *gemmc_alloc_device(gemmc_call *call, int site, int64_t bytes) {
  const int out_of_memory = 2;
  void *data = NULL;
  gemmc_block *block = bytes < 0 ? NULL : (gemmc_block *)malloc(sizeof *block);
  if (gemmc_refused(call, site, block ? gpu::allocate(site, call->stream, &data, bytes + !bytes) : out_of_memory)) {
    free(block);
    return NULL;
  }
  *block = {call->blocks, data, size_t(bytes), true};
  return (call->blocks = block)->data;
}

// The link to the block around an address, or to nothing.
GEMMC_INLINE gemmc_block **gemmc_find(gemmc_call *call, const void *data) {
  gemmc_block **link = &call->blocks;
  while (*link && (*link)->data != data) link = &(*link)->next;
  if (*link) return link;
  link = &call->blocks;
  while (*link && (uintptr_t)data - (uintptr_t)(*link)->data >= (*link)->bytes) link = &(*link)->next;
  return link;
}

// The number of the allocation around an address, or 0.
GEMMC_INLINE int64_t gemmc_serial(gemmc_call *call, const void *data) {
  const gemmc_block *block = *gemmc_find(call, data);
  return block ? block->serial : 0;
}

// Takes an allocation out of the call's care. Returns what to free() or cudaFreeAsync(), or NULL if there is none.
GEMMC_INLINE void *gemmc_release(gemmc_call *call, const void *data) {
  gemmc_block **link = gemmc_find(call, data), *block = *link;
  if (!block) return NULL;
  *link = block->next;
  if (!block->on_device) return block;
  void *memory = block->data;
  free(block);
  return memory;
}

// Says whether there was such an allocation.
GEMMC_INLINE bool gemmc_free(gemmc_call *call, const void *data, int site = 1) {
  const gemmc_block *block = *gemmc_find(call, data);
  if (!block) return false;
  if (block->on_device) gemmc_refused(call, site, gpu::release(site, call->stream, gemmc_release(call, data)));
  else free(gemmc_release(call, data));
  return true;
}

GEMMC_INLINE int gemmc_finish(gemmc_call *call, int *code) {
  while (call->blocks) gemmc_free(call, call->blocks->data);
  *code = call->code;
  return call->failure;
}

// Halves travel as their bits. Narrowing rounds to even.
GEMMC_INLINE float gemmc_float(uint32_t bits) { float x; memcpy(&x, &bits, 4); return x; }
GEMMC_INLINE uint32_t gemmc_bits(float x) { uint32_t bits; memcpy(&bits, &x, 4); return bits; }
GEMMC_INLINE float gemmc_from_bf16(uint16_t bits) { return gemmc_float(uint32_t(bits) << 16); }
GEMMC_INLINE uint16_t gemmc_to_bf16(float x) {
  const uint32_t bits = gemmc_bits(x);
  return (x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
GEMMC_INLINE float gemmc_from_f16(uint16_t bits) {
  const uint32_t size = (bits & 0x7fff) << 13;
  const float x = size >= 0x0f800000 ? gemmc_float(size | 0x7f800000) : gemmc_float(size) * 0x1p112f;
  return bits >> 15 ? -x : x;
}
GEMMC_INLINE uint16_t gemmc_to_f16(float x) {
  const uint32_t size = gemmc_bits(x) & 0x7fffffff, sign = gemmc_bits(x) >> 16 & 0x8000;
  if (size >= 0x47800000) return sign | (size > 0x7f800000 ? 0x7e00 : 0x7c00);
  if (size < 0x38800000) return sign | (gemmc_bits(gemmc_float(size) + 0.5f) - 0x3f000000);
  return sign | (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
}
