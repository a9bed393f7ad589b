// RUN: rowq-opt %s --convert-rowq-to-linalg --canonicalize --cse \
// RUN:   | FileCheck %s --implicit-check-not=rowq. --implicit-check-not='scf.forall (' \
// RUN:     --implicit-check-not=math.fma

// A batch is one kernel with code for each distinct format, however many tables
// have it. Here that is one fma for 8-bit codes and two for 4-bit ones, and as
// many again for long bags.

#tiling = #rowq_kernel.tiling<vector = 16>
#a = #rowq.row_format<int8, columns = 8>
#b = #rowq.row_format<int4, columns = 16>
!list = tensor<?xi32>

// CHECK-LABEL:   @two_tables
// CHECK:         scf.forall (
// CHECK-COUNT-6:   math.fma
func.func @two_tables(%bytes: tensor<?xi8>, %extents: tensor<2x2xi64>, %i: !list, %o: !list)
    -> tensor<?x24xf32> {
  %0 = rowq.batched_embedding_bag <sum> tables(%bytes) extents(%extents) formats [#a, #b]
      features [0, 1] indices(%i) offsets(%o) {rowq_kernel.tiling = #tiling}
      : (tensor<?xi8>, tensor<2x2xi64>, !list, !list) -> tensor<?x24xf32>
  return %0 : tensor<?x24xf32>
}

// What differs between features is data: format, width, and column in units of 8.
// CHECK-LABEL:   @eight_tables
// CHECK-DAG:     arith.constant dense<[0, 1, 1, 0, 0, 0, 1, 0]>
// CHECK-DAG:     arith.constant dense<[8, 16, 16, 8, 8, 8, 16, 8]>
// CHECK-DAG:     arith.constant dense<[0, 1, 3, 5, 6, 7, 8, 10]>
// CHECK:         scf.forall (
// CHECK:           rowq_kernel.report 6
// CHECK-COUNT-6:   math.fma
func.func @eight_tables(%bytes: tensor<?xi8>, %extents: tensor<8x2xi64>, %i: !list, %o: !list)
    -> tensor<?x88xf32> {
  %0 = rowq.batched_embedding_bag <sum> tables(%bytes) extents(%extents)
      formats [#a, #b, #b, #a, #a, #a, #b, #a] features [0, 1, 2, 3, 4, 5, 6, 7]
      indices(%i) offsets(%o) {rowq_kernel.tiling = #tiling}
      : (tensor<?xi8>, tensor<8x2xi64>, !list, !list) -> tensor<?x88xf32>
  return %0 : tensor<?x88xf32>
}

// Tables in separate tensors cost a case each, and share the rest.
// CHECK-LABEL:   @separate_tables
// CHECK:         scf.forall (
// CHECK:           scf.index_switch %{{.*}} -> tensor<?xi8>
// CHECK-COUNT-2:   case
// CHECK-COUNT-2:   math.fma
func.func @separate_tables(%t: tensor<?x16xi8>, %u: tensor<?x16xi8>, %v: tensor<?x16xi8>,
    %i: !list, %o: !list) -> tensor<?x24xf32> {
  %0 = rowq.batched_embedding_bag <sum> tables(%t, %u, %v) formats [#a, #a, #a] features [0, 1, 2]
      indices(%i) offsets(%o) {rowq_kernel.tiling = #tiling}
      : (tensor<?x16xi8>, tensor<?x16xi8>, tensor<?x16xi8>, !list, !list) -> tensor<?x24xf32>
  return %0 : tensor<?x24xf32>
}
