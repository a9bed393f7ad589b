// RUN: rowq-opt %s --rowq-form-kernels --canonicalize | FileCheck %s

func.func @f(%x: f32, %y: memref<4x8xf32>) {
  linalg.fill ins(%x : f32) outs(%y : memref<4x8xf32>)
  return
}

// CHECK:      scf.forall (%arg2) in (32) {
// CHECK-NEXT:   %0 = arith.remui %arg2, %c8 : index
// CHECK-NEXT:   %1 = arith.divui %arg2, %c8 : index
// CHECK-NEXT:   %2 = arith.remui %1, %c4 : index
// CHECK-NEXT:   memref.store %arg0, %arg1[%2, %0] : memref<4x8xf32>
// CHECK-NEXT: } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 1>]}
