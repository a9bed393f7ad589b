// RUN: rowq-opt %s --rowq-optimize-for-gpu=target=cuda:sm_90 | FileCheck %s

func.func @f(%x: i16) -> f32 {
  %y = arith.uitofp %x : i16 to f32
  return %y : f32
}

// CHECK:      %cst = arith.constant 0x4B000000 : f32
// CHECK-NEXT: %c1258291200_i32 = arith.constant 1258291200 : i32
// CHECK-NEXT: %0 = arith.extui %arg0 : i16 to i32
// CHECK-NEXT: %1 = arith.ori %0, %c1258291200_i32 : i32
// CHECK-NEXT: %2 = arith.bitcast %1 : i32 to f32
// CHECK-NEXT: %3 = arith.subf %2, %cst : f32
