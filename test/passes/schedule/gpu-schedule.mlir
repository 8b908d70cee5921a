// RUN: gemmc opt %s --print-gpu-schedule | filecheck %s --check-prefix=SCHEDULE
// RUN: gemmc opt %s --print-gpu-schedule=sm_80 | filecheck %s --check-prefix=AMPERE
// RUN: gemmc opt %s --place-on-gpu | filecheck %s --check-prefix=PLACED
// RUN: gemmc opt %s --lower-to-gpu > %t.direct
// RUN: gemmc opt %s --print-gpu-schedule | gemmc opt --lower-to-gpu --test-transform-dialect-erase-schedule | sort > %t.replayed
// RUN: sort %t.direct | diff - %t.replayed
// RUN: filecheck %s --check-prefix=LOWERED < %t.direct

// SCHEDULE: %placed = transform.apply_registered_pass "gemmc-place-on-gpu"
// SCHEDULE: tile_using_forall {{.*}} tile_sizes [128, 256, 0] (mapping = [#gpu.block
// SCHEDULE: transform.nvgpu.rewrite_copy_as_tma
// SCHEDULE: "gemmc-fit-wgmma"
// SCHEDULE: pipeline_shared_memory_copies {{.*}} {depth = 4
// SCHEDULE: "gemmc-specialize-warps"
// SCHEDULE: "gemmc-split-sum" {{.*}} blocks = 132
// SCHEDULE: "gemmc-fit-wgmma"
// SCHEDULE: "gemmc-distribute"
// SCHEDULE: "gemmc-fit-fma"

// AMPERE: "gemmc-copy-async"
// AMPERE: "gemmc-fit-mma" with options = {tile = [128, 128]
// AMPERE: pipeline_shared_memory_copies {{.*}} {depth = 3

// PLACED-LABEL: func.func @layer({{.*}}attributes {gemmc.on_device}
// PLACED: linalg.copy
// PLACED-NEXT: linalg.matmul
// PLACED: linalg.max
// LOWERED-LABEL: func.func @layer
// LOWERED: gpu.alloc
// LOWERED-NOT: gpu.alloc
// LOWERED: gpu.launch
// LOWERED-NOT: gpu.launch
// LOWERED: arith.maximumf
// LOWERED-NOT: gpu.launch
!half = tensor<4096x4096xf16>
!full = tensor<4096x4096xf32>
func.func @layer(%a: !half, %b: !half, %c: !full) -> !full {
  %p = linalg.matmul ins(%a, %b : !half, !half) outs(%c : !full) -> !full
  %e = tensor.empty() : !full
  %r = linalg.max ins(%p, %c : !full, !full) outs(%e : !full) -> !full
  return %r : !full
}

// LOWERED-LABEL: func.func @deep
// LOWERED: gpu.alloc () : memref<{{[0-9]+}}x256x256xf32>
// LOWERED: "gemmc.wgmma"
// LOWERED: gpu.launch
// LOWERED: gpu.dealloc
func.func @deep(%a: tensor<256x65536xf16>, %b: tensor<65536x256xf16>, %c: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<256x65536xf16>, tensor<65536x256xf16>) outs(%c : tensor<256x256xf32>) -> tensor<256x256xf32>
  return %r : tensor<256x256xf32>
}

// The host reads an element, so the kernel works on copies.
// PLACED-LABEL: func.func @on_host
// PLACED-NOT: gemmc.on_device
// LOWERED-LABEL: func.func @on_host
// LOWERED: gpu.memcpy %[[A:.*]], %a
// LOWERED: gpu.memcpy %[[C:.*]], %c
// LOWERED: gpu.launch
// LOWERED: gpu.dealloc %[[A]]
// LOWERED: gpu.memcpy %c, %[[C]]
// LOWERED: memref.load %c
func.func @on_host(%a: memref<9x9xf32>, %c: memref<9x9xf32>) -> f32 {
  %zero = arith.constant 0 : index
  linalg.matmul ins(%a, %a : memref<9x9xf32>, memref<9x9xf32>) outs(%c : memref<9x9xf32>)
  %x = memref.load %c[%zero, %zero] : memref<9x9xf32>
  return %x : f32
}
