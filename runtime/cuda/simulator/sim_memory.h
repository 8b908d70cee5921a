// Checks each access: bounds and alignment everywhere, and order.
#pragma once
#include <dlfcn.h>

#include "sim_banks.h"
#include "sim_global.h"

namespace gpu::sim {
struct Allocation { uintptr_t start, bytes; bool owned, writable; };
static List<Allocation> allocations;
static const void *kernel_code;

static bool holds(uintptr_t start, uintptr_t size, const void *at, uintptr_t bytes) {
  return uintptr_t(at) - start <= size && bytes <= size - (uintptr_t(at) - start);
}

static bool is_kernel_s_global(const void *at) {
  Dl_info data, code;
  return dladdr(at, &data) && dladdr(kernel_code, &code) && data.dli_fbase == code.dli_fbase;
}

static void check_global(int site, Kind kind, const void *at, uint32_t bytes, bool writes) {
  for (const Allocation &one : allocations)
    if (holds(one.start, one.bytes, at, bytes) && (one.writable || !writes)) return;
  if (is_kernel_s_global(at)) return;
  for (const Allocation &one : allocations)
    if (holds(one.start, one.bytes, at, bytes))
      fault(site, -1, "the %s of %s writes to a read-only array", KINDS[kind], name(*self).text);
  const Allocation *nearest = nullptr;
  uintptr_t least = 1 << 20;
  for (const Allocation &one : allocations) {
    const uintptr_t p = uintptr_t(at), end = one.start + one.bytes;
    const uintptr_t gap = p < one.start ? one.start - p : p > end ? p - end : 0;
    if (gap < least) least = gap, nearest = &one;
  }
  if (nearest)
    fault(site, -1, "out of bounds: the %s of %s touches %u bytes at offset %ld of an allocation of %lu bytes",
          KINDS[kind], name(*self).text, bytes, long(uintptr_t(at) - nearest->start), (unsigned long)nearest->bytes);
  fault(site, -1, "out of bounds: the %s of %s touches %u bytes that are not device memory; a kernel needs memory "
        "from gpu.alloc that is not yet freed", KINDS[kind], name(*self).text, bytes);
}

static void check_alignment(int site, Kind kind, uintptr_t address, uint32_t alignment) {
  if (address & (alignment - 1))
    fault(site, -1, "misaligned address: the %s of %s needs a multiple of %u bytes, and is %u past one", KINDS[kind],
          name(*self).text, alignment, unsigned(address & (alignment - 1)));
}

static uint32_t check_shared(int site, Kind kind, int64_t offset, uint32_t bytes) {
  if (offset < 0 || offset + bytes > cluster->shape.shared_bytes)
    fault(site, -1, "out of bounds: the %s of %s touches %u bytes at offset %ld of %ld bytes of shared memory",
          KINDS[kind], name(*self).text, bytes, long(offset), long(cluster->shape.shared_bytes));
  return offset;
}

// The offset of a pointer that must name `bytes` of the block's shared memory.
static uint32_t shared_offset(int site, Kind kind, const void *at, uint32_t bytes, uint32_t alignment) {
  const uint32_t offset = check_shared(site, kind, uintptr_t(at) - uintptr_t(self->block->shared->bytes), bytes);
  check_alignment(site, kind, offset, alignment);
  return offset;
}

__attribute__((noinline, cold)) static void race(const Access &now, const Access &earlier, uint32_t offset) {
  const Name one = name(cluster->threads[now.thread]), other = name(cluster->threads[earlier.thread]);
  const bool asynchronous = earlier.kind == WGMMA || earlier.kind == TMA_STORE || earlier.kind == TMA_LOAD;
  if (asynchronous || earlier.step == NEVER)
    hazard(now.site, earlier.site, "data in flight: the %s of %s touches shared byte %u before a wait has shown it "
           "that the %s of %s is done", KINDS[now.kind], one.text, offset, KINDS[earlier.kind], other.text);
  else
    hazard(now.site, earlier.site, "race on shared byte %u: no barrier or wait orders the %s of %s after the %s of %s",
           offset, KINDS[now.kind], one.text, KINDS[earlier.kind], other.text);
}

// The cells of `bytes` at `offset`: a power of two up to 16, and aligned.
template <class Visit> static void each_cell(Shared &shared, uint32_t offset, uint32_t bytes, Visit visit) {
  const uint32_t unit = offset / 16, grain = shared.grain[unit];
  if (grain > bytes) {
    for (uint32_t at = 0; at < 16; at += bytes) shared.cells[at][unit] = shared.cells[at & -grain][unit];
    shared.grain[unit] = bytes;
  }
  for (uint32_t at = offset % 16; at < offset % 16 + bytes; at += shared.grain[unit]) visit(shared.cells[at][unit]);
}

static void check_after_write(const Thread &thread, const Access &now, const Access &write, uint32_t offset) {
  if (write.kind == INIT)
    hazard(now.site, write.site, "the %s of %s touches shared byte %u, which is part of an mbarrier", KINDS[now.kind],
           name(thread).text, offset);
  else if (!thread.follows(write))
    race(now, write, offset);
}

static void track_read(const Thread &thread, const Access &now, uint32_t offset, uint32_t bytes) {
  each_cell(*thread.block->shared, offset, bytes, [&](Cell &cell) {
    const Access &write = cell.write;
    check_after_write(thread, now, write, offset);
    const bool crosses_proxies = (now.kind == WGMMA || now.kind == TMA_STORE) && write.kind != TMA_LOAD;
    if (crosses_proxies && thread.clock.fenced(write.agent) < write.step && thread.follows(write))
      hazard(now.site, write.site, "missing fence: the %s of %s reads shared byte %u, and no async proxy fence follows "
             "the %s that wrote it", KINDS[now.kind], name(thread).text, offset, KINDS[write.kind]);
    Access *read = cell.reads;
    while (read < cell.reads + 2 && read->agent != now.agent && !thread.follows(*read)) read++;
    *read = now;
  });
}

static void mark_written(Shared &shared, const Access &now, uint32_t offset, uint32_t bytes) {
  if (bytes == 16) shared.grain[offset / 16] = 16;
  each_cell(shared, offset, bytes, [&](Cell &cell) { cell = {now, {}}; });
}

static void track_write(const Thread &thread, Block &block, const Access &now, uint32_t offset, uint32_t bytes) {
  each_cell(*block.shared, offset, bytes, [&](Cell &cell) {
    check_after_write(thread, now, cell.write, offset);
    for (const Access &read : cell.reads)
      if (!thread.follows(read)) race(now, read, offset);
  });
  mark_written(*block.shared, now, offset, bytes);
}

// Notes that a peer or TMA has reached into a block, which must not exit before it knows that this is over.
static void visit(Block &block, const Access &access) {
  if (!block.live)
    hazard(access.site, -1, "the %s of %s reaches block %d of the cluster after its exit; wait for it, or end with a "
           "cluster barrier", KINDS[access.kind], name(cluster->threads[access.thread]).text, block.rank);
  for (Access &earlier : block.visits)
    if (earlier.agent == access.agent) return void(earlier = access);
  block.visits.push_back(access);
}

void access(int site, const void *at, int bytes, bool writes) {
  const Kind kind = writes ? STORE : LOAD;
  // An address a little outside shared memory is meant for it.
  if (holds(uintptr_t(self->block->shared) - SHARED_LIMIT, 3 * SHARED_LIMIT, at, bytes)) {
    const uint32_t offset = shared_offset(site, kind, at, bytes, bytes);
    note_request(*self, site, offset, bytes, !writes);
    if (writes) track_write(*self, *self->block, self->now(site, kind), offset, bytes);
    else track_read(*self, self->now(site, kind), offset, bytes);
    return;
  }
  const bool is_global = !holds(uintptr_t(self->fiber->stack), STACK_BYTES, at, bytes);
  if (is_global) check_global(site, kind, at, bytes, writes);
  check_alignment(site, kind, uintptr_t(at), bytes);
  if (is_global) track_global(site, kind, at, bytes, writes);
}

void atomic_access(int site, const void *at, int bytes) {
  check_global(site, STORE, at, bytes, true);
  check_alignment(site, STORE, uintptr_t(at), bytes);
}

// The 128-byte line of a shared address permutes the 16-byte units within `width` bytes.
static uint32_t swizzle(uint32_t address, uint32_t width, uint32_t base_offset = 0) {
  return width ? address ^ ((address / 128 - base_offset) & (width / 16 - 1)) * 16 : address;
}
}  // namespace gpu::sim

namespace gpu {
char *shared_memory() { return sim::self->block->shared->bytes; }
uint32_t shared_address(const void *p) {
  return uintptr_t(p) - uintptr_t(shared_memory()) + sim::SHARED_START + (sim::self->block->rank << 24);
}
void fence_proxy_async(int) {
  sim::self->clock.see(sim::self->agent, sim::self->step++);
  sim::self->clock.fence();
}
}  // namespace gpu
