// The simulated machine's state. One cluster runs at a time, and each of its threads is a fiber.
//
// Order is tracked with vector clocks, so a race is found even when the schedule happens to be kind. An agent is
// whatever acts on shared memory in a sequence of its own: a thread, a warp's matrix moves, a warpgroup's wgmmas,
// a thread's TMA stores, or the phases of an mbarrier.
#pragma once
#include <setjmp.h>

#include <utility>
#include <vector>

#include "primitives.cuh"

namespace gpu::sim {
template <class T> using List = std::vector<T>;
constexpr uint32_t SHARED_START = 1024, SHARED_LIMIT = 232448, NEVER = ~0u;
constexpr uint8_t POISON = 0xFF;

// For each agent, its last step that is known to have happened, and its last one that a proxy fence has covered.
struct Clock {
  List<uint32_t> steps;
  uint32_t at(size_t index) const { return index < steps.size() ? steps[index] : 0; }
  uint32_t seen(int agent) const { return at(2 * agent); }
  uint32_t fenced(int agent) const { return at(2 * agent + 1); }
  void see(int agent, uint32_t step) {
    if (steps.size() <= 2u * agent) steps.resize(2 * agent + 2);
    if (steps[2 * agent] < step) steps[2 * agent] = step;
  }
  void join(const Clock &other) {
    if (steps.size() < other.steps.size()) steps.resize(other.steps.size());
    for (size_t i = 0; i < other.steps.size(); i++) steps[i] = steps[i] < other.steps[i] ? other.steps[i] : steps[i];
  }
  void fence() {
    for (size_t i = 0; i < steps.size(); i += 2) steps[i + 1] = steps[i];
  }
};

enum Kind : uint8_t { NONE, LOAD, LDMATRIX, WGMMA, TMA_STORE, STORE, STMATRIX, CP_ASYNC, TMA_LOAD, INIT, ARRIVAL };
static const char *const KINDS[] = {"",         "load",     "ldmatrix", "wgmma",         "TMA store",     "store",
                                    "stmatrix", "cp.async", "TMA load", "mbarrier init", "remote arrival"};
struct Access {
  uint32_t step;  // NEVER while the data is in flight
  int site;
  uint16_t agent, thread;
  Kind kind;
};

// The last write of some bytes, and reads since then that are not ordered among themselves.
struct Cell { Access write, reads[3]; };

// A block's shared memory. A 16-byte unit has one cell for each `grain` bytes, so whole units are cheap to track.
struct Shared {
  static constexpr uint32_t UNITS = SHARED_LIMIT / 16;
  char bytes[SHARED_LIMIT];
  uint8_t grain[UNITS];
  Cell cells[16][UNITS];
};

struct Thread;
using Waiters = List<Thread *>;

// A meeting point: a block's barriers, a warp's, or the cluster's.
struct Gate {
  int arrived = 0, needed = 0;  // `needed` is 0 if that means every thread that has not exited
  uint32_t openings = 0;
  Clock gathered, passed;
  Waiters waiters;
};

struct Mbarrier {
  uint32_t offset, count, pending, phase = 0;
  int64_t expected = 0, landed = 0, flying = 0;
  int agent, expect_site = -1, load_site = -1;
  Access init;
  Clock gathered, passed;
  Waiters waiters;
};

// The offsets that a warp's lanes pass to one run of one instruction, NEVER for a lane that sits it out.
struct Request { uint32_t offsets[32]; int bytes; bool plain_load; };
struct Requests { uint32_t made[32] = {}; List<Request> list; };

struct Warp {
  int agent, size = 0, live = 0, arrived = 0, site = 0, at_barrier = 0;
  uint32_t moves = 0, meetings = 0;
  Thread *lanes[32];
  Gate gate;
  Waiters waiters;
  List<Requests> requests;  // by site
};

// One index of M or N in an operand. Floats fill `value` and put their exponents in `small`; bytes fill `small`.
struct Row { double value[16]; int16_t small[32]; };
struct Wgmma { WgmmaShape shape; uint64_t a, b; int issued; List<Row> rows; };
struct Warpgroup {
  int agent;
  uint32_t issued = 0;  // how many wgmmas all 128 threads have issued
  List<Wgmma> open;     // the later ones
  Waiters waiters;
};

struct Block {
  int rank, id[3], live, spare_registers = 0;
  Shared *shared;
  Gate gates[16];
  List<Warp> warps;
  List<Warpgroup> warpgroups;
  List<Mbarrier> mbarriers;
  List<Access> visits;  // from outside, and not yet known to precede the block's exit
  Waiters short_of_registers;
};

// Asynchronous operations of one kind, numbered from 1 and committed in groups.
struct Groups {
  uint32_t issued = 0, done = 0;
  int site = 0;
  List<uint32_t> ends;
  void commit() { ends.push_back(issued); }
  uint32_t covered(size_t left) const { return ends.size() > left ? ends[ends.size() - left - 1] : 0; }
};

// Bytes on their way, as part of asynchronous operation `number`.
struct Piece { char *to; uint32_t number, bytes; int site; char data[16]; };
// The values of an accumulator, whose registers hold only `token` until a wait has covered wgmma `number`.
struct Accumulator { uint32_t token, number; int site; bool collected; List<uint32_t> values; };

struct Fiber { jmp_buf context; char *stack; bool started; };

struct Thread {
  int agent, index, registers, store_agent = 0;
  Block *block;
  Warp *warp;
  Fiber *fiber;
  uint32_t step = 1, cluster_opening = 0;
  Clock clock;
  bool exited = false, at_gate = false, wgmma_fenced = false, in_cluster_barrier = false;
  const char *waits_for = nullptr;
  int wait_site = 0;
  uint32_t wait_offset = NEVER;  // of the mbarrier, if it waits for one
  void *operands;                // of the warp-wide instruction that it is in
  Groups copies, stores, wgmmas;
  List<Piece> copied, stored;
  List<Accumulator> accumulators;

  bool follows(const Access &other) const {
    return other.step <= (other.agent == agent ? step : clock.seen(other.agent));
  }
  Access now(int site, Kind kind) const { return {step, site, uint16_t(agent), uint16_t(agent), kind}; }
  void release(Clock &into) {
    into.join(clock);
    into.see(agent, step++);
  }
};

struct TmaLoad { uint64_t due; Block *block; uint32_t barrier, bytes; Access access; List<Piece> pieces; };

struct Cluster {
  Launch shape;
  int id[3], agents = 0, live = 0;
  List<Block> blocks;
  List<Thread> threads;
  Gate gate;
  List<TmaLoad> loads;
};

static Cluster *cluster;
static Thread *self;  // null in the scheduler and on the host
static bool lockstep;
static uint32_t shared_limit = SHARED_LIMIT;  // of the card that is simulated
static bool samples;  // whether a launch runs only one cluster
}  // namespace gpu::sim
