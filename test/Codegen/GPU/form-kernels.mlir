// RUN: rowq-opt %s --rowq-form-kernels --split-input-file --verify-diagnostics | FileCheck %s

// A task for each element of the result, which loops over the reduction.
// CHECK-LABEL: @matmul
// CHECK:       scf.forall (%[[TASK:.*]]) in (15)
// CHECK:         arith.rem{{.*}} %[[TASK]], %c5
// CHECK:         scf.for %{{.*}} to %c7
// CHECK:           memref.store %{{.*}} : memref<3x5xf32>
// CHECK:       mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 1>]
func.func @matmul(%a: memref<3x7xf32>, %b: memref<7x5xf32>, %c: memref<3x5xf32>) {
  linalg.matmul ins(%a, %b : memref<3x7xf32>, memref<7x5xf32>) outs(%c : memref<3x5xf32>)
  return
}

// CHECK-LABEL: @no_parallel_loop
// CHECK:       scf.forall (%{{.*}}) in (1)
// CHECK:         scf.for
// CHECK:           memref.store
func.func @no_parallel_loop(%x: memref<?xf32>, %out: memref<f32>) {
  linalg.dot ins(%x, %x : memref<?xf32>, memref<?xf32>) outs(%out : memref<f32>)
  return
}

// The fault record is in device memory too.
// CHECK-LABEL: @store_and_report
// CHECK:       scf.forall (%{{.*}}) in (1)
// CHECK-NEXT:    memref.store
// CHECK:       scf.forall (%{{.*}}) in (1)
// CHECK-NEXT:    rowq_kernel.report
func.func @store_and_report(%x: i64, %out: memref<i64>) {
  memref.store %x, %out[] : memref<i64>
  rowq_kernel.report 5(%x)
  return
}

// CHECK-LABEL: @already_a_kernel
// CHECK-NEXT:  scf.forall (%{{.*}}) in (4)
// CHECK-NEXT:    memref.store
func.func @already_a_kernel(%x: i64, %out: memref<4xi64>) {
  scf.forall (%task) in (4) {
    memref.store %x, %out[%task] : memref<4xi64>
  } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 1>]}
  return
}

// CHECK-LABEL: @rowq_shapes_on_the_host
// CHECK-NEXT:  memref.store
func.func @rowq_shapes_on_the_host(%size: i64, %sizes: memref<i64>) {
  memref.store %size, %sizes[] : memref<i64>
  return
}

// -----

func.func @read_on_the_host(%x: memref<f32>) -> f32 {
  // expected-error @below {{reads a tensor outside any kernel}}
  %0 = memref.load %x[] : memref<f32>
  return %0 : f32
}
