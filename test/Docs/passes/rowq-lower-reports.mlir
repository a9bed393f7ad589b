// RUN: rowq-opt %s --rowq-lower-reports --canonicalize | FileCheck %s

func.func @f() attributes {rowq_kernel.entry} {
  rowq_kernel.report 13()
  return
}

// CHECK:      func.func @f(%arg0: memref<8xi32>) attributes {rowq_kernel.entry} {
// CHECK:        %0 = memref.atomic_rmw assign %c1_i32, %arg0[%c0] : (i32, memref<8xi32>) -> i32
// CHECK-NEXT:   %1 = arith.cmpi eq, %0, %c0_i32 : i32
// CHECK-NEXT:   scf.if %1 {
// CHECK-NEXT:     memref.store %c13_i32, %arg0[%c1] : memref<8xi32>
// CHECK-NEXT:   }
