// RUN: rowq-opt %s --rowq-guard-arithmetic --canonicalize | FileCheck %s

func.func @f(%x: i32, %y: i32) -> i32 {
  %z = arith.divui %x, %y : i32
  return %z : i32
}

// CHECK:      %0 = arith.cmpi eq, %arg1, %c0_i32 : i32
// CHECK-NEXT: scf.if %0 {
// CHECK-NEXT:   rowq_kernel.report 13()
// CHECK-NEXT: }
// CHECK-NEXT: %1 = arith.select %0, %c1_i32, %arg1 : i32
// CHECK-NEXT: %2 = arith.divui %arg0, %1 : i32
