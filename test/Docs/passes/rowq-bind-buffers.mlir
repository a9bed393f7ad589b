// RUN: rowq-opt %s --rowq-bind-buffers --canonicalize | FileCheck %s

module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @k(%x: i32, %y: memref<i32>) kernel {
      memref.store %x, %y[] : memref<i32>
      gpu.return
    }
  }
  func.func @f(%x: i32, %y: memref<i32>) {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@k blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%x : i32, %y : memref<i32>)
    return
  }
}

// CHECK:      spirv.GlobalVariable @k_buffer0_by4 bind(0, 0) {restrict} : !spirv.ptr<{{.*}}, StorageBuffer>
// CHECK-NEXT: spirv.GlobalVariable @k_pushed_by8 : !spirv.ptr<{{.*}}, PushConstant>
// CHECK-NEXT: func.func @k() attributes {gpu.kernel, rowq_kernel.interface = {{.*}}} {
// CHECK:        %3 = spirv.Load "PushConstant" %2 : vector<2xi32>
// CHECK:        spirv.Store "StorageBuffer" %10, %9 : i32
