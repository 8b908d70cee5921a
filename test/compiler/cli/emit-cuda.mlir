// RUN: gemmc emit %s --target=cuda | filecheck %s
// RUN: gemmc emit %s --target=cuda --arch=sm_80 | filecheck %s --check-prefix=AMPERE
// RUN: not gemmc emit %s --target=c --arch=sm_80 2>&1 | filecheck %s --check-prefix=USAGE
// RUN: gemmc run %s --backend=cuda-sim --input=2x8xf16=1.5 --input=3 | filecheck %s --check-prefix=RESULT

// CHECK: nvcc -gencode=arch=compute_90a,code=sm_90a
// AMPERE: nvcc -gencode=arch=compute_80,code=sm_80
// USAGE: --arch does not apply to --target=c
// RESULT: 2x8xf16=[4.5 4.5 4.5 4.5 4.5 4.5 4.5 4.5][4.5 4.5 4.5 4.5 4.5 4.5 4.5 4.5]

// The host's values become parameters, an aligned row moves in one piece, and halves are narrowed in pairs.
// CHECK: GEMMC_KERNEL(2) void scale_k0(uint16_t *a_0, float factor_0) {
// CHECK: gpu::load({{[0-9]+}}, (gpu::Pack<uint32_t, 4> *)(a_0 + thread_x_0 * 8));
// CHECK-COUNT-4: gpu::pack_f16(
// CHECK-NEXT: gpu::store({{[0-9]+}}, (gpu::Pack<uint32_t, 4> *)(a_0 + thread_x_0 * 8),
// CHECK-NEXT: }

// A function on the device does not wait.
// CHECK: "@f"
// CHECK: gpu::launch({{[0-9]+}}, call->stream, scale_k0, gpu::Launch{{.*}}{2, 1, 1}, {1, 1, 1}, 0, 1}, a_0, factor_0)
// CHECK-NEXT: }
// CHECK: extern "C" int gemmc_entry_0(
func.func @f(%a: memref<2x8xf16>, %factor: f32) attributes {gemmc.on_device} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%i, %j, %k) in (%nx = %c2, %ny = %c1, %nz = %c1) {
    %row = vector.load %a[%i, %c0] {alignment = 16} : memref<2x8xf16>, vector<8xf16>
    %wide = arith.extf %row : vector<8xf16> to vector<8xf32>
    %factors = vector.broadcast %factor : f32 to vector<8xf32>
    %scaled = arith.mulf %wide, %factors : vector<8xf32>
    %narrow = arith.truncf %scaled : vector<8xf32> to vector<8xf16>
    vector.store %narrow, %a[%i, %c0] {alignment = 16} : memref<2x8xf16>, vector<8xf16>
    gpu.terminator
  } {gemmc.name = "scale"}
  return
}
