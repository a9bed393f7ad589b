// RUN: rowq-opt %s --rowq-specialize-alignment --canonicalize | FileCheck %s

module attributes {gpu.container_module} {
  // Only buffers that are known to be distinct are `noalias`.
  // CHECK: llvm.func @distinct(%{{.*}}: !llvm.ptr {llvm.noalias}, %{{.*}}: !llvm.ptr {llvm.noalias}, %{{.*}}: f32)
  // CHECK: llvm.func @unknown(%{{.*}}: !llvm.ptr)
  // CHECK: llvm.func @distinct_aligned(%arg0: !llvm.ptr {llvm.align = 16 : i64, llvm.noalias},
  // CHECK-SAME: !llvm.ptr {llvm.align = 16 : i64, llvm.noalias}, %{{.*}}: f32)
  // CHECK: llvm.func @unknown_aligned(%{{.*}}: !llvm.ptr {llvm.align = 16 : i64})
  gpu.module @kernels {
    llvm.func @distinct(%in: !llvm.ptr, %out: !llvm.ptr, %x: f32) attributes {gpu.kernel} {
      llvm.return
    }
    llvm.func @unknown(%out: !llvm.ptr) attributes {gpu.kernel} {
      llvm.return
    }
  }

  // CHECK-LABEL: @entry_point
  // CHECK:       %[[IN:.*]] = memref.extract_aligned_pointer_as_index %arg0
  // CHECK:       %[[OUT:.*]] = memref.extract_aligned_pointer_as_index %arg1
  // CHECK:       %[[BOTH:.*]] = arith.ori %[[IN]], %[[OUT]]
  // CHECK:       %[[REST:.*]] = arith.rem{{.*}} %[[BOTH]], %c16
  // CHECK:       %[[ALIGNED:.*]] = arith.cmpi eq, %[[REST]], %c0
  // CHECK:       scf.if %[[ALIGNED]]
  // CHECK-NEXT:    gpu.launch_func @kernels::@distinct_aligned blocks
  // CHECK-NEXT:  else
  // CHECK-NEXT:    gpu.launch_func @kernels::@distinct blocks
  func.func @entry_point(%in: memref<f32>, %out: memref<f32>, %x: f32, %n: index)
      attributes {rowq_kernel.entry} {
    gpu.launch_func @kernels::@distinct blocks in (%n, %n, %n) threads in (%n, %n, %n)
        args(%in : memref<f32>, %out : memref<f32>, %x : f32)
    return
  }

  func.func @other(%out: memref<f32>, %n: index) {
    gpu.launch_func @kernels::@unknown blocks in (%n, %n, %n) threads in (%n, %n, %n)
        args(%out : memref<f32>)
    return
  }
}
