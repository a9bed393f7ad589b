// RUN: rowq-opt %s --rowq-distribute-to-threads | FileCheck %s

func.func @f(%x: f32, %y: memref<?xf32>, %n: index) {
  scf.forall (%task) in (%n) {
    memref.store %x, %y[%task] : memref<?xf32>
  } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 2>]}
  return
}

// CHECK:      omp.parallel num_threads(%5 : i32) {
// CHECK-NEXT:   %6 = func.call @omp_get_thread_num() : () -> i32
// CHECK:        scf.for %arg3 = %c0_1 to %4 step %c1_2 {
// CHECK:            %20 = scf.while : () -> index {
// CHECK:              %21 = llvm.atomicrmw add %12, %c1_i64 monotonic : !llvm.ptr, i64
// CHECK-NEXT:         %22 = arith.cmpi slt, %21, %17 : i64
// CHECK-NEXT:         %23 = arith.index_cast %21 : i64 to index
// CHECK-NEXT:         scf.condition(%22) %23 : index
// CHECK-NEXT:       } do {
// CHECK-NEXT:       ^bb0(%arg4: index):
// CHECK-NEXT:         memref.store %arg0, %arg1[%arg4] : memref<?xf32>
// CHECK-NEXT:         scf.yield
// CHECK-NEXT:       }
