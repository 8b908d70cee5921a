// Where dynamic shared memory starts. A 128-byte swizzle needs a multiple of 1024.
#include "probe.cuh"

PROBE dynamic_only(u32* start) {
  extern __shared__ __align__(16) u8 dynamic[];
  *start = shared_address(dynamic);
}

PROBE after_barrier(u32* start) {
  extern __shared__ __align__(16) u8 dynamic[];
  __shared__ u64 barrier;
  mbarrier_init(shared_address(&barrier), 1);
  *start = shared_address(dynamic);
}
