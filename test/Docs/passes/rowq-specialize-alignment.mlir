// RUN: rowq-opt %s --rowq-specialize-alignment --canonicalize | FileCheck %s

module attributes {gpu.container_module} {
  gpu.module @kernels {
    llvm.func @k(%base: !llvm.ptr, %data: !llvm.ptr, %offset: i64, %size: i64, %stride: i64)
        attributes {gpu.kernel} {
      llvm.return
    }
  }
  func.func @f(%x: memref<?xf32>, %n: index) {
    gpu.launch_func @kernels::@k blocks in (%n, %n, %n) threads in (%n, %n, %n)
        args(%x : memref<?xf32>)
    return
  }
}

// CHECK:      llvm.func @k_aligned(%arg0: !llvm.ptr, %arg1: !llvm.ptr {llvm.align = 16 : i64}, {{.*}}
// CHECK:      %intptr = memref.extract_aligned_pointer_as_index %arg0 : memref<?xf32> -> index
// CHECK-NEXT: %0 = arith.remui %intptr, %c16 : index
// CHECK-NEXT: %1 = arith.cmpi eq, %0, %c0 : index
// CHECK-NEXT: scf.if %1 {
// CHECK-NEXT:   gpu.launch_func @kernels::@k_aligned {{.*}} args(%arg0 : memref<?xf32>)
// CHECK-NEXT: } else {
// CHECK-NEXT:   gpu.launch_func @kernels::@k {{.*}} args(%arg0 : memref<?xf32>)
// CHECK-NEXT: }
