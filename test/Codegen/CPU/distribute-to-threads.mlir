// RUN: rowq-opt %s --rowq-distribute-to-threads --split-input-file --verify-diagnostics | FileCheck %s
// RUN: rowq-opt %s --rowq-distribute-to-threads=threads=false --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --check-prefix=SERIAL --implicit-check-not=omp

// The team has a thread for every three tasks. Each goes through the shares from its own on.
// CHECK-LABEL: @team
// CHECK-SAME:  %[[TASKS:[^:]*]]: index
// CHECK:       arith.div{{.*}} %[[TASKS]], %c3
// CHECK:       scf.if
// CHECK-NEXT:    call @omp_get_max_threads()
// CHECK:       omp.parallel num_threads(
// CHECK-NEXT:    call @omp_get_thread_num()
// CHECK-NEXT:    %[[THREAD:.*]] = arith.index_cast
// CHECK:         scf.for %[[TURN:.*]] = %{{.*}} to %[[SHARES:.*]] step
// CHECK-NEXT:      %[[AT:.*]] = arith.addi %[[THREAD]], %[[TURN]]
// CHECK-NEXT:      arith.remui %[[AT]], %[[SHARES]]
// CHECK:           %[[END:.*]] = llvm.load
// CHECK:           scf.while
// CHECK:             %[[NEXT:.*]] = llvm.atomicrmw add
// CHECK-NEXT:        arith.cmpi slt, %[[NEXT]], %[[END]]
// CHECK:           ^bb0(%[[TASK:.*]]: index):
// CHECK-NEXT:        memref.store %{{.*}}[%[[TASK]]]

// SERIAL-LABEL: @team
// SERIAL:       scf.for %[[TASK:.*]] = %c0
// SERIAL-NEXT:    memref.store %{{.*}}[%[[TASK]]]
func.func @team(%out: memref<?xf32>, %x: f32, %tasks: index) {
  scf.forall (%task) in (%tasks) {
    memref.store %x, %out[%task] : memref<?xf32>
  } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 3>]}
  return
}

// CHECK-LABEL:   @kernels_take_turns_with_the_counters
// CHECK:         llvm.alloca
// CHECK-NOT:     llvm.alloca
// CHECK:         return
func.func @kernels_take_turns_with_the_counters(%out: memref<?xf32>, %x: f32, %tasks: index) {
  scf.forall (%task) in (%tasks) {
    memref.store %x, %out[%task] : memref<?xf32>
  } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 3>]}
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
