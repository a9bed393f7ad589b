// RUN: rowq-opt %s --convert-rowq-to-linalg --canonicalize --cse --mlir-print-local-scope | FileCheck %s

!floats = tensor<?x8xf32>
!list = tensor<?xi32>

// No branch separates the loads of a part, so a GPU has all in flight. Lanes are
// dealt the shares of a task's bags, and meet only for a long bag.
// CHECK-LABEL: @rows_in_flight
// CHECK:       %[[SUMS:.*]] = memref.alloca() {rowq_kernel.shared}
// CHECK:       scf.for %{{.*}} step %c4
// CHECK:         tensor.extract_slice %arg0
// CHECK-NOT:     scf.
// CHECK:         tensor.extract_slice %arg0
// CHECK-NOT:     scf.
// CHECK:         tensor.extract_slice %arg0
// CHECK-NOT:     scf.
// CHECK:         tensor.extract_slice %arg0
// CHECK-NOT:     scf.
// CHECK:         rowq_kernel.loads_first
// CHECK-NOT:   rowq_kernel.barrier
// CHECK:       } {rowq_kernel.across_lanes}
// CHECK:       memref.store %{{.*}}, %[[SUMS]]
// CHECK:       rowq_kernel.barrier
// CHECK:       memref.load %[[SUMS]]
// CHECK:       mapping = [#rowq_kernel.tasks<lanes = 128,
func.func @rows_in_flight(%t: !floats, %i: !list, %o: !list) -> !floats {
  %0 = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 4, lanes = 32, rows = 4>}
      : (!floats, !list, !list) -> !floats
  return %0 : !floats
}

// The sizes of the call choose the kernels. Very few bags that are very long
// take two, with a matrix of their sections' sums between those.
// CHECK-LABEL: @wide_team
// CHECK:       scf.if
// CHECK:         scf.if
// CHECK:           %[[SECTIONS:.*]] = scf.forall
// CHECK:           mapping = [#rowq_kernel.tasks<lanes = 64,
// CHECK:           tensor.extract %[[SECTIONS]]
// CHECK:           mapping = [#rowq_kernel.tasks<lanes = 64,
// CHECK:         } else {
// CHECK:           mapping = [#rowq_kernel.tasks<lanes = 512, per_thread = 1>]
// CHECK:       } else {
// CHECK:         mapping = [#rowq_kernel.tasks<lanes = 64, per_thread = 1, registers = 96>]
func.func @wide_team(%t: !floats, %i: !list, %o: !list) -> !floats {
  %0 = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      {rowq_kernel.tiling = #rowq_kernel.tiling<team = <lanes = 64, wide_lanes = 512, busy = 99, registers = 96>>}
      : (!floats, !list, !list) -> !floats
  return %0 : !floats
}

// A maximum is never split.
// CHECK-LABEL: @maximum
// CHECK-NOT:   {{rowq_kernel.shared|rowq_kernel.barrier|lanes = 512}}
// CHECK:       return
func.func @maximum(%t: !floats, %i: !list, %o: !list) -> !floats {
  %0 = rowq.embedding_bag <max> %t indices(%i) offsets(%o)
      {rowq_kernel.tiling = #rowq_kernel.tiling<team = <wide_lanes = 512>>}
      : (!floats, !list, !list) -> !floats
  return %0 : !floats
}
