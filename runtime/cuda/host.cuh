// What a host launcher needs, on CUDA's runtime. The simulator gives these functions a second body.
// Each returns 0, or else a CUDA error code.
#if !defined(GEMMC_SIMULATOR) && !defined(__CUDACC_RTC__)
#include <cuda.h>
#include <cuda_runtime.h>

namespace gpu {
using Stream = cudaStream_t;

inline int allocate(int, Stream stream, void **memory, int64_t bytes) { return cudaMallocAsync(memory, bytes, stream); }
inline int release(int, Stream stream, void *memory) { return cudaFreeAsync(memory, stream); }
inline int copy(int, Stream stream, void *to, const void *from, int64_t bytes) {
  return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
}
inline int synchronize(int, Stream stream) { return cudaStreamSynchronize(stream); }
inline int multiprocessors(int, int *count) {
  int device;
  if (int failure = cudaGetDevice(&device)) return failure;
  return cudaDeviceGetAttribute(count, cudaDevAttrMultiProcessorCount, device);
}

inline int make_tensor_map(int, TensorMap *map, const TensorMapSpec &spec) {
  void *encode;  // Looked up, so that the program links without the driver's library.
  if (int failure = cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault))
    return failure;
  if (!encode) return cudaErrorNotSupported;
  const uint32_t steps[] = {1, 1, 1, 1, 1};
  const int swizzle = spec.swizzle == 128 ? 3 : spec.swizzle / 32;
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode)(
      reinterpret_cast<CUtensorMap *>(map), CUtensorMapDataType(spec.type), spec.rank, spec.address, spec.sizes,
      spec.strides, spec.box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CUtensorMapSwizzle(swizzle),
      CUtensorMapL2promotion(spec.l2_promotion), CUtensorMapFloatOOBfill(spec.nan_fill));
}

template <class... Parameters, class... Arguments>
int launch(int, Stream stream, void (*kernel)(Parameters...), const Launch &shape, const Arguments &...arguments) {
  if (int failure = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shape.shared_bytes))
    return failure;
  cudaLaunchAttribute attributes[] = {{cudaLaunchAttributeProgrammaticStreamSerialization},
                                      {cudaLaunchAttributeClusterDimension}};
  attributes[0].val.programmaticStreamSerializationAllowed = shape.early;
  attributes[1].val.clusterDim = {unsigned(shape.cluster[0]), unsigned(shape.cluster[1]), unsigned(shape.cluster[2])};
  const bool clustered = shape.cluster[0] * shape.cluster[1] * shape.cluster[2] > 1;
  const cudaLaunchConfig_t config = {
      dim3(shape.grid[0], shape.grid[1], shape.grid[2]), dim3(shape.block[0], shape.block[1], shape.block[2]),
      size_t(shape.shared_bytes), stream, attributes + !shape.early, unsigned(shape.early + clustered)};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}
}  // namespace gpu
#endif
