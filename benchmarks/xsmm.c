/* libxsmm's kernel for one entry of a batch, in a loop that threads share. Its matrices are column-major, so it is
   asked for the transpose of C. */
#include <libxsmm.h>

#define BATCH(name, real, function, dispatch)                                                                          \
  int name(const real *a, const real *b, real *c, long count, int m, int n, int k, int threads) {                      \
    const real beta = 0;                                                                                               \
    const int prefetch = LIBXSMM_GEMM_PREFETCH_NONE;                                                                   \
    const function kernel = dispatch(n, m, k, NULL, NULL, NULL, NULL, &beta, NULL, &prefetch);                         \
    if (!kernel) return 0;                                                                                             \
    _Pragma("omp parallel for num_threads(threads)")                                                                   \
    for (long entry = 0; entry < count; entry++) kernel(b + entry * k * n, a + entry * m * k, c + entry * m * n);      \
    return 1;                                                                                                          \
  }

BATCH(f32, float, libxsmm_smmfunction, libxsmm_smmdispatch)
BATCH(f64, double, libxsmm_dmmfunction, libxsmm_dmmdispatch)
