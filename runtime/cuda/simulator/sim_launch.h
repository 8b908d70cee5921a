// Runs a grid: one cluster after another, with the threads of each in a seeded order.
#pragma once
#include <sys/mman.h>

#include "sim_copies.h"
#include "sim_tensor_cores.h"

namespace gpu::sim {
static List<Fiber *> fibers;
static List<Shared *> shared_memories;
static void (*kernel_body)(void *const *);
static void *const *kernel_arguments;

static int64_t volume(const int64_t (&extents)[3]) { return extents[0] * extents[1] * extents[2]; }

static int coordinate(int64_t index, const int64_t (&extents)[3], int axis) {
  for (int inner = 0; inner < axis; inner++) index /= extents[inner];
  return index % extents[axis];
}

int id(Id which, int axis) {
  const Launch &shape = cluster->shape;
  switch (which) {
    case THREAD_ID: return coordinate(self->index, shape.block, axis);
    case BLOCK_ID: return self->block->id[axis];
    case BLOCK_DIM: return shape.block[axis];
    case GRID_DIM: return shape.grid[axis];
    case CLUSTER_ID: return cluster->id[axis];
    case CLUSTER_COUNT: return shape.grid[axis] / shape.cluster[axis];
    case CLUSTER_BLOCK_ID: return coordinate(self->block->rank, shape.cluster, axis);
    default: return shape.cluster[axis];
  }
}

static void exit_thread() {
  Block &block = *self->block;
  if (self->wgmmas.done < self->wgmmas.issued)
    hazard(self->wgmmas.site, -1, "missing wait: %s exits with this wgmma in flight; commit it and wait",
           name(*self).text);
  if (self->stores.done < self->stores.issued)
    hazard(self->stores.site, -1, "missing wait: %s exits while this TMA store may still read shared memory; commit it "
           "and wait", name(*self).text);
  deliver(self->stored, NEVER, false);
  for (size_t at = block.visits.size(); at--;)
    if (self->follows(block.visits[at])) block.visits.erase(block.visits.begin() + at);
  self->exited = true;
  if (!--block.live && !block.visits.empty())
    hazard(block.visits[0].site, -1, "missing wait: block %d of the cluster can exit before this %s has reached it; "
           "wait for it, or end with a cluster barrier", block.rank, KINDS[block.visits[0].kind]);
  if (!--self->warp->live) charge_requests(*self->warp);
  cluster->gate.arrived -= self->in_cluster_barrier && self->cluster_opening == cluster->gate.openings;
  try_open(self->warp->gate, self->warp->live);
  try_open(block.gates[0], block.live);
  try_open(cluster->gate, --cluster->live);
}

// A fiber that has finished one thread takes up another when it is next resumed.
static void run_threads() {
  for (;;) {
    kernel_body(kernel_arguments);
    exit_thread();
    suspend();
  }
}

// How likely a wait is to be the cause of a deadlock, and not its effect.
static int suspicion(const Thread &thread, const Mbarrier *barrier) {
  if (!barrier) return thread.exited ? 0 : thread.at_gate ? 1 : 4;
  return !barrier->pending ? 5 : barrier->pending < barrier->count ? 3 : 2;
}

static void report_deadlock() {
  const Thread *blamed = nullptr;
  const Mbarrier *barrier = nullptr;
  int most = 0;
  for (Thread &thread : cluster->threads) {
    const Mbarrier *its = find_mbarrier(*thread.block, thread.wait_offset);
    if (suspicion(thread, its) > most) most = suspicion(thread, its), blamed = &thread, barrier = its;
  }
  if (!barrier)
    fault(blamed->wait_site, -1, "deadlock: %s waits for %s; threads stuck: %d", name(*blamed).text, blamed->waits_for,
          cluster->live);
  else if (barrier->pending)
    fault(blamed->wait_site, barrier->init.site, "deadlock: %s waits for phase %u of an mbarrier, which has %u of the "
          "%u arrivals that it needs before it ends; check the count and the parity", name(*blamed).text,
          barrier->phase, barrier->count - barrier->pending, barrier->count);
  else
    fault(blamed->wait_site, barrier->expect_site, "deadlock from a wrong byte count: %s waits for phase %u of an "
          "mbarrier, which expects %ld bytes, but its loads deliver %ld", name(*blamed).text, barrier->phase,
          long(barrier->expected), long(barrier->landed));
}

// Lands the TMA load that is due first, if its time has come or nothing else can happen.
static bool land_next(bool idle) {
  List<TmaLoad> &loads = cluster->loads;
  auto first = loads.begin();
  for (auto load = first; load != loads.end(); ++load)
    if (load->due < first->due) first = load;
  if (first == loads.end() || (!idle && first->due > ticks)) return false;
  land(*first);
  loads.erase(first);
  return true;
}

static void schedule() {
  Waiters round;  // in lockstep, the threads that have yet to take their turn, last first
  for (; !stopped; ticks++) {
    if (lockstep && round.empty()) round.assign(ready.rbegin(), ready.rend()), ready.clear();
    Waiters &from = lockstep ? round : ready;
    if (land_next(from.empty())) continue;
    if (from.empty()) return cluster->live ? report_deadlock() : void();
    if (!lockstep) std::swap(from[random_below(from.size())], from.back());
    Thread &next = *from.back();
    from.pop_back();
    resume(next, run_threads);
  }
}

// Zeroed memory, with `margin` bytes on each side that nothing else can occupy.
static char *map_pages(size_t bytes, size_t margin) {
  void *all = mmap(nullptr, bytes + 2 * margin, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  char *start = static_cast<char *>(all) + margin;
  return all == MAP_FAILED || mprotect(start, bytes, PROT_READ | PROT_WRITE) ? nullptr : start;
}

static bool reserve(size_t blocks, size_t threads) {
  while (shared_memories.size() < blocks)
    if (char *pages = map_pages(sizeof(Shared), 1 << 18)) shared_memories.push_back(reinterpret_cast<Shared *>(pages));
    else return false;
  while (fibers.size() < threads)
    if (char *stack = map_pages(STACK_BYTES, 1 << 16)) fibers.push_back(new Fiber{{}, stack, false});
    else return false;
  return true;
}

static void start_block(Block &block, int rank) {
  const Launch &shape = cluster->shape;
  const int size = volume(shape.block), units = (shape.shared_bytes + 15) / 16;
  block.rank = rank, block.live = size, block.shared = shared_memories[rank];
  for (int axis = 0; axis < 3; axis++)
    block.id[axis] = cluster->id[axis] * shape.cluster[axis] + coordinate(rank, shape.cluster, axis);
  memset(block.shared->bytes, POISON, shape.shared_bytes);
  memset(block.shared->grain, 16, units);
  memset(block.shared->cells[0], 0, units * sizeof(Cell));
  block.mbarriers.reserve(units < 2048 ? 2 * units : 4096);  // Waiting threads point into the list.
  block.warps.resize((size + 31) / 32);
  block.warpgroups.resize(size / 128);
  for (Warp &warp : block.warps) warp.agent = cluster->agents++;
  for (Warpgroup &group : block.warpgroups) group.agent = cluster->agents++;
  for (int index = 0; index < size; index++) {
    Thread &thread = cluster->threads[rank * size + index];
    thread.agent = rank * size + index, thread.index = index, thread.block = &block;
    thread.fiber = fibers[thread.agent], thread.warp = &block.warps[index / 32];
    thread.registers = size <= 256 ? 256 : 65536 / size / 8 * 8;
    thread.warp->lanes[index % 32] = &thread;
    thread.warp->live = ++thread.warp->size;
    ready.push_back(&thread);
  }
}

static int check_launch(int site, const Launch &shape) {
  const int64_t grid_limits[] = {INT32_MAX, 65535, 65535}, block_limits[] = {1024, 1024, 64};
  for (int axis = 0; axis < 3; axis++) {
    const long grid = shape.grid[axis], block = shape.block[axis], blocks = shape.cluster[axis];
    if (grid < 1 || grid > grid_limits[axis])
      return fault(site, -1, "cannot launch %ld blocks along %c; give 1 to %ld", grid, "xyz"[axis],
                   long(grid_limits[axis]));
    if (block < 1 || block > block_limits[axis])
      return fault(site, -1, "cannot launch %ld threads along %c; give 1 to %ld", block, "xyz"[axis],
                   long(block_limits[axis]));
    if (blocks < 1 || grid % blocks)
      return fault(site, -1, "cannot launch clusters of %ld along %c, which do not divide %ld blocks", blocks,
                   "xyz"[axis], grid);
  }
  if (volume(shape.block) > 1024)
    return fault(site, -1, "cannot launch blocks of %ld threads; the limit is 1024", long(volume(shape.block)));
  if (volume(shape.cluster) > 8)
    return fault(site, -1, "cannot launch clusters of %ld blocks; the limit is 8", long(volume(shape.cluster)));
  if (shape.shared_bytes < 0 || shape.shared_bytes > shared_limit)
    return fault(site, -1, "cannot launch with %ld bytes of shared memory; the limit is %u", long(shape.shared_bytes),
                 shared_limit);
  return 0;
}

int launch(int site, const Launch &shape, void (*body)(void *const *), void *const *arguments) {
  if (stopped || check_launch(site, shape)) return 1;
  const int64_t blocks = volume(shape.cluster), threads = blocks * volume(shape.block);
  if (!reserve(blocks, threads)) return fault(site, -1, "the simulator has no memory for %ld threads", long(threads));
  kernel_body = body, kernel_arguments = arguments, kernel_code = reinterpret_cast<void *>(body);
  int64_t counts[3];
  for (int axis = 0; axis < 3; axis++) counts[axis] = shape.grid[axis] / shape.cluster[axis];
  const int64_t total = volume(counts), first = lockstep || samples ? 0 : random_below(total);
  for (int64_t n = 0; n < (samples ? 1 : total) && !stopped; n++) {
    cluster_number = n + 1;
    Cluster current;
    cluster = &current;
    current.shape = shape, current.agents = current.live = threads;
    for (int axis = 0; axis < 3; axis++) current.id[axis] = coordinate((first + n) % total, counts, axis);
    current.blocks.resize(blocks);
    current.threads.resize(threads);
    ready.clear();
    for (int rank = 0; rank < blocks; rank++) start_block(current.blocks[rank], rank);
    schedule();
  }
  pages.clear();
  if (stopped)
    for (Fiber *fiber : fibers) fiber->started = false;
  return stopped;
}
}  // namespace gpu::sim

namespace gpu {
int cluster_rank() { return self->block->rank; }
void trap(int site) { fault(site, -1, "%s traps", name(*self).text); }
}  // namespace gpu
