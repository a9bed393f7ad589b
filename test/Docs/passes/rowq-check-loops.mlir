// RUN: rowq-opt %s --rowq-check-loops --canonicalize | FileCheck %s

func.func @f(%x: f32, %y: memref<?xf32>, %n: index, %step: index) {
  scf.forall (%task) in (%n) {
    scf.for %i = %task to %n step %step {
      memref.store %x, %y[%i] : memref<?xf32>
    }
  } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 1>]}
  return
}

// CHECK:      %grid_dim_z = gpu.grid_dim z
// CHECK-NEXT: %0 = arith.addi %grid_dim_z, %c1 : index
// CHECK-NEXT: %1 = scf.for %arg5 = %c0 to %0 step %c1 iter_args(%arg6 = %c0) -> (index) {
// CHECK-NEXT:   scf.yield %arg5 : index
// CHECK-NEXT: }
// CHECK-NEXT: %2 = arith.cmpi eq, %1, %c0 : index
// CHECK-NEXT: scf.if %2 {
// CHECK-NEXT:   rowq_kernel.report 12()
// CHECK-NEXT: }
