// RUN: rowq-opt %s --pass-pipeline='builtin.module(gpu.module(rowq-convert-to-rocdl))' | FileCheck %s

gpu.module @kernels {
  gpu.func @root(%x: f32) -> f32 {
    %y = math.sqrt %x : f32
    gpu.return %y : f32
  }
}

// CHECK:      llvm.func @root(%arg0: f32) -> f32 {
// CHECK-NEXT:   %0 = llvm.intr.sqrt(%arg0) : (f32) -> f32
// CHECK-NEXT:   llvm.return %0 : f32
// CHECK-NEXT: }
