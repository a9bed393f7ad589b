// RUN: rowq-opt %s --rowq-convert-to-spirv | FileCheck %s

gpu.module @kernels {
  func.func @square(%x: f32) -> f32 {
    %y = arith.mulf %x, %x : f32
    return %y : f32
  }
}

// CHECK:      spirv.module Logical GLSL450 requires #spirv.vce<v1.5, [Shader, RoundingModeRTE, SignedZeroInfNanPreserve], []> {
// CHECK-NEXT:   spirv.func @square(%arg0: f32) -> f32 "None" {
// CHECK-NEXT:     %0 = spirv.FMul %arg0, %arg0 {no_contraction} : f32
// CHECK-NEXT:     spirv.ReturnValue %0 : f32
// CHECK-NEXT:   }
// CHECK-NEXT: }
