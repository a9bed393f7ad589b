// RUN: rowq-opt %s --rowq-distribute-to-threads --split-input-file --verify-diagnostics | FileCheck %s
// RUN: rowq-opt %s --rowq-distribute-to-threads=threads=false --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --check-prefix=SERIAL --implicit-check-not=omp

// The team has a thread for every three tasks, and each draws from the counter.
// CHECK-LABEL: @team
// CHECK-SAME:  %[[TASKS:[^:]*]]: index
// CHECK:       %[[COUNTER:.*]] = memref.alloca() {alignment = 64 : i64}
// CHECK:       memref.store %c0_i64, %[[COUNTER]]
// CHECK:       call @omp_get_max_threads()
// CHECK:       arith.div{{.*}} %[[TASKS]], %c3
// CHECK:       omp.parallel num_threads(
// CHECK:         scf.while
// CHECK:           memref.atomic_rmw addi %c1_i64, %[[COUNTER]]
// CHECK:           %[[MORE:.*]] = arith.cmpi slt, %[[NEXT:.*]], %[[TASKS]]
// CHECK:           scf.condition(%[[MORE]]) %[[NEXT]]
// CHECK:         ^bb0(%[[TASK:.*]]: index):
// CHECK-NEXT:      memref.store %{{.*}}[%[[TASK]]]

// SERIAL-LABEL: @team
// SERIAL:       scf.for %[[TASK:.*]] = %c0
// SERIAL-NEXT:    memref.store %{{.*}}[%[[TASK]]]
func.func @team(%out: memref<?xf32>, %x: f32, %tasks: index) {
  scf.forall (%task) in (%tasks) {
    memref.store %x, %out[%task] : memref<?xf32>
  } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 3>]}
  return
}

// CHECK-LABEL: @too_few_for_two_threads
// CHECK-NOT:   omp.parallel
// CHECK:       scf.for %{{.*}} = %c0{{.*}} to %c5
func.func @too_few_for_two_threads(%out: memref<?xf32>, %x: f32) {
  scf.forall (%task) in (5) {
    memref.store %x, %out[%task] : memref<?xf32>
  } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 3>]}
  return
}

// CHECK-LABEL: @no_kernel
// CHECK-NEXT:  scf.forall
func.func @no_kernel(%out: memref<?xf32>, %x: f32, %tasks: index) {
  scf.forall (%task) in (%tasks) {
    memref.store %x, %out[%task] : memref<?xf32>
  }
  return
}

// CHECK: func.func private @omp_get_max_threads() -> i32

// -----

func.func @on_tensors(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{must be bufferized first}}
  %0 = scf.forall (%task) in (4) shared_outs(%out = %x) -> tensor<4xf32> {
    scf.forall.in_parallel {}
  } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 1>]}
  return %0 : tensor<4xf32>
}
