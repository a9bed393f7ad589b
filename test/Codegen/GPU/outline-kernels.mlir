// RUN: rowq-opt %s --rowq-outline-kernels \
// RUN:   | FileCheck %s --implicit-check-not=gpu.module --implicit-check-not=memref.global

// Kernels get plain names whatever their functions are called, and share one
// module with one copy of a constant.

// CHECK: memref.global
memref.global "private" constant @one : memref<f32> = dense<1.0>

// CHECK: func.func @"a b"
// CHECK:   gpu.launch_func @kernels::@rowq_kernel0
func.func @"a b"(%out: memref<f32>, %n: index) {
  gpu.launch blocks(%i, %j, %k) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%x, %y, %z) in (%bx = %n, %by = %n, %bz = %n) {
    %one = memref.get_global @one : memref<f32>
    %value = memref.load %one[] : memref<f32>
    memref.store %value, %out[] : memref<f32>
    gpu.terminator
  }
  return
}

// CHECK: func.func @other
// CHECK:   gpu.launch_func @kernels::@rowq_kernel1
func.func @other(%out: memref<f32>, %n: index) {
  gpu.launch blocks(%i, %j, %k) in (%gx = %n, %gy = %n, %gz = %n)
             threads(%x, %y, %z) in (%bx = %n, %by = %n, %bz = %n) {
    %one = memref.get_global @one : memref<f32>
    %value = memref.load %one[] : memref<f32>
    memref.store %value, %out[] : memref<f32>
    gpu.terminator
  }
  return
}

// CHECK: gpu.module @kernels
// CHECK:   gpu.func @rowq_kernel0
// CHECK:   memref.global
// CHECK:   gpu.func @rowq_kernel1
// CHECK:     memref.get_global @one
