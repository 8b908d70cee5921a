// Switches between threads, and reports what goes wrong in them.
#pragma once
#include <stdarg.h>
#include <ucontext.h>

#include "sim_state.h"

namespace gpu::sim {
constexpr size_t STACK_BYTES = 1 << 20;

struct Report { const char *format; int site, other_site; bool fatal; char text[512]; };
static List<Report> reports;
static jmp_buf scheduler;
static bool stopped;
static Waiters ready;
static uint64_t random_state, ticks;

static uint64_t random_below(uint64_t limit) {
  random_state = random_state * 6364136223846793005u + 1442695040888963407u;
  return (random_state >> 33) % limit;
}

struct Name { char text[80]; };
static Name name(const Thread &thread) {
  Name name;
  const int *id = thread.block->id;
  snprintf(name.text, sizeof name.text, "thread %d of block (%d, %d, %d)", thread.index, id[0], id[1], id[2]);
  return name;
}

static void record(bool fatal, int site, int other_site, const char *format, va_list figures) {
  for (const Report &earlier : reports)
    if (!fatal && earlier.site == site && earlier.format == format) return;
  reports.push_back({format, site, other_site, fatal, {}});
  vsnprintf(reports.back().text, sizeof Report::text, format, figures);
  stopped |= fatal;
  if (fatal && self) _longjmp(scheduler, 1);
}

#define GEMMC_REPORTS __attribute__((format(printf, 3, 4), noinline, cold))
// Stops the launch. In a thread it does not return. `other_site` is -1, or that of a second op to show.
GEMMC_REPORTS static int fault(int site, int other_site, const char *format, ...) {
  va_list figures;
  va_start(figures, format);
  record(true, site, other_site, format, figures);
  va_end(figures);
  return 1;
}
// The same for a fault that a lucky schedule survives. In lockstep it is a warning, given once for each site.
GEMMC_REPORTS static void hazard(int site, int other_site, const char *format, ...) {
  va_list figures;
  va_start(figures, format);
  record(!lockstep, site, other_site, format, figures);
  va_end(figures);
}

__attribute__((noinline)) static void suspend() {
  if (!_setjmp(self->fiber->context)) _longjmp(scheduler, 1);
}

// Runs a thread until it suspends. Only a fiber's start pays for a ucontext, which makes system calls.
__attribute__((noinline)) static void resume(Thread &thread, void (*start)()) {
  self = &thread;
  if (!_setjmp(scheduler)) {
    if (self->fiber->started) _longjmp(self->fiber->context, 1);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = self->fiber->stack;
    context.uc_stack.ss_size = STACK_BYTES;
    context.uc_link = nullptr;
    makecontext(&context, start, 0);
    self->fiber->started = true;
    setcontext(&context);
  }
  self = nullptr;
}

static void yield() {
  ready.push_back(self);
  suspend();
}

template <class Condition> static void wait_until(int site, const char *what, Waiters &waiters, Condition condition) {
  while (!condition()) {
    self->waits_for = what;
    self->wait_site = site;
    waiters.push_back(self);
    suspend();
  }
}

static void wake(Waiters &waiters) {
  for (Thread *thread : waiters) ready.push_back(thread);
  waiters.clear();
}

// A warp-wide instruction: the last of `needed` lanes to arrive runs `act` on every lane's operands.
template <class Operands, class Act> static void with_warp(int site, int needed, Operands operands, Act act) {
  Warp &warp = *self->warp;
  if (warp.arrived && warp.site != site)
    fault(site, warp.site, "%s runs this warp-wide op while its warp is at another; all lanes must run the same one",
          name(*self).text);
  warp.site = site;
  self->operands = &operands;
  const uint32_t meeting = warp.meetings;
  if (++warp.arrived == needed) {
    act([&](int lane) -> Operands & { return *static_cast<Operands *>(warp.lanes[lane]->operands); });
    warp.arrived = 0;
    warp.meetings++;
    wake(warp.waiters);
  }
  wait_until(site, "the other lanes of a warp", warp.waiters, [&] { return warp.meetings != meeting; });
}
}  // namespace gpu::sim
