// Device memory, and the entry points for simulator.py. This is the file that is built.
#pragma once
#include <stdlib.h>

#include "sim_launch.h"

namespace gpu::sim {
static bool forget(const void *start, int64_t bytes, bool owned) {
  for (auto one = allocations.begin(); one != allocations.end(); ++one)
    if (one->start == uintptr_t(start) && one->owned == owned && (owned || one->bytes == uintptr_t(bytes)))
      return allocations.erase(one), true;
  return false;
}

static int check_copy(int site, const void *at, int64_t bytes) {
  for (const Allocation &one : allocations)
    if (one.owned && holds(one.start, one.bytes, at, 0) && !holds(one.start, one.bytes, at, bytes))
      return fault(site, -1, "out of bounds: a copy of %ld bytes at offset %ld of an allocation of %lu bytes",
                   long(bytes), long(uintptr_t(at) - one.start), (unsigned long)one.bytes);
  return 0;
}
}  // namespace gpu::sim

namespace gpu {
// A gap follows each allocation, so that a small overrun lands in no other.
int allocate(int site, Stream, void **memory, int64_t bytes) {
  if (bytes < 0 || posix_memalign(memory, 256, size_t(bytes) + 256))
    return fault(site, -1, "cannot allocate %ld bytes of device memory", long(bytes));
  memset(*memory, POISON, bytes);
  allocations.push_back({uintptr_t(*memory), uintptr_t(bytes), true, true});
  return 0;
}

int release(int site, Stream, void *memory) {
  if (!forget(memory, 0, true)) return fault(site, -1, "this is not device memory that is allocated and not yet freed");
  return free(memory), 0;
}

int copy(int site, Stream, void *to, const void *from, int64_t bytes) {
  if (check_copy(site, to, bytes) || check_copy(site, from, bytes)) return 1;
  return memmove(to, from, bytes), 0;
}

extern "C" {
void gemmc_sim_begin(uint64_t seed, int warn, int shared_bytes, int first_cluster_only) {
  random_state = seed, lockstep = warn, shared_limit = shared_bytes, samples = first_cluster_only, stopped = false;
  reports.clear();
  costs.clear();
}
void gemmc_sim_end(void (*report)(int, int, int, const char *), void (*cost)(int, uint64_t, uint64_t)) {
  fflush(stdout);
  for (const Report &one : reports) report(one.fatal, one.site, one.other_site, one.text);
  for (size_t site = 0; site < costs.size(); site++)
    if (costs[site].cycles) cost(site, costs[site].cycles, costs[site].conflicts);
}
void gemmc_sim_lend(void *start, int64_t bytes, int writable) {
  allocations.push_back({uintptr_t(start), uintptr_t(bytes), false, bool(writable)});
}
void gemmc_sim_take_back(void *start, int64_t bytes) { forget(start, bytes, false); }
int gemmc_sim_allocate(int site, void **memory, int64_t bytes) { return allocate(site, nullptr, memory, bytes); }
int gemmc_sim_release(int site, void *memory) { return release(site, nullptr, memory); }
int gemmc_sim_copy(int site, void *to, const void *from, int64_t bytes) { return copy(site, nullptr, to, from, bytes); }
int gemmc_sim_tensor_map(int site, TensorMap *map, const TensorMapSpec *spec) {
  return make_tensor_map(site, map, *spec);
}
int gemmc_sim_launch(int site, const Launch *shape, void (*body)(void *const *), void *const *arguments) {
  return sim::launch(site, *shape, body, arguments);
}
}
}  // namespace gpu
