// RUN: rowq-opt %s --rowq-specialize-alignment --canonicalize | FileCheck %s

module attributes {gpu.container_module} {
  // Only buffers that are known to be distinct are `noalias`, and one of four
  // bytes is aligned to no more than that.
  // CHECK:      llvm.func @distinct(%arg0: !llvm.ptr {llvm.noalias}, %arg1: !llvm.ptr {llvm.noalias}, %arg2: i64,
  // CHECK:      llvm.func @unknown(%arg0: !llvm.ptr, %arg1: !llvm.ptr, %arg2: i64)
  // CHECK:      llvm.func @distinct_aligned(
  // CHECK-SAME:   %arg1: !llvm.ptr {llvm.align = 16 : i64, llvm.noalias}
  // CHECK-SAME:   %arg6: !llvm.ptr {llvm.align = 4 : i64, llvm.noalias}
  // CHECK:      llvm.func @unknown_aligned(%arg0: !llvm.ptr, %arg1: !llvm.ptr {llvm.align = 4 : i64},
  gpu.module @kernels {
    llvm.func @distinct(%in0: !llvm.ptr, %in1: !llvm.ptr, %in2: i64, %in3: i64, %in4: i64,
                        %out0: !llvm.ptr, %out1: !llvm.ptr, %out2: i64, %x: f32) attributes {gpu.kernel} {
      llvm.return
    }
    llvm.func @unknown(%out0: !llvm.ptr, %out1: !llvm.ptr, %out2: i64) attributes {gpu.kernel} {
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
  func.func @entry_point(%in: memref<?xf32>, %out: memref<f32>, %x: f32, %n: index)
      attributes {rowq_kernel.entry} {
    gpu.launch_func @kernels::@distinct blocks in (%n, %n, %n) threads in (%n, %n, %n)
        args(%in : memref<?xf32>, %out : memref<f32>, %x : f32)
    return
  }

  func.func @other(%out: memref<f32>, %n: index) {
    gpu.launch_func @kernels::@unknown blocks in (%n, %n, %n) threads in (%n, %n, %n)
        args(%out : memref<f32>)
    return
  }
}
