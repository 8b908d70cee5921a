// The mbarrier state machine, driven by one thread.
#include "probe.cuh"

enum Op { ARRIVE, EXPECT, ARRIVE_EXPECT, LOAD };

// Runs (op, bytes) pairs. passes[i][p] says whether a wait on parity p passes after i of them.
PROBE script(int count, int steps, const int* ops, const u8* memory, int* passes) {
  __shared__ __align__(128) u8 tile[1024];
  __shared__ u64 barrier;
  u32 bar = shared_address(&barrier);
  mbarrier_init(bar, count);
  fence_proxy_async();
  for (int i = 0;; i++) {
    for (int parity = 0; parity < 2; parity++) passes[2 * i + parity] = mbarrier_test_wait(bar, parity);
    if (i == steps) break;
    int op = ops[2 * i], bytes = ops[2 * i + 1];
    if (op == ARRIVE) mbarrier_arrive(bar);
    if (op == EXPECT) mbarrier_expect_tx(bar, bytes);
    if (op == ARRIVE_EXPECT) mbarrier_arrive_expect_tx(bar, bytes);
    if (op == LOAD) bulk_load(shared_address(tile), memory, bar, bytes);
    delay(SETTLE);
  }
}

// Expects `bytes` of a 16 KiB box without zeros. Counts the trials whose wait passed, and those in which it
// passed while the box's last byte was still missing.
PROBE short_count(MAP map, int bytes, int trials, int* released, int* early) {
  __shared__ __align__(1024) u8 tile[16384];
  __shared__ u64 barrier;
  u32 bar = shared_address(&barrier);
  volatile u8& last = tile[sizeof tile - 1];
  for (int trial = 0; trial < trials; trial++) {
    last = 0;
    mbarrier_init(bar, 1);
    fence_proxy_async();
    mbarrier_arrive_expect_tx(bar, bytes);
    tma_load(shared_address(tile), map, bar, 0, 0);
    bool passed = false;
    for (long long start = clock64(); !passed && clock64() - start < SETTLE;) passed = mbarrier_test_wait(bar, 0);
    bool missing = last == 0;
    *released += passed;
    *early += passed && missing;
    delay(SETTLE);
    mbarrier_inval(bar);
  }
}
