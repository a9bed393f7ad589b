// RUN: rowq-opt %s --rowq-make-floats-exact | FileCheck %s

gpu.module @kernels {
  func.func @f(%x: f32, %y: f32) -> f32 {
    %z = arith.divf %x, %y : f32
    return %z : f32
  }
}

// CHECK:      func.func private @rowq_divide(%arg0: f32, %arg1: f32) -> f32 {
// CHECK:      func.func @f(%arg0: f32, %arg1: f32) -> f32 {
// CHECK-NEXT:   %0 = call @rowq_divide(%arg0, %arg1) : (f32, f32) -> f32
// CHECK-NEXT:   return %0 : f32
// CHECK-NEXT: }
