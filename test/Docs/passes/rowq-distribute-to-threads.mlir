// RUN: rowq-opt %s --rowq-distribute-to-threads | FileCheck %s

func.func @f(%x: f32, %y: memref<?xf32>, %n: index) {
  scf.forall (%task) in (%n) {
    memref.store %x, %y[%task] : memref<?xf32>
  } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 2>]}
  return
}

// CHECK:      omp.parallel num_threads(%5 : i32) {
// CHECK-NEXT:   %6 = scf.while : () -> index {
// CHECK:          %7 = memref.atomic_rmw addi %c1_i64, %alloca[%c0_0] : (i64, memref<8xi64>) -> i64
// CHECK-NEXT:     %8 = arith.index_cast %7 : i64 to index
// CHECK-NEXT:     %9 = arith.cmpi slt, %8, %arg2 : index
// CHECK-NEXT:     scf.condition(%9) %8 : index
// CHECK-NEXT:   } do {
// CHECK-NEXT:   ^bb0(%arg3: index):
// CHECK-NEXT:     memref.store %arg0, %arg1[%arg3] : memref<?xf32>
// CHECK-NEXT:     scf.yield
// CHECK-NEXT:   }
