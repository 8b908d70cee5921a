// Counts the cycles that shared memory takes. Lanes do not run together here, so the n-th access of each lane at a
// site is matched with the others' afterwards.
#pragma once
#include "sim_state.h"

namespace gpu::sim {
struct Cost { uint64_t cycles, conflicts; };
static List<Cost> costs;  // by site

static bool lanes_pair_off(const Request &request, int partner) {
  for (int lane = 0; lane < 32; lane++)
    if (request.offsets[lane] != request.offsets[lane ^ partner]) return false;
  return true;
}

// Lanes are served in groups that move 128 bytes, and a bank serves one distinct word a cycle.
static void charge(int site, const Request &request) {
  const int shift = request.bytes == 16 ? 4 : request.bytes == 8 ? 3 : 2, banks = 128 >> shift;
  const bool doubled = banks < 32 && request.plain_load && (lanes_pair_off(request, 1) || lanes_pair_off(request, 2));
  const int group = banks << doubled;
  if (costs.size() <= size_t(site)) costs.resize(site + 1);
  for (int first = 0; first < 32; first += group) {
    uint32_t words[32][32];
    int counts[32] = {}, cycles = 0;
    for (int lane = first; lane < first + group; lane++) {
      if (request.offsets[lane] == NEVER) continue;
      const uint32_t word = request.offsets[lane] >> shift, bank = word & (banks - 1);
      int at = 0;
      while (at < counts[bank] && words[bank][at] != word) at++;
      if (at == counts[bank]) words[bank][counts[bank]++] = word;
      if (counts[bank] > cycles) cycles = counts[bank];
    }
    costs[site].cycles += cycles;
    costs[site].conflicts += cycles - (cycles > 0);
  }
}

static void note_request(const Thread &thread, int site, uint32_t offset, int bytes, bool plain_load) {
  List<Requests> &sites = thread.warp->requests;
  if (sites.size() <= size_t(site)) sites.resize(site + 1);
  List<Request> &list = sites[site].list;
  const uint32_t lane = thread.index % 32, nth = sites[site].made[lane]++;
  if (nth == list.size()) {
    list.push_back({{}, bytes, plain_load});
    memset(list.back().offsets, 0xFF, sizeof Request::offsets);
  }
  list[nth].offsets[lane] = offset;
}

// For when all the warp's lanes are at one place again.
static void charge_requests(Warp &warp) {
  for (size_t site = 0; site < warp.requests.size(); site++) {
    Requests &requests = warp.requests[site];
    if (requests.list.empty()) continue;
    for (const Request &request : requests.list) charge(site, request);
    requests.list.clear();
    memset(requests.made, 0, sizeof requests.made);
  }
}
}  // namespace gpu::sim
