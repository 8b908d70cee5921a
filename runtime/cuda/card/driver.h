// The functions of host.cuh on CUDA's driver, for a launcher whose kernels NVRTC has built. It needs none of CUDA's
// headers or libraries: card.py looks the driver's functions up and loads the kernels.
namespace gpu {
struct LaunchAttribute { int32_t id, padding; uint32_t value[16]; };
struct LaunchConfig {
  uint32_t grid[3], block[3], shared_bytes;
  void *stream;
  const LaunchAttribute *attributes;
  uint32_t attribute_count;
};
struct Driver {
  int (*cuMemAllocAsync)(void **, size_t, void *);
  int (*cuMemFreeAsync)(void *, void *);
  int (*cuMemcpyAsync)(void *, const void *, size_t, void *);
  int (*cuStreamSynchronize)(void *);
  int (*cuCtxGetDevice)(int *);
  int (*cuDeviceGetAttribute)(int *, int, int);
  int (*cuTensorMapEncodeTiled)(TensorMap *, int, uint32_t, void *, const uint64_t *, const uint64_t *, const uint32_t *,
                                const uint32_t *, int, int, int, int);
  int (*cuLaunchKernelEx)(const LaunchConfig *, void *, void **, void **);
};
extern "C" { const Driver *gemmc_driver; }
struct Queue { void *const *kernels; void *stream; };
using Stream = const Queue *;

inline int allocate(int, Stream on, void **memory, int64_t bytes) {
  return gemmc_driver->cuMemAllocAsync(memory, bytes, on->stream);
}
inline int release(int, Stream on, void *memory) { return gemmc_driver->cuMemFreeAsync(memory, on->stream); }
inline int copy(int, Stream on, void *to, const void *from, int64_t bytes) {
  return bytes ? gemmc_driver->cuMemcpyAsync(to, from, bytes, on->stream) : 0;
}
inline int synchronize(int, Stream on) { return gemmc_driver->cuStreamSynchronize(on->stream); }
inline int multiprocessors(int, int *count) {
  const int multiprocessor_count = 16;
  int device;
  if (int failure = gemmc_driver->cuCtxGetDevice(&device)) return failure;
  return gemmc_driver->cuDeviceGetAttribute(count, multiprocessor_count, device);
}

inline int make_tensor_map(int, TensorMap *map, const TensorMapSpec &spec) {
  const uint32_t steps[] = {1, 1, 1, 1, 1};
  return gemmc_driver->cuTensorMapEncodeTiled(map, spec.type, spec.rank, spec.address, spec.sizes, spec.strides,
                                              spec.box, steps, 0, spec.swizzle == 128 ? 3 : spec.swizzle / 32,
                                              spec.l2_promotion, spec.nan_fill);
}

// `kernel` is a position in the queue's list, and the arguments have the types of its parameters.
template <class... Arguments> int launch(int, Stream on, int kernel, const Launch &shape, const Arguments &...arguments) {
  const int invalid_value = 1, cluster_dimension = 4, programmatic_serialization = 6;
  LaunchAttribute attributes[] = {{programmatic_serialization, 0, {1}}, {cluster_dimension}};
  LaunchConfig config = {{}, {}, uint32_t(shape.shared_bytes), on->stream, attributes + !shape.early};
  if (uint64_t(shape.shared_bytes) >> 31) return invalid_value;
  for (int axis = 0; axis < 3; axis++) {
    if (uint64_t(shape.grid[axis] | shape.block[axis] | shape.cluster[axis]) >> 31) return invalid_value;
    config.grid[axis] = shape.grid[axis];
    config.block[axis] = shape.block[axis];
    attributes[1].value[axis] = shape.cluster[axis];
    config.attribute_count |= shape.cluster[axis] != 1;
  }
  config.attribute_count += shape.early;
  void *addresses[] = {(void *)&arguments..., nullptr};
  return gemmc_driver->cuLaunchKernelEx(&config, on->kernels[kernel], addresses, nullptr);
}
}  // namespace gpu
