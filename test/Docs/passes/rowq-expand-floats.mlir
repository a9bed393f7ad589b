// RUN: rowq-opt %s --rowq-expand-floats --canonicalize | FileCheck %s

func.func @f(%x: f8E5M2) -> f32 {
  %y = arith.extf %x : f8E5M2 to f32
  return %y : f32
}

// CHECK:      %0 = arith.bitcast %arg0 : f8E5M2 to i8
// CHECK-NEXT: %1 = arith.extsi %0 : i8 to i16
// CHECK-NEXT: %2 = arith.shli %1, %c8_i16 : i16
// CHECK-NEXT: %3 = arith.bitcast %2 : i16 to f16
// CHECK-NEXT: %4 = arith.extf %3 : f16 to f32
