// Barriers of a warp, a block and a cluster; mbarriers; and the pool of registers.
#pragma once
#include "sim_memory.h"

namespace gpu::sim {

// Threads that have exited count as having arrived.
static void try_open(Gate &gate, int live) {
  if (!gate.arrived || gate.arrived < (gate.needed ? gate.needed : live)) return;
  gate.passed.steps.swap(gate.gathered.steps);
  gate.gathered.steps.clear();
  gate.arrived = 0;
  gate.openings++;
  wake(gate.waiters);
}

// Returns what to give to `pass`.
static uint32_t arrive(Gate &gate, int live) {
  const uint32_t opening = gate.openings;
  self->release(gate.gathered);
  gate.arrived++;
  try_open(gate, live);
  return opening;
}

static void pass(int site, const char *what, Gate &gate, uint32_t opening) {
  self->at_gate = true;
  wait_until(site, what, gate.waiters, [&] { return gate.openings != opening; });
  self->at_gate = false;
  self->clock.join(gate.passed);
}

static void block_barrier(int site, int id, int threads) {
  if (id < 0 || id > 15) fault(site, -1, "there is no barrier %d; a block has barriers 0 to 15", id);
  Gate &gate = self->block->gates[id];
  if (gate.arrived && gate.needed != threads)
    fault(site, -1, "%s counts %d threads at barrier %d, but others count %d", name(*self).text, threads, id,
          gate.needed);
  if (Warp &warp = *self->warp; ++warp.at_barrier >= warp.live) warp.at_barrier = 0, charge_requests(warp);
  gate.needed = threads;
  pass(site, "a barrier that other threads do not reach", gate, arrive(gate, self->block->live));
  yield();
}

static Mbarrier *find_mbarrier(Block &block, uint32_t offset) {
  for (Mbarrier &barrier : block.mbarriers)
    if (barrier.offset == offset) return &barrier;
  return nullptr;
}

static Mbarrier &mbarrier(int site, Block &block, const void *at) {
  const uint32_t offset = shared_offset(site, INIT, at, 8, 8);
  for (int turn = 0; lockstep && turn < 64 && !find_mbarrier(block, offset); turn++) yield();
  Mbarrier *barrier = find_mbarrier(block, offset);
  const char *const early = "%s uses the mbarrier at shared byte %u before its initialisation is visible; put a %s "
                            "barrier between the two";
  const char *const scope = &block == self->block ? "block" : "cluster";
  if (!barrier) fault(site, -1, early, name(*self).text, offset, scope);
  if (!self->follows(barrier->init)) hazard(site, barrier->init.site, early, name(*self).text, offset, scope);
  return *barrier;
}

// Ends the phase if it is complete. The card credits a load in pieces, so surplus bytes can end it too early.
static void settle(Mbarrier &barrier) {
  if (barrier.pending) return;
  if (barrier.landed + barrier.flying > barrier.expected)
    hazard(barrier.expect_site, barrier.load_site, "wrong byte count: phase %u of the mbarrier expects %ld bytes, but "
           "its loads deliver %ld; expect every box whole", barrier.phase, long(barrier.expected),
           long(barrier.landed + barrier.flying));
  if (barrier.landed < barrier.expected) return;
  barrier.passed = barrier.gathered;
  barrier.passed.see(barrier.agent, ++barrier.phase);
  barrier.pending = barrier.count;
  barrier.expected = barrier.landed = 0;
  wake(barrier.waiters);
}

static void arrive(int site, Mbarrier &barrier, uint32_t bytes) {
  if (barrier.expected + bytes >= 1 << 20)
    fault(site, -1, "wrong byte count: an mbarrier cannot expect %ld bytes, 2^20 or more",
          long(barrier.expected + bytes));
  if (barrier.pending) barrier.pending--;
  else
    hazard(site, barrier.init.site, "%s is one arrival too many: phase %u of the mbarrier has had all %u",
           name(*self).text, barrier.phase, barrier.count);
  if (bytes || !barrier.expected) barrier.expect_site = site;
  barrier.expected += bytes;
  self->release(barrier.gathered);
  settle(barrier);
  yield();
}

static Block &peer(int site, uint32_t rank) {
  if (rank >= cluster->blocks.size())
    fault(site, -1, "%s names block %u of a cluster of %zu", name(*self).text, rank, cluster->blocks.size());
  return cluster->blocks[rank];
}

static bool passes(const Mbarrier &barrier, uint32_t parity) {
  if (barrier.phase % 2 == parity % 2) return false;
  return self->clock.join(barrier.passed), true;
}

void setmaxnreg(int site, int count, bool more) {
  const int before = self->registers;
  // The assembler chooses the first count of a small block, so only a large block's is known.
  if (count < 24 || count > 256 || count % 8 || (before < 256 && (more ? count < before : count > before)))
    fault(site, -1, "setmaxnreg cannot %s %d registers to %d; give a multiple of 8 from 24 to 256",
          more ? "raise" : "lower", before, count);
  Block &block = *self->block;
  wait_until(site, "registers that no other warpgroup gives up", block.short_of_registers,
             [&] { return block.spare_registers + before >= count; });
  block.spare_registers += before - count;
  self->registers = count;
  wake(block.short_of_registers);
}
}  // namespace gpu::sim

namespace gpu {
using namespace sim;

void barrier(int site) { block_barrier(site, 0, 0); }
void barrier(int site, int id, int threads) {
  if (threads <= 0 || threads % 32) fault(site, -1, "a barrier counts whole warps, so not %d threads", threads);
  block_barrier(site, id, threads);
}
void warp_barrier(int site) {
  pass(site, "the other lanes of a warp", self->warp->gate, arrive(self->warp->gate, self->warp->live));
}

void cluster_arrive(int site) {
  if (self->in_cluster_barrier)
    fault(site, -1, "%s arrives twice at the cluster's barrier without a wait", name(*self).text);
  self->in_cluster_barrier = true;
  self->cluster_opening = arrive(cluster->gate, cluster->live);
  yield();
}
void cluster_wait(int site) {
  if (!self->in_cluster_barrier)
    fault(site, -1, "%s waits at the cluster's barrier without arriving", name(*self).text);
  pass(site, "a cluster barrier that other threads do not reach", cluster->gate, self->cluster_opening);
  self->in_cluster_barrier = false;
}

bool elect(int site) {
  warp_barrier(site);
  return (thread_id(0) + block_dim(0) * (thread_id(1) + block_dim(1) * thread_id(2))) % 32 == 0;
}

uint32_t shuffle(int site, uint32_t value, int lane) {
  struct Operands { uint32_t value; int from; uint32_t *result; };
  const int size = self->warp->size;
  if ((lane & 31) >= size) fault(site, -1, "%s shuffles from lane %d of a warp of %d", name(*self).text, lane, size);
  with_warp(site, size, Operands{value, lane & 31, &value}, [&](auto of) {
    for (int to = 0; to < size; to++) *of(to).result = of(of(to).from).value;
  });
  return value;
}

void mbarrier_init(int site, void *bar, uint32_t count) {
  Block &block = *self->block;
  const uint32_t offset = shared_offset(site, INIT, bar, 8, 8);
  if (count < 1 || count >= 1 << 20) fault(site, -1, "an mbarrier counts 1 to 2^20 - 1 arrivals, not %u", count);
  if (const Mbarrier *earlier = find_mbarrier(block, offset)) {
    hazard(site, earlier->init.site, "%s initialises the mbarrier at shared byte %u again, after %s; let one thread "
           "do it", name(*self).text, offset, name(cluster->threads[earlier->init.thread]).text);
  } else {
    if (block.mbarriers.size() == block.mbarriers.capacity())
      fault(site, -1, "the simulator holds at most %zu mbarriers in a block", block.mbarriers.size());
    track_write(*self, block, self->now(site, INIT), offset, 8);
    Mbarrier &barrier = block.mbarriers.emplace_back();
    barrier.offset = offset;
    barrier.count = barrier.pending = count;
    barrier.agent = cluster->agents++;
    barrier.init = self->now(site, INIT);
  }
  yield();
}

void mbarrier_arrive_expect_tx(int site, void *bar, uint32_t bytes) {
  arrive(site, mbarrier(site, *self->block, bar), bytes);
}
void mbarrier_arrive_remote(int site, void *bar, uint32_t rank) {
  Block &block = peer(site, rank);
  Mbarrier &barrier = mbarrier(site, block, bar);
  visit(block, self->now(site, ARRIVAL));
  arrive(site, barrier, 0);
}
bool mbarrier_test(int site, void *bar, uint32_t parity) {
  yield();
  return passes(mbarrier(site, *self->block, bar), parity);
}
void mbarrier_wait(int site, void *bar, uint32_t parity) {
  Mbarrier &barrier = mbarrier(site, *self->block, bar);
  self->wait_offset = barrier.offset;
  wait_until(site, "an mbarrier", barrier.waiters, [&] { return passes(barrier, parity); });
  self->wait_offset = NEVER;
}
}  // namespace gpu
