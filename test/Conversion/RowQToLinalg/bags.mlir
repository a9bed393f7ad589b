// RUN: rowq-opt %s --convert-rowq-to-linalg --canonicalize --cse \
// RUN:   | FileCheck %s --implicit-check-not=rowq.

#tiling = #rowq_kernel.tiling<vector = 8>
!list = tensor<?xi32>
!matrix = tensor<?x?xi32>
!floats = tensor<?x8xf32>

// A row is read only if its index is in range. The report is outside the loop.
// CHECK-LABEL: @sum
// CHECK:       scf.forall
// CHECK:         rowq_kernel.report 3
// CHECK:         scf.for %[[AT:[^ ]*]] = {{.*}} -> ({{.*}}tensor<8xf32>)
// CHECK:           %[[INDEX:.*]] = tensor.extract %arg1[%[[AT]]]
// CHECK:           %[[VALID:.*]] = arith.cmpi ult, %[[INDEX]],
// CHECK:           scf.if %[[VALID]]
// CHECK:             tensor.extract_slice %arg0[%{{.*}}, 0] [1, 8]
// CHECK:             arith.addf
// CHECK:         rowq_kernel.report 1
func.func @sum(%t: !floats, %i: !list, %o: !list) -> !floats {
  %0 = rowq.embedding_bag <sum> %t indices(%i) offsets(%o) {rowq_kernel.tiling = #tiling}
      : (!floats, !list, !list) -> !floats
  return %0 : !floats
}

// CHECK-LABEL: @skip
// CHECK:       %[[VALID:.*]] = arith.cmpi ult
// CHECK:       scf.if %[[VALID]]
// CHECK-NOT:   rowq_kernel.report
func.func @skip(%t: !floats, %i: !matrix) -> !floats {
  %0 = rowq.embedding_bag <sum> %t indices(%i) bounds <skip> {rowq_kernel.tiling = #tiling}
      : (!floats, !matrix) -> !floats
  return %0 : !floats
}

// CHECK-LABEL: @unchecked
// CHECK:       %[[IS_SHORT:.*]] = arith.cmpi slt, %{{.*}}, %c2048
// CHECK-NEXT:  scf.if %[[IS_SHORT]]
// CHECK-NOT:   scf.if
// CHECK:       return
func.func @unchecked(%t: !floats, %i: !matrix) -> !floats {
  %0 = rowq.embedding_bag <sum> %t indices(%i) bounds <unchecked> {rowq_kernel.tiling = #tiling}
      : (!floats, !matrix) -> !floats
  return %0 : !floats
}

// CHECK-LABEL: @row_map
// CHECK:       tensor.extract %arg2[
// CHECK:       rowq_kernel.report 1
// CHECK:       rowq_kernel.report 2
func.func @row_map(%t: !floats, %i: !matrix, %map: !list) -> !floats {
  %0 = rowq.embedding_bag <sum> %t indices(%i) row_map(%map) {rowq_kernel.tiling = #tiling}
      : (!floats, !matrix, !list) -> !floats
  return %0 : !floats
}

// Padding does not count, and an empty bag divides by one.
// CHECK-LABEL: @mean
// CHECK:       %[[POOLED:.*]]:3 = scf.if
// CHECK:         scf.for
// CHECK:           arith.cmpi {{eq|ne}}, %{{.*}}, %c5
// CHECK:       %[[COUNT:.*]] = arith.subi %{{.*}}, %[[POOLED]]#
// CHECK:       arith.maxsi %[[COUNT]], %c1
// CHECK:       arith.divf %in
func.func @mean(%t: !floats, %i: !matrix) -> !floats {
  %0 = rowq.embedding_bag <mean> %t indices(%i) padding_idx 5 {rowq_kernel.tiling = #tiling}
      : (!floats, !matrix) -> !floats
  return %0 : !floats
}

// A long bag is summed in parts, each of which starts from zero.
// CHECK-LABEL: @long_bag
// CHECK:       arith.cmpi slt, %{{.*}}, %c2048
// CHECK:       } else {
// CHECK:         scf.for {{.*}} step %c256 iter_args(%[[TOTAL:.*]] = %
// CHECK-SAME:        [[ZEROS:[^)]*]])
// CHECK:           %[[PART:.*]] = scf.for {{.*}} step %c1 iter_args(%{{.*}} = %[[ZEROS]])
// CHECK:           linalg.generic {{.*}} ins(%[[TOTAL]], %[[PART]] :
func.func @long_bag(%t: !floats, %i: !matrix) -> !floats {
  %0 = rowq.embedding_bag <sum> %t indices(%i) bounds <unchecked> {rowq_kernel.tiling = #tiling}
      : (!floats, !matrix) -> !floats
  return %0 : !floats
}

// An empty bag is zeros, not the infinity that it starts from.
// CHECK-LABEL: @max
// CHECK-DAG:   %[[ZERO:.*]] = arith.constant 0.000000e+00 : f32
// CHECK-DAG:   %[[LEAST:.*]] = arith.constant 0xFF800000 : f32
// CHECK:       linalg.fill ins(%[[LEAST]]
// CHECK:       arith.maximumf
// CHECK:       arith.select %{{.*}}, %in, %[[ZERO]]
func.func @max(%t: !floats, %i: !matrix) -> !floats {
  %0 = rowq.embedding_bag <max> %t indices(%i) {rowq_kernel.tiling = #tiling}
      : (!floats, !matrix) -> !floats
  return %0 : !floats
}

// CHECK-LABEL: @gather
// CHECK-NOT:   arith.addf
// CHECK:       tensor.extract_slice %arg0
// CHECK-NOT:   arith.addf
func.func @gather(%t: !floats, %i: !list) -> !floats {
  %0 = rowq.embedding_bag <none> %t indices(%i) {rowq_kernel.tiling = #tiling}
      : (!floats, !list) -> !floats
  return %0 : !floats
}

// The codes that share a byte are summed apart, and meet once for each bag. A
// row's bias joins its codes before they reach the sum.
// CHECK-LABEL:   @packed
// CHECK:         %[[SUMS:.*]]:{{.}} = scf.for {{.*}} -> ({{[^f]*}}tensor<4xf32>, tensor<4xf32>)
// CHECK-NOT:       rowq_kernel.interleave
// CHECK-COUNT-2:   math.fma
// CHECK-NEXT:      arith.addf
// CHECK:         rowq_kernel.interleave %[[SUMS]]#{{.}}, %[[SUMS]]#
func.func @packed(%t: tensor<?x8xi8>, %i: !matrix) -> !floats {
  %0 = rowq.scaled_embedding_bag <sum> %t format <int4, columns = 8> indices(%i)
      {rowq_kernel.tiling = #tiling} : (tensor<?x8xi8>, !matrix) -> !floats
  return %0 : !floats
}

// Two rows share one addition, and what is left of the bag goes singly.
// CHECK-LABEL: @pairs
// CHECK:       %[[IS_SHORT:.*]] = arith.cmpi slt, %{{.*}}, %c8
// CHECK:       %[[PAIRS:.*]]:2 = scf.if %[[IS_SHORT]]
// CHECK:       scf.for {{.*}} step %c2
// CHECK:         %[[BIASES:.*]] = arith.addf
// CHECK:         linalg.generic
// CHECK:           %[[FIRST:.*]] = math.fma %{{.*}}, %{{.*}}, %[[BIASES]]
// CHECK:           %[[BOTH:.*]] = math.fma %{{.*}}, %{{.*}}, %[[FIRST]]
// CHECK-NEXT:      arith.addf %{{.*}}, %[[BOTH]]
// CHECK:       scf.for %{{.*}} = %[[PAIRS]]#1 to {{.*}} step %c1
func.func @pairs(%t: tensor<?x16xi8>, %i: !matrix) -> !floats {
  %0 = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%i)
      {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 8, pairs = true>}
      : (tensor<?x16xi8>, !matrix) -> !floats
  return %0 : !floats
}

// The weight goes into the row's scale, and not into each column.
// CHECK-LABEL: @weights
// CHECK-DAG:   %[[WEIGHT:.*]] = tensor.extract %arg4[
// CHECK-DAG:   %[[SCALE:.*]] = tensor.extract %arg1[
// CHECK:       %[[FACTOR:.*]] = arith.mulf %[[SCALE]], %[[WEIGHT]]
// CHECK:       linalg.generic
// CHECK:         %[[CODE:.*]] = arith.sitofp %in
// CHECK-NEXT:    math.fma %[[CODE]], %[[FACTOR]],
func.func @weights(%t: tensor<?x8xi8>, %s: tensor<?xf32>, %i: !list, %o: !list, %w: tensor<?xf32>)
    -> !floats {
  %0 = rowq.scaled_embedding_bag <sum> %t code <i8> scale(%s) indices(%i) offsets(%o) weights(%w)
      {rowq_kernel.tiling = #tiling} : (tensor<?x8xi8>, tensor<?xf32>, !list, !list, tensor<?xf32>) -> !floats
  return %0 : !floats
}

// CHECK-LABEL: @quantized_result
// CHECK:       scf.forall {{.*}} -> (tensor<?x8xf8E5M2>)
// CHECK:         scf.for {{.*}}tensor<8xf32>)
// CHECK-NOT:   scf.forall (
// CHECK:         rowq_kernel.to_fp8
func.func @quantized_result(%t: tensor<?x8xi8>, %i: !matrix, %s: tensor<f32>) -> tensor<?x8xf8E5M2> {
  %0 = rowq.scaled_embedding_bag <sum> %t code <i8> indices(%i) quantize <e5m2> (%s)
      {rowq_kernel.tiling = #tiling} : (tensor<?x8xi8>, !matrix, tensor<f32>) -> tensor<?x8xf8E5M2>
  return %0 : tensor<?x8xf8E5M2>
}

// The loop over columns is outside the one over indices, which so carries two
// pieces however wide the row is.
// CHECK-LABEL: @wide
// CHECK:       scf.for %[[COLUMN:.*]] = %c0 to %c4096 step %c16
// CHECK:         scf.for {{.*}} -> ({{[^<]*}}tensor<8xf32>, tensor<8xf32>)
// CHECK:           tensor.extract_slice %arg0[%{{.*}}, %[[COLUMN]]] [1, 8]
func.func @wide(%t: tensor<?x4096xf32>, %i: !matrix) -> tensor<?x4096xf32> {
  %0 = rowq.embedding_bag <sum> %t indices(%i)
      {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 8, unroll = 2>}
      : (tensor<?x4096xf32>, !matrix) -> tensor<?x4096xf32>
  return %0 : tensor<?x4096xf32>
}

// Each short length has straight code, whose first row is not added to zeros. The loops come last.
// CHECK-LABEL: @short_bags
// CHECK:       tensor.extract %arg1
// CHECK:       %[[ONE:.*]] = math.fma
// CHECK-NEXT:  linalg.yield %[[ONE]]
// CHECK-NOT:   scf.for
// CHECK:       tensor.extract %arg1
// CHECK-NOT:   scf.for
// CHECK:       %[[FIRST:.*]] = math.fma
// CHECK-NEXT:  linalg.yield %[[FIRST]]
// CHECK-NOT:   scf.for
// CHECK:       %[[SECOND:.*]] = math.fma
// CHECK-NEXT:  arith.addf %{{.*}}, %[[SECOND]]
// CHECK-NOT:   math.fma
// CHECK:       scf.for
func.func @short_bags(%t: tensor<?x16xi8>, %i: !list, %o: !list) -> !floats {
  %0 = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%i) offsets(%o)
      {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 8, straight_rows = 2>}
      : (tensor<?x16xi8>, !list, !list) -> !floats
  return %0 : !floats
}

// Where a task's offsets count up by one, it reads a row with no loop and no more offsets.
// CHECK-LABEL: @one_hot
// CHECK:       scf.for
// CHECK:         arith.xori
// CHECK:       scf.if
// CHECK-NOT:     {{tensor.extract %arg2|scf.for}}
// CHECK:         math.fma
// CHECK:         tensor.extract %arg2
// CHECK:         scf.for
// CHECK:           math.fma
func.func @one_hot(%t: tensor<?x16xi8>, %i: !list, %o: !list) -> !floats {
  %0 = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%i) offsets(%o)
      {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 8, one_hot = true>}
      : (tensor<?x16xi8>, !list, !list) -> !floats
  return %0 : !floats
}
