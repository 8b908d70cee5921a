// Finds races in global memory. Within a launch, only barriers order two threads, and nothing orders two clusters.
#pragma once
#include <unordered_map>

#include "sim_fibers.h"

namespace gpu::sim {
// An access, and the number of its cluster in the launch, from 1. A number of 0 stands for no access.
struct Visit { Access access; uint32_t cluster; };
// The last write of some bytes, the first read since then that is not ordered before a later one, and the last read.
struct GlobalCell { Visit write, reads[2]; };
constexpr uintptr_t PAGE_BYTES = 1024;
// It has a cell for each `grain` bytes, which is the size of its narrowest access so far.
struct Page { uint32_t grain = 16; List<GlobalCell> cells = List<GlobalCell>(PAGE_BYTES / 16); };

static std::unordered_map<uintptr_t, Page> pages;
static uint32_t cluster_number;

static bool is_ordered(const Visit &earlier) {
  return !earlier.cluster || (earlier.cluster == cluster_number && self->follows(earlier.access));
}

__attribute__((noinline, cold)) static void global_race(const Access &now, const Visit &earlier) {
  const Access &other = earlier.access;
  if (earlier.cluster == cluster_number)
    hazard(now.site, other.site, "race in global memory: no barrier orders the %s of %s after the %s of %s",
           KINDS[now.kind], name(*self).text, KINDS[other.kind], name(cluster->threads[other.thread]).text);
  else
    hazard(now.site, other.site, "race in global memory: the %s of %s touches what a %s of another block does, and "
           "blocks run in any order", KINDS[now.kind], name(*self).text, KINDS[other.kind]);
}

// An asynchronous copy counts as an access of the thread that starts it. The bytes lie within one unit of 16.
static void track_global(int site, Kind kind, const void *at, uint32_t bytes, bool writes) {
  Page &page = pages[uintptr_t(at) / PAGE_BYTES];
  const uint32_t offset = uintptr_t(at) % PAGE_BYTES, grain = (offset | bytes) & -(offset | bytes);
  if (grain < page.grain) {
    List<GlobalCell> finer(PAGE_BYTES / grain);
    for (size_t cell = 0; cell < finer.size(); cell++) finer[cell] = page.cells[cell * grain / page.grain];
    page = {grain, std::move(finer)};
  }
  const Visit now = {self->now(site, kind), cluster_number};
  for (uint32_t byte = offset; byte < offset + bytes && byte < PAGE_BYTES; byte += page.grain) {
    GlobalCell &cell = page.cells[byte / page.grain];
    if (!is_ordered(cell.write)) global_race(now.access, cell.write);
    for (const Visit &read : cell.reads)
      if (writes && !is_ordered(read)) global_race(now.access, read);
    if (writes) cell = {now, {}};
    else cell.reads[!is_ordered(cell.reads[0])] = now;
  }
}
}  // namespace gpu::sim
