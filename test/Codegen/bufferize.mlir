// RUN: rowq-opt %s --rowq-bufferize --canonicalize | FileCheck %s

// CHECK-LABEL: @shared_table
// CHECK-SAME:  (%[[TABLE:[^:]*]]: memref<8xf32>, %[[OUT:[^:]*]]: memref<8xf32>)
// CHECK-NOT:   memref.alloc
// CHECK:       memref.load %[[TABLE]]
// CHECK-NOT:   memref.alloc
// CHECK:       vector.transfer_read %[[TABLE]]
// CHECK-NOT:   memref.alloc
// CHECK:       return %[[OUT]]
func.func @shared_table(%table: tensor<8xf32> {bufferization.writable = false}, %out: tensor<8xf32>) -> tensor<8xf32> {
  %pad = arith.constant 0.0 : f32
  %0 = scf.forall (%i) in (8) shared_outs(%o = %out) -> tensor<8xf32> {
    %x = tensor.extract %table[%i] : tensor<8xf32>
    %slice = tensor.extract_slice %o[%i] [1] [1] : tensor<8xf32> to tensor<f32>
    %new = tensor.insert %x into %slice[] : tensor<f32>
    scf.forall.in_parallel { tensor.parallel_insert_slice %new into %o[%i] [1] [1] : tensor<f32> into tensor<8xf32> }
  } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 1>]}
  %1 = scf.forall (%i) in (8) shared_outs(%o = %0) -> tensor<8xf32> {
    %x = vector.transfer_read %table[%i], %pad : tensor<8xf32>, vector<f32>
    %slice = tensor.extract_slice %o[%i] [1] [1] : tensor<8xf32> to tensor<f32>
    %new = vector.transfer_write %x, %slice[] : vector<f32>, tensor<f32>
    scf.forall.in_parallel { tensor.parallel_insert_slice %new into %o[%i] [1] [1] : tensor<f32> into tensor<8xf32> }
  } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 1>]}
  return %1 : tensor<8xf32>
}

// CHECK-LABEL: @written_before_a_kernel
// CHECK-SAME:  (%[[IN:[^:]*]]: memref<8xi64>
// CHECK:       %[[COPY:.*]] = memref.alloc
// CHECK:       memref.store %{{.*}}, %[[COPY]]
// CHECK:       memref.load %[[IN]]
func.func @written_before_a_kernel(%in: tensor<8xi64>, %x: i64, %at: index) -> tensor<8xi64> {
  %new = tensor.insert %x into %in[%at] : tensor<8xi64>
  scf.forall (%i) in (8) {
    %old = tensor.extract %in[%i] : tensor<8xi64>
    rowq_kernel.report 1(%old, %old)
  } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 1>]}
  return %new : tensor<8xi64>
}

// CHECK-LABEL: @written_after_a_kernel
// CHECK-SAME:  (%[[IN:[^:]*]]: memref<8xi64>
// CHECK:       memref.load %[[IN]]
// CHECK:       memref.store %{{.*}}, %[[IN]]
func.func @written_after_a_kernel(%in: tensor<8xi64>, %x: i64, %at: index) -> tensor<8xi64> {
  scf.forall (%i) in (8) {
    %old = tensor.extract %in[%i] : tensor<8xi64>
    rowq_kernel.report 1(%old, %old)
  } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 1>]}
  %new = tensor.insert %x into %in[%at] : tensor<8xi64>
  return %new : tensor<8xi64>
}

// The next round of the loop reads the tensor again.
// CHECK-LABEL: @written_after_a_kernel_in_a_loop
// CHECK-SAME:  (%[[IN:[^:]*]]: memref<8xi64>
// CHECK:       memref.load %[[IN]]
// CHECK:       %[[COPY:.*]] = memref.alloc
// CHECK:       memref.store %{{.*}}, %[[COPY]]
func.func @written_after_a_kernel_in_a_loop(%in: tensor<8xi64>, %x: i64, %from: index, %to: index, %step: index) {
  scf.for %at = %from to %to step %step {
    scf.forall (%i) in (8) {
      %old = tensor.extract %in[%i] : tensor<8xi64>
      rowq_kernel.report 1(%old, %old)
    } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 1>]}
    %new = tensor.insert %x into %in[%at] : tensor<8xi64>
    %first = tensor.extract %new[%from] : tensor<8xi64>
    rowq_kernel.report 1(%first, %first)
  }
  return
}

// CHECK-LABEL: @written_by_the_kernel
// CHECK-SAME:  (%[[IN:[^:]*]]: memref<8xf32>
// CHECK:       %[[COPY:.*]] = memref.alloc
// CHECK:       memref.load %[[IN]]
// CHECK:       return %[[COPY]]
func.func @written_by_the_kernel(%in: tensor<8xf32>, %at: index) -> tensor<8xf32> {
  %0 = scf.forall (%i) in (8) shared_outs(%o = %in) -> tensor<8xf32> {
    %x = tensor.extract %in[%at] : tensor<8xf32>
    %twice = arith.addf %x, %x : f32
    %slice = tensor.extract_slice %o[%i] [1] [1] : tensor<8xf32> to tensor<f32>
    %new = tensor.insert %twice into %slice[] : tensor<f32>
    scf.forall.in_parallel { tensor.parallel_insert_slice %new into %o[%i] [1] [1] : tensor<f32> into tensor<8xf32> }
  } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 1>]}
  return %0 : tensor<8xf32>
}

// CHECK-LABEL: @only_prefetched
// CHECK-SAME:  (%[[IN:[^:]*]]: memref<8xi64>
// CHECK:       memref.store %{{.*}}, %[[IN]]
// CHECK:       memref.prefetch %[[IN]]
func.func @only_prefetched(%in: tensor<8xi64>, %x: i64, %at: index) -> tensor<8xi64> {
  %new = tensor.insert %x into %in[%at] : tensor<8xi64>
  scf.forall (%i) in (8) {
    rowq_kernel.prefetch %in[%i] : tensor<8xi64>
  } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 1>]}
  return %new : tensor<8xi64>
}
