// RUN: gemmc opt %s --split-input-file --verify-diagnostics --lower-to-gpu | filecheck %s

// CHECK-LABEL: func.func @threads
// CHECK: gpu.launch
// CHECK: %[[START:.*]] = memref.load
// CHECK: memref.store %[[START]], %[[TOTAL:total.*]][]
// CHECK: scf.for %k
// CHECK: arith.muli {{.*}} : i64
// CHECK: %[[SUM:.*]] = memref.load %[[TOTAL]][]
// CHECK: memref.store
func.func @threads(%a: memref<5x9xi64>, %b: memref<9x7xi64>, %c: memref<5x7xi64>) attributes {gemmc.on_device} {
  linalg.matmul ins(%a, %b : memref<5x9xi64>, memref<9x7xi64>) outs(%c : memref<5x7xi64>)
  return
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
  %kernel = transform.apply_registered_pass "gemmc-launch" with options = {kind = "threads"}
    to %op : (!transform.any_op) -> !transform.any_op
}

// -----

// The tensor cores cannot transpose bytes, so B goes through a copy.
// CHECK-LABEL: func.func @mma
// CHECK: %[[COPY:.*]] = gpu.alloc () : memref<96x256xi8>
// CHECK: gemmc.name = "stage"
// CHECK: nvgpu.device_async_copy
// CHECK: nvgpu.device_async_wait {{.*}} {numGroups = 1
// CHECK-NEXT: gpu.barrier
// CHECK: nvgpu.ldmatrix
// CHECK: nvgpu.mma.sync
// CHECK: gemmc.name = "product"
// CHECK: gpu.dealloc
func.func @mma(%a: memref<70x256xi8>, %b: memref<256x96xi8>, %c: memref<70x96xi32>) attributes {gemmc.on_device} {
  linalg.matmul ins(%a, %b : memref<70x256xi8>, memref<256x96xi8>) outs(%c : memref<70x96xi32>)
  return
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
  %kernel = transform.apply_registered_pass "gemmc-launch" with options = {kind = "mma", tile = [64, 64], stages = 3}
    to %op : (!transform.any_op) -> !transform.any_op
}

// -----

// CHECK-LABEL: func.func @wgmma
// CHECK-NOT: gpu.alloc
// CHECK-COUNT-3: nvgpu.tma.create.descriptor {{.*}} swizzle = swizzle_128b
// CHECK: gpu.launch clusters
// CHECK: nvvm.cluster.wait
// CHECK: "gemmc.follow"
// CHECK: nvvm.setmaxregister decrease 56
// CHECK: nvgpu.mbarrier.try_wait.parity %empty
// CHECK: nvgpu.mbarrier.arrive.expect_tx %full[{{.*}}], %c49152
// CHECK: nvgpu.tma.async.load {{.*}} multicast_mask
// CHECK: nvvm.setmaxregister increase 224
// CHECK: nvgpu.mbarrier.try_wait.parity %full
// CHECK-COUNT-8: "gemmc.wgmma"(%totals{{.*}} transpose_a
// CHECK: nvvm.wgmma.wait.group.sync.aligned 1
// CHECK: "gemmc.mbarrier_arrive_remote"(%empty
// CHECK: nvvm.wgmma.wait.group.sync.aligned 0
// CHECK: nvvm.fence.proxy
// CHECK: nvgpu.tma.async.store
// CHECK: nvvm.cluster.wait
func.func @wgmma(%a: memref<1000x200xbf16>, %b: memref<200x520xbf16>, %c: memref<1000x520xf32>) attributes {gemmc.on_device} {
  linalg.matmul ins(%a, %b : memref<1000x200xbf16>, memref<200x520xbf16>) outs(%c : memref<1000x520xf32>)
  return
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
  %kernel = transform.apply_registered_pass "gemmc-launch" with options = {kind = "wgmma", tile = [128, 256], stages = 4, cluster = [2, 1]}
    to %op : (!transform.any_op) -> !transform.any_op
}

// -----

// Four lanes merge in two rounds, and the first stores.
// CHECK-LABEL: func.func @lanes
// CHECK: scf.for %k
// CHECK-COUNT-3: gpu.barrier
// CHECK-NOT: gpu.barrier
// CHECK: memref.store
func.func @lanes(%a: memref<5x900xf32>, %b: memref<900xf32>, %c: memref<5xf32>) attributes {gemmc.on_device} {
  linalg.matvec ins(%a, %b : memref<5x900xf32>, memref<900xf32>) outs(%c : memref<5xf32>)
  return
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %op = transform.structured.match ops{["linalg.matvec"]} in %root : (!transform.any_op) -> !transform.any_op
  %kernel = transform.apply_registered_pass "gemmc-launch" with options = {kind = "threads", lanes = 4}
    to %op : (!transform.any_op) -> !transform.any_op
}

// -----

// The output has two tiles, so the sum has seven parts.
// CHECK-LABEL: func.func @spread
// CHECK: %[[PARTS:.*]] = gpu.alloc () : memref<7x40x30xf64>
// CHECK: nvgpu.mma.sync{{.*}}mmaShape = [16, 8, 4]
// CHECK: gemmc.name = "product"
// CHECK: memref.store
// CHECK: gpu.dealloc %[[PARTS]]
func.func @spread(%a: memref<40x1000xf64>, %b: memref<1000x30xf64>, %c: memref<40x30xf64>) attributes {gemmc.on_device} {
  linalg.matmul ins(%a, %b : memref<40x1000xf64>, memref<1000x30xf64>) outs(%c : memref<40x30xf64>)
  return
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
  %kernel = transform.apply_registered_pass "gemmc-launch" with options = {kind = "mma", tile = [32, 32], spread = 15}
    to %op : (!transform.any_op) -> !transform.any_op
}

// -----

func.func @odd_lanes(%a: memref<5x900xf32>, %b: memref<900xf32>, %c: memref<5xf32>) attributes {gemmc.on_device} {
  // expected-note @+1 {{the op is here}}
  linalg.matvec ins(%a, %b : memref<5x900xf32>, memref<900xf32>) outs(%c : memref<5xf32>)
  return
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %op = transform.structured.match ops{["linalg.matvec"]} in %root : (!transform.any_op) -> !transform.any_op
  // expected-error @+1 {{must be powers of two}}
  %kernel = transform.apply_registered_pass "gemmc-launch" with options = {kind = "threads", lanes = 3}
    to %op : (!transform.any_op) -> !transform.any_op
}

// -----

func.func @nothing_to_spread(%a: memref<5xf32>, %b: memref<5xf32>) attributes {gemmc.on_device} {
  // expected-note @+1 {{the op is here}}
  linalg.copy ins(%a : memref<5xf32>) outs(%b : memref<5xf32>)
  return
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %op = transform.structured.match ops{["linalg.copy"]} in %root : (!transform.any_op) -> !transform.any_op
  // expected-error @+1 {{lanes and spread need one output, whose reduction is a sum}}
  %kernel = transform.apply_registered_pass "gemmc-launch" with options = {kind = "threads", spread = 8}
    to %op : (!transform.any_op) -> !transform.any_op
}

// -----

func.func @too_many_stages(%a: memref<64x64xf16>, %b: memref<64x64xf16>, %c: memref<64x64xf32>) attributes {gemmc.on_device} {
  // expected-note @+1 {{the op is here}}
  linalg.matmul ins(%a, %b : memref<64x64xf16>, memref<64x64xf16>) outs(%c : memref<64x64xf32>)
  return
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
  // expected-error @+1 {{shared memory holds 2 to 4 stages}}
  %kernel = transform.apply_registered_pass "gemmc-launch" with options = {kind = "wgmma", tile = [128, 256], stages = 5}
    to %op : (!transform.any_op) -> !transform.any_op
}

// -----

func.func @too_many_totals(%a: memref<64x64xf16>, %b: memref<64x64xf16>, %c: memref<64x64xf32>) attributes {gemmc.on_device} {
  // expected-note @+1 {{the op is here}}
  linalg.matmul ins(%a, %b : memref<64x64xf16>, memref<64x64xf16>) outs(%c : memref<64x64xf32>)
  return
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
  // expected-error @+1 {{a thread can hold 192 totals, but this tile gives each 256}}
  %kernel = transform.apply_registered_pass "gemmc-launch" with options = {kind = "wgmma", tile = [256, 256]}
    to %op : (!transform.any_op) -> !transform.any_op
}

// -----

func.func @not_for_tensor_cores(%a: memref<64x64xf32>, %b: memref<64x64xf32>, %c: memref<64x64xf32>) attributes {gemmc.on_device} {
  // expected-note @+1 {{the op is here}}
  linalg.matmul ins(%a, %b : memref<64x64xf32>, memref<64x64xf32>) outs(%c : memref<64x64xf32>)
  return
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
  // expected-error @+1 {{the tensor cores sum products of f16 or bf16}}
  %kernel = transform.apply_registered_pass "gemmc-launch" with options = {kind = "mma"}
    to %op : (!transform.any_op) -> !transform.any_op
}

// -----

func.func @odd_tile(%a: memref<64x64xf32>, %b: memref<64x64xf32>, %c: memref<64x64xf32>) attributes {gemmc.on_device} {
  // expected-note @+1 {{the op is here}}
  linalg.matmul ins(%a, %b : memref<64x64xf32>, memref<64x64xf32>) outs(%c : memref<64x64xf32>)
  return
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
  // expected-error @+1 {{each side of its tile must be one of [16, 32, 64, 128]}}
  %kernel = transform.apply_registered_pass "gemmc-launch" with options = {kind = "fma", tile = [48, 64]}
    to %op : (!transform.any_op) -> !transform.any_op
}

// -----

func.func @unknown_kind(%a: memref<64x64xf32>, %b: memref<64x64xf32>, %c: memref<64x64xf32>) attributes {gemmc.on_device} {
  // expected-note @+1 {{the op is here}}
  linalg.matmul ins(%a, %b : memref<64x64xf32>, memref<64x64xf32>) outs(%c : memref<64x64xf32>)
  return
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
  // expected-error @+1 {{the kinds are threads, fma, mma, wgmma}}
  %kernel = transform.apply_registered_pass "gemmc-launch" with options = {kind = "fast"}
    to %op : (!transform.any_op) -> !transform.any_op
}

// -----

func.func @on_tensors(%a: tensor<4x4xf32>, %b: tensor<4x4xf32>, %c: tensor<4x4xf32>) attributes {gemmc.on_device} {
  // expected-note @+1 {{the op is here}}
  %r = linalg.matmul ins(%a, %b : tensor<4x4xf32>, tensor<4x4xf32>) outs(%c : tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
  // expected-error @+1 {{apply gemmc-place-on-gpu first}}
  %kernel = transform.apply_registered_pass "gemmc-launch" with options = {kind = "threads"}
    to %op : (!transform.any_op) -> !transform.any_op
}

// -----

func.func @overlapping(%a: memref<4x4xf32>, %b: memref<4x4xf32>, %c: memref<4x4xf32>) attributes {gemmc.on_device} {
  // expected-note @+1 {{the op is here}}
  linalg.matmul ins(%a, %b : memref<4x4xf32>, memref<4x4xf32>) outs(%a : memref<4x4xf32>)
  return
}
transform.sequence failures(propagate) {
^bb0(%root: !transform.any_op):
  %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
  // expected-error @+1 {{one of its iterations may write what another reads}}
  %kernel = transform.apply_registered_pass "gemmc-launch" with options = {kind = "threads"}
    to %op : (!transform.any_op) -> !transform.any_op
}
