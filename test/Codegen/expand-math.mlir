// RUN: rowq-opt %s --rowq-expand-math --canonicalize | FileCheck %s --check-prefixes=CHECK,LIBM
// RUN: rowq-opt %s --rowq-expand-math=libm=false --canonicalize | FileCheck %s --check-prefixes=CHECK,NONE

// What LLVM has an intrinsic for stays.
// CHECK-LABEL: @functions
// LIBM:        call @erff
// NONE:        math.erf
// CHECK:       math.exp
func.func @functions(%x: f16) -> f16 {
  %0 = math.erf %x : f16
  %1 = math.exp %0 : f16
  return %1 : f16
}

// CHECK-LABEL: @constant_power
// CHECK-SAME:  (%[[X:.*]]: f32)
// CHECK-NEXT:  %[[SQUARE:.*]] = arith.mulf %[[X]], %[[X]]
// CHECK-NEXT:  %[[CUBE:.*]] = arith.mulf %[[X]], %[[SQUARE]]
// CHECK-NEXT:  return %[[CUBE]]
func.func @constant_power(%x: f32) -> f32 {
  %c3 = arith.constant 3 : i32
  %0 = math.fpowi %x, %c3 : f32, i32
  return %0 : f32
}

// The threshold is that of f16, though the comparison is in f32.
// CHECK-LABEL: @narrow_normal
// CHECK:       arith.constant 6.10351563E-5 : f32
func.func @narrow_normal(%x: f16) -> i1 {
  %0 = math.isnormal %x : f16
  return %0 : i1
}

// CHECK-LABEL: @the_rest
// CHECK-NOT:   {{math.sincos|math.clampf|arith.floordivsi}}
// CHECK:       return
func.func @the_rest(%x: f32, %i: i32, %j: i32) -> (f32, i32) {
  %sin, %cos = math.sincos %x : f32
  %0 = math.clampf %x to [%sin, %cos] : f32
  %1 = arith.floordivsi %i, %j : i32
  return %0, %1 : f32, i32
}
