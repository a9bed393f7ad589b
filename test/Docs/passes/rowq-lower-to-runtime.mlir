// RUN: rowq-opt %s --rowq-lower-to-runtime | FileCheck %s

func.func @f(%x: f32, %y: f32) attributes {rowq_kernel.entry} {
  %sum = arith.addf %x, %y : f32
  return
}

// CHECK:      func.func @f(%arg0: !llvm.ptr) {
// CHECK-NEXT:   %0 = llvm.getelementptr %arg0[0] : (!llvm.ptr) -> !llvm.ptr, i64
// CHECK-NEXT:   %1 = llvm.load %0 : !llvm.ptr -> f32
// CHECK-NEXT:   %2 = llvm.getelementptr %arg0[1] : (!llvm.ptr) -> !llvm.ptr, i64
// CHECK-NEXT:   %3 = llvm.load %2 : !llvm.ptr -> f32
// CHECK-NEXT:   %4 = arith.addf %1, %3 : f32
