// RUN: rowq-opt %s --rowq-expand-math --canonicalize | FileCheck %s

func.func @f(%x: f32) -> f32 {
  %three = arith.constant 3 : i32
  %cube = math.fpowi %x, %three : f32, i32
  %y = math.erf %cube : f32
  return %y : f32
}

// CHECK:      %0 = arith.mulf %arg0, %arg0 : f32
// CHECK-NEXT: %1 = arith.mulf %arg0, %0 : f32
// CHECK-NEXT: %2 = call @erff(%1) : (f32) -> f32
