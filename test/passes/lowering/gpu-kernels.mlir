// RUN: gemmc opt %s --split-input-file --verify-diagnostics --inline-kernels | filecheck %s

// CHECK-NOT: gpu.module
// CHECK-LABEL: func.func @twice
// CHECK-NOT: gpu.host_register
// CHECK: gpu.launch {{.*}} workgroup(%[[TILE:.*]] : memref<8xf32, #gpu.address_space<workgroup>>)
// CHECK: memref.load %a[
// CHECK: memref.store %{{.*}}, %[[TILE]]
// CHECK: gemmc.name = "reverse"
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @reverse(%x: memref<8xf32>) workgroup(%tile: memref<8xf32, #gpu.address_space<workgroup>>) kernel {
      %i = gpu.thread_id x
      %value = memref.load %x[%i] : memref<8xf32>
      memref.store %value, %tile[%i] : memref<8xf32, #gpu.address_space<workgroup>>
      gpu.return
    }
  }
  func.func @twice(%a: memref<8xf32>) {
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %any = memref.cast %a : memref<8xf32> to memref<*xf32>
    gpu.host_register %any : memref<*xf32>
    gpu.launch_func @kernels::@reverse blocks in (%c1, %c1, %c1) threads in (%c8, %c1, %c1) args(%a : memref<8xf32>)
    return
  }
}

// -----

module attributes {gpu.container_module} {
  func.func @missing() {
    %c1 = arith.constant 1 : index
    // expected-error @+1 {{which is no kernel}}
    gpu.launch_func @kernels::@absent blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
    return
  }
}
