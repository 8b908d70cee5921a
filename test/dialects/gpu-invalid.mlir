// RUN: gemmc opt %s --split-input-file --verify-diagnostics

func.func @f(%n: index) {
  gpu.launch blocks(%x, %y, %z) in (%a = %n, %b = %n, %c = %n) threads(%i, %j, %k) in (%d = %n, %e = %n, %f = %n) {
    // expected-error @below {{gpu.alloc runs on the host; move it out of the gpu.launch}}
    %m = gpu.alloc () : memref<4xf32>
    gpu.terminator
  }
  return
}

// -----

func.func @f(%a: memref<4xf32>, %b: memref<5xf32>) {
  // expected-error @below {{gpu.memcpy cannot copy memref<5xf32> to memref<4xf32>}}
  gpu.memcpy %a, %b : memref<4xf32>, memref<5xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{gpu.alloc needs 1 size(s) for memref<?xf32>}}
  %m = gpu.alloc () : memref<?xf32>
  return
}

// -----

func.func @f(%any: memref<*xf16>, %n: index) {
  // expected-error @below {{needs a box whose rows are as wide as its swizzle, 128 bytes, not 64}}
  %map = nvgpu.tma.create.descriptor %any box[%n, %n] : memref<*xf16> -> <tensor = memref<8x32xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>
  return
}

// -----

!map = !nvgpu.tensormap.descriptor<tensor = memref<8x8xf16, 3>, swizzle = none, l2promo = none, oob = zero, interleave = none>
func.func @f(%map: !map, %tile: memref<8x8xf16, 3>, %n: index) {
  // expected-error @below {{nvgpu.tma.async.store needs 2 coordinates, innermost first}}
  nvgpu.tma.async.store %tile to %map[%n] : memref<8x8xf16, 3> -> !map
  return
}

// -----

func.func @f() {
  // expected-error @below {{nvgpu.mbarrier.create needs shared memory}}
  %bar = nvgpu.mbarrier.create -> <memorySpace = #gpu.address_space<global>>
  return
}

// -----

func.func @f(%tile: memref<8x8xf16>, %n: index) {
  // expected-error @below {{nvgpu.ldmatrix needs a memref in shared memory (memory space 3), not memref<8x8xf16>}}
  %a = nvgpu.ldmatrix %tile[%n, %n] {numTiles = 4 : i32, transpose = false} : memref<8x8xf16> -> vector<4x2xf16>
  return
}

// -----

func.func @f(%src: memref<8xf16>, %dst: memref<8xf16, 3>, %n: index) {
  // expected-error @below {{nvgpu.device_async_copy copies 4, 8 or 16 bytes, not 6}}
  %t = nvgpu.device_async_copy %src[%n], %dst[%n], 3 : memref<8xf16> to memref<8xf16, 3>
  return
}

// -----

func.func @f(%a: vector<4x2xf16>, %b: vector<2x2xf16>, %c: vector<2x2xf16>) {
  // expected-error @below {{nvgpu.mma.sync multiplies f16 or bf16 into f32, i8 into i32, or f64}}
  %d = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 16]} : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf16>) -> vector<2x2xf16>
  return
}

// -----

func.func @f(%tile: memref<64x128xi8, 3>) {
  %sums = memref.alloca() : memref<32xi32>
  // expected-error @below {{gemmc.wgmma can transpose only 16-bit elements}}
  "gemmc.wgmma"(%sums, %tile, %tile) <{a_leading = 16, a_stride = 1024, b_leading = 16, b_stride = 1024, swizzle = 128, transpose_b}> : (memref<32xi32>, memref<64x128xi8, 3>, memref<64x128xi8, 3>) -> ()
  return
}

// -----

func.func @f() {
  // expected-error @below {{nvvm.setmaxregister needs 'regCount' to be from 24 to 256 in steps of 8}}
  nvvm.setmaxregister increase 100
  return
}
