/* A pool of threads that share the tasks of a parallel loop. The caller works too, and waits only for tasks that a
   worker has begun, so a busy machine slows a loop down to one thread and no further.

   A pool starts as zeroed memory, and is zeroed again in a forked child. Kernels from any number of files may share
   one. While it serves one loop, other callers run theirs alone. */
#include <pthread.h>
#include <sched.h>
#include <time.h>

enum { GEMMC_MAX_THREADS = 256, GEMMC_SPIN_NANOSECONDS = 300000 };

/* Each thread has its own range of tasks, which keeps data in its cache from call to call, and then helps others. */
typedef struct gemmc_job {
  void (*run)(const void *captured, struct gemmc_job *job, int thread);
  const void *captured;
  int threads;
  int64_t chunk;
  struct { _Alignas(64) int64_t next; int64_t end; } ranges[GEMMC_MAX_THREADS];
} gemmc_job;

typedef struct gemmc_pool {
  uint64_t state; /* From the top: 32 bits of job number, 16 of threads that may join, 16 of workers that have. */
  gemmc_job *job;
  int busy, workers, named, sleepers;
  pthread_mutex_t lock;
  pthread_cond_t wake;
} gemmc_pool;

typedef struct { int64_t task, end; int ranges_done; } gemmc_claim;

GEMMC_INLINE int gemmc_next_task(gemmc_job *job, int thread, gemmc_claim *claim) {
  if (++claim->task < claim->end) return 1;
  if (job->threads == 1) return claim->task = 0, claim->end = job->ranges[0].end, !claim->ranges_done++ && claim->end > 0;
  for (; claim->ranges_done < job->threads; claim->ranges_done++) {
    __auto_type range = &job->ranges[(thread + claim->ranges_done) % job->threads];
    if (__atomic_load_n(&range->next, __ATOMIC_RELAXED) >= range->end) continue;
    claim->task = __atomic_fetch_add(&range->next, job->chunk, __ATOMIC_RELAXED);
    claim->end = gemmc_min(claim->task + job->chunk, range->end);
    if (claim->task < claim->end) return 1;
  }
  return 0;
}

/* Waits a moment. Now and then it gives way to other threads, and says so. */
static int gemmc_relax(unsigned *spins) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
  return ++*spins % 256 == 0 && !sched_yield();
}

static int64_t gemmc_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ll + now.tv_nsec;
}

static void *gemmc_work(void *argument) {
  gemmc_pool *pool = argument;
  const unsigned thread = __atomic_add_fetch(&pool->named, 1, __ATOMIC_RELAXED);
  uint64_t served = 0;
  int64_t idle_since = 0;
  for (unsigned spins = 0;;) {
    uint64_t state = __atomic_load_n(&pool->state, __ATOMIC_RELAXED);
    if (state >> 32 != served && thread < (state >> 16 & 0xffff)) {
      if (!__atomic_compare_exchange_n(&pool->state, &state, state + 1, 1, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) continue;
      pool->job->run(pool->job->captured, pool->job, thread);
      __atomic_fetch_sub(&pool->state, 1, __ATOMIC_RELEASE);
      served = state >> 32, idle_since = 0;
    } else if (gemmc_relax(&spins)) {
      if (!idle_since) idle_since = gemmc_nanoseconds();
      if (gemmc_nanoseconds() - idle_since < GEMMC_SPIN_NANOSECONDS) continue;
      pthread_mutex_lock(&pool->lock);
      __atomic_fetch_add(&pool->sleepers, 1, __ATOMIC_SEQ_CST);
      if (__atomic_load_n(&pool->state, __ATOMIC_SEQ_CST) == state) pthread_cond_wait(&pool->wake, &pool->lock);
      __atomic_fetch_sub(&pool->sleepers, 1, __ATOMIC_RELAXED);
      pthread_mutex_unlock(&pool->lock);
      idle_since = 0;
    }
  }
  return NULL;
}

/* Whether a thread runs this file's `gemmc_work`. Its library must then stay loaded. */
__attribute__((weak)) int gemmc_has_workers;

static void gemmc_share(gemmc_pool *pool, gemmc_job *job) {
  if (!pool->workers) pthread_mutex_init(&pool->lock, NULL), pthread_cond_init(&pool->wake, NULL);
  for (pthread_t worker; pool->workers < job->threads - 1 && !pthread_create(&worker, NULL, gemmc_work, pool); pool->workers++)
    pthread_detach(worker), gemmc_has_workers = 1;
  pool->job = job;
  const uint64_t number = (__atomic_load_n(&pool->state, __ATOMIC_RELAXED) >> 32) + 1;
  __atomic_store_n(&pool->state, number << 32 | (uint64_t)job->threads << 16, __ATOMIC_SEQ_CST);
  if (__atomic_load_n(&pool->sleepers, __ATOMIC_SEQ_CST)) {
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
  }
  job->run(job->captured, job, 0);
  __atomic_fetch_and(&pool->state, ~0xffff0000ull, __ATOMIC_ACQ_REL);
  for (unsigned spins = 0; __atomic_load_n(&pool->state, __ATOMIC_ACQUIRE) & 0xffff;) gemmc_relax(&spins);
}

static void gemmc_parallel(gemmc_call *call, int64_t tasks, void (*run)(const void *, gemmc_job *, int), const void *captured) {
  gemmc_job job;
  job.run = run, job.captured = captured, job.threads = gemmc_min(gemmc_min(call->threads, GEMMC_MAX_THREADS), tasks);
  if (job.threads < 2 || !call->pool || __atomic_exchange_n(&call->pool->busy, 1, __ATOMIC_ACQUIRE)) {
    job.threads = 1, job.ranges[0].end = tasks;
    run(captured, &job, 0);
    return;
  }
  job.chunk = 1 + tasks / (16 * job.threads);
  for (int64_t thread = 0, start = 0; thread < job.threads; thread++) {
    job.ranges[thread].next = start;
    job.ranges[thread].end = start += (tasks - start) / (job.threads - thread);
  }
  gemmc_share(call->pool, &job);
  __atomic_store_n(&call->pool->busy, 0, __ATOMIC_RELEASE);
}
