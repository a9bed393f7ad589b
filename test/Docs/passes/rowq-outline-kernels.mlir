// RUN: rowq-opt %s --rowq-outline-kernels | FileCheck %s

func.func @f(%x: f32, %y: memref<f32>, %n: index) {
  gpu.launch blocks(%i, %j, %k) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%u, %v, %w) in (%bx = %n, %by = %n, %bz = %n) {
    memref.store %x, %y[] : memref<f32>
    gpu.terminator
  }
  return
}

// CHECK:        gpu.launch_func @kernels::@rowq_kernel0 {{.*}} args(%arg0 : f32, %arg1 : memref<f32>)
// CHECK-NEXT:   return
// CHECK-NEXT: }
// CHECK-NEXT: gpu.module @kernels {
// CHECK-NEXT:   gpu.func @rowq_kernel0(%arg0: f32, %arg1: memref<f32>) kernel {
