/* printMemref, as in MLIR's runner utilities. The symbols are weak, so that several files can be linked together. */
typedef struct { void *allocated, *aligned; int64_t offset, sizes_then_strides[]; } gemmc_memref;
typedef struct { int64_t rank; void *descriptor; } gemmc_unranked;
typedef void gemmc_printer(const void *elements, int64_t at);

static void gemmc_print_rows(const gemmc_memref *memref, int64_t rank, int64_t dim, int64_t at, gemmc_printer *print) {
  if (dim == rank) { print(memref->aligned, at); return; }
  printf("[");
  for (int64_t i = 0; i < memref->sizes_then_strides[dim]; i++) {
    if (i) printf(", %s%*s", dim + 1 < rank ? "\n" : "", (int)dim + 1, "");
    gemmc_print_rows(memref, rank, dim + 1, at + i * memref->sizes_then_strides[rank + dim], print);
  }
  printf("]");
}

static void gemmc_print_memref(const char *title, int64_t rank, const gemmc_memref *memref, gemmc_printer *print) {
  printf("%s base@ = 0x%llx rank = %lld offset = %lld", title, (unsigned long long)(uintptr_t)memref->aligned,
         (long long)rank, (long long)memref->offset);
  for (int list = 0; list < 2; list++) {
    printf(" %s = [", list ? "strides" : "sizes");
    for (int64_t dim = 0; dim < rank; dim++)
      printf("%s%lld", dim ? ", " : "", (long long)memref->sizes_then_strides[list * rank + dim]);
    printf("]");
  }
  printf(" data = \n%s", rank ? "" : "[");
  gemmc_print_rows(memref, rank, 0, memref->offset, print);
  printf("%s\n", rank ? "" : "]");
}

#define GEMMC_PRINTER(name, title, print) __attribute__((weak)) \
  void name(int64_t rank, void *descriptor) { gemmc_print_memref(title, rank, descriptor, print); }
#define GEMMC_UNRANKED(name) __attribute__((weak)) \
  void _mlir_ciface_##name(gemmc_unranked *memref) { name(memref->rank, memref->descriptor); }
#define GEMMC_RANKED(name, rank) __attribute__((weak)) \
  void _mlir_ciface_##name(void *descriptor) { name(rank, descriptor); }
