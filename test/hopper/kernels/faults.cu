// Sound kernels, in which `fault` plants one mistake. The test defines its names.
using namespace gpu;

// C = A * B transposed, in bf16. A cluster of two blocks shares B, which a producer multicasts into a ring of stages.
// Two consumer warpgroups multiply a tile of 128x128, and store it through shared memory.
constexpr int STAGES = 3, HALF = 64 * 128, STAGE = 4 * HALF, RESULT = STAGES * STAGE, BARRIERS = RESULT + 8 * HALF;

GEMMC_KERNEL(384, 1) void product(int fault, GEMMC_MAP a, GEMMC_MAP b, GEMMC_MAP c, int steps) {
  const int thread = thread_id(0) % 128, role = thread_id(0) / 128, rank = cluster_rank();
  const int row = 128 * block_id(0), column = 128 * block_id(1);
  auto stage = [](int t) { return shared_memory() + t % STAGES * STAGE; };
  auto full = [](int t) { return shared_memory() + BARRIERS + t % STAGES * 16; };
  auto empty = [&](int t) { return full(t) + 8; };
  for (int t = 0; t < STAGES && thread == 0 && (role == 0 || fault == INIT_TWICE); t++) {
    mbarrier_init(HERE, full(t), 1);
    mbarrier_init(HERE, empty(t), fault == HIGH_COUNT ? 5 : fault == LOW_COUNT ? 1 : 4);
    fence_mbarrier_init(HERE);
  }
  if (fault == NO_CLUSTER_BARRIER) barrier(HERE);
  else if (fault != NO_INIT_BARRIER) cluster_arrive(HERE), cluster_wait(HERE);
  if (role == 0) {
    if (fault != KEEP_REGISTERS) setmaxnreg_dec<40>(HERE);
    const int bytes = fault == FEW_BYTES ? STAGE - 16 : fault == MANY_BYTES ? STAGE + 16 : STAGE;
    for (int t = 0; t < steps && thread == 0; t++) {
      if (fault != NO_EMPTY_WAIT) mbarrier_wait(HERE, empty(t), ~(t / STAGES) & 1);
      mbarrier_arrive_expect_tx(HERE, full(t), bytes);
      tma_load(HERE, stage(t) + (fault == ODD_TILE ? 64 : 0), a, full(t), {64 * t, row});
      tma_multicast(HERE, stage(t) + (2 + rank) * HALF, b, full(t), {64 * t, column + 64 * rank}, 3);
    }
  } else {
    setmaxnreg_inc<232>(HERE);
    float d[64] = {};
    wgmma_pin(d);
    for (int t = 0; t < steps; t++) {
      if (fault != NO_FULL_WAIT || t > 0) mbarrier_wait(HERE, full(t), t / STAGES & 1);
      wgmma_pin(d);
      if (fault != NO_WGMMA_FENCE) wgmma_fence(HERE);
      const uint64_t left = wgmma_descriptor(stage(t) + (role - 1) * HALF, 16, 1024, 128);
      const uint64_t right = wgmma_descriptor(stage(t) + 2 * HALF, 16, fault == WILD_STRIDE ? 3 << 16 : 1024, 128);
      const int skew = fault == UNEQUAL_DESCRIPTORS && thread == 5;
      for (int k = 0; k < 8; k += 2) wgmma_n128_bf16(HERE, d, left + (k ^ 2 * skew), right + k, 1);
      wgmma_commit(HERE);
      wgmma_wait<1>(HERE);
      const int done = fault == EARLY_RELEASE ? t : t - 1;
      if (done >= 0 && thread < 2) mbarrier_arrive_remote(HERE, empty(done), thread);
    }
    if (fault != NO_WGMMA_WAIT) wgmma_wait<0>(HERE);
    wgmma_result(HERE, d);
    float *mine = reinterpret_cast<float *>(shared_memory() + RESULT) + (role - 1) * 64 * 128;
    float *corner = mine + (thread / 32 * 16 + thread % 32 / 4) * 128 + thread % 4 * 2;
    for (int j = 0; j < 64; j++) store(HERE, corner + j / 2 % 2 * 8 * 128 + j / 4 * 8 + j % 2, d[j]);
    if (fault != NO_PROXY_FENCE) fence_proxy_async(HERE);
    if (fault != NO_STORE_BARRIER) barrier(HERE, role, 128);
    if (thread == 0) {
      tma_store(HERE, mine, c, {column, row + 64 * (role - 1)});
      tma_commit(HERE);
      if (fault == EARLY_REUSE) store(HERE, mine, 0.f);
      if (fault != NO_STORE_WAIT) tma_wait_read<0>(HERE);
    }
  }
  if (fault != EARLY_EXIT) cluster_arrive(HERE), cluster_wait(HERE);
}
GEMMC_EXPORT(product)

// Reverses each run of 64 values in place, twice through one buffer.
GEMMC_KERNEL(64) void reverse(int fault, int32_t *values) {
  const int thread = thread_id(0);
  int32_t *buffer = reinterpret_cast<int32_t *>(shared_memory());
  if (fault == ON_AN_MBARRIER && thread == 0) mbarrier_init(HERE, buffer, 1);
  barrier(HERE);
  for (int32_t *run = values; run < values + 128; run += 64) {
    cp_async<4>(HERE, buffer + thread, run + thread, 4);
    cp_async_commit(HERE);
    if (fault != NO_COPY_WAIT) cp_async_wait<0>(HERE);
    if (fault == SHORT_BARRIER) barrier(HERE, 1, 96);
    if (fault != NO_READ_BARRIER) barrier(HERE);
    const int32_t value = load(HERE, buffer + 63 - thread + (fault == PAST_SHARED));
    if (fault != NO_WRITE_BARRIER) barrier(HERE);
    store(HERE, run + thread + (fault == PAST_GLOBAL && run > values), value);
  }
  if (fault == ODD_PACK) load(HERE, reinterpret_cast<Pack<int32_t, 4> *>(buffer + 1));
  if (fault == HOST_POINTER) load(HERE, static_cast<int32_t *>(nullptr));
  if (fault == LONE_LANE && thread == 3) shuffle(HERE, 0, 0);
  if (fault == TRAP) trap(HERE);
}
GEMMC_EXPORT(reverse)

// Threads write neighbouring bytes, and lanes swap the words. The last word was never written.
GEMMC_KERNEL(32) void bytes(uint32_t *words) {
  const int lane = thread_id(0);
  store(HERE, shared_memory() + lane, char(lane));
  warp_barrier(HERE);
  const uint32_t word = load(HERE, reinterpret_cast<uint32_t *>(shared_memory()) + lane % 9);
  store(HERE, words + lane, shuffle(HERE, word, 31 - lane));
}
GEMMC_EXPORT(bytes)

// Each thread takes a ticket, which shows the order in which they ran.
GEMMC_KERNEL(64) void tickets(int32_t *next, int32_t *taken) {
  store(HERE, taken + block_id(0) * 64 + thread_id(0), atomic_add(HERE, next, 1));
}
GEMMC_EXPORT(tickets)

#ifndef __CUDACC_RTC__
extern "C" int reverse_on_device(int32_t *values, int64_t copied) {
  void *device;
  return allocate(HERE, nullptr, &device, 512) || copy(HERE, nullptr, device, values, copied) ||
         launch(HERE, nullptr, reverse, {{1, 1, 1}, {64, 1, 1}, {1, 1, 1}, 256}, 0, static_cast<int32_t *>(device)) ||
         copy(HERE, nullptr, values, device, 512) || release(HERE, nullptr, device) || synchronize(HERE, nullptr);
}
#endif
