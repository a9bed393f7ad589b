// RUN: rowq-opt %s --rowq-check-sizes --cse --canonicalize | FileCheck %s --check-prefixes=CHECK,ALL
// RUN: rowq-opt %s --rowq-check-sizes=foreign-ops=false --cse --canonicalize \
// RUN:   | FileCheck %s --check-prefixes=CHECK,OURS

// docs/abi.md lists the numbers of the faults.

// CHECK-LABEL: @scale_per_row
// CHECK-SAME:  %[[X:.*]]: tensor<?x8xi8>, %[[SCALE:.*]]: tensor<?x1xf32>
// CHECK-DAG:   %[[ROWS:.*]] = tensor.dim %[[X]], %c0
// CHECK-DAG:   %[[SCALES:.*]] = tensor.dim %[[SCALE]], %c0
// CHECK:       %[[BAD:.*]] = arith.cmpi ne, %[[ROWS]], %[[SCALES]]
// CHECK-NEXT:  scf.if %[[BAD]]
// CHECK:         rowq_kernel.report 7(%c0_i64, %{{.*}}, %{{.*}})
// CHECK:       rowq.dequantize
func.func @scale_per_row(%x: tensor<?x8xi8>, %s: tensor<?x1xf32>) -> tensor<?x8xf32> {
  %0 = rowq.dequantize <i8> %x, %s block [1, ?]
      : (tensor<?x8xi8>, tensor<?x1xf32>) -> tensor<?x8xf32>
  return %0 : tensor<?x8xf32>
}

// CHECK-LABEL: @whole_groups
// CHECK:       rowq_kernel.report 8(%{{.*}}, %c4_i64, %c0_i64)
// CHECK:       rowq.choose_qparams
func.func @whole_groups(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0:2 = rowq.choose_qparams <i8> <symmetric> %x block [4]
      : (tensor<?xf32>) -> (tensor<?xf32>, tensor<?xi32>)
  return %0#0 : tensor<?xf32>
}

// CHECK-LABEL: @static_sizes_need_no_check
// CHECK-NEXT:  rowq.dequantize
func.func @static_sizes_need_no_check(%x: tensor<3x8xi8>, %s: tensor<3x1xf32>) -> tensor<3x8xf32> {
  %0 = rowq.dequantize <i8> %x, %s block [1, ?]
      : (tensor<3x8xi8>, tensor<3x1xf32>) -> tensor<3x8xf32>
  return %0 : tensor<3x8xf32>
}

// CHECK-LABEL: @linalg
// OURS-NOT:    rowq_kernel.report
// ALL:         rowq_kernel.report 7
// ALL:         linalg.add
func.func @linalg(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %0 = linalg.add ins(%x, %y : tensor<?xf32>, tensor<?xf32>) outs(%x : tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// CHECK-LABEL: @concat
// OURS-NOT:    rowq_kernel.report
// ALL:         rowq_kernel.report 7(%c0_i64,
// ALL:         tensor.concat
func.func @concat(%x: tensor<?x2xf32>, %y: tensor<?x3xf32>) -> tensor<?x5xf32> {
  %0 = tensor.concat dim(1) %x, %y : (tensor<?x2xf32>, tensor<?x3xf32>) -> tensor<?x5xf32>
  return %0 : tensor<?x5xf32>
}

// CHECK-LABEL: @cast
// OURS-NOT:    rowq_kernel.report
// ALL:         rowq_kernel.report 7(%c0_i64, %{{.*}}, %c6_i64)
// ALL:         tensor.cast
func.func @cast(%x: tensor<?xf32>) -> tensor<6xf32> {
  %0 = tensor.cast %x : tensor<?xf32> to tensor<6xf32>
  return %0 : tensor<6xf32>
}

// CHECK-LABEL: @expand
// OURS-NOT:    rowq_kernel.report
// ALL:         arith.muli %{{.*}}, %c4
// ALL:         rowq_kernel.report 7
// ALL:         tensor.expand_shape
func.func @expand(%x: tensor<?xf32>, %rows: index) -> tensor<?x4xf32> {
  %0 = tensor.expand_shape %x [[0, 1]] output_shape [%rows, 4] : tensor<?xf32> into tensor<?x4xf32>
  return %0 : tensor<?x4xf32>
}

// Both ends are checked: 1 and 1 + 2 * 3.
// CHECK-LABEL: @slice
// OURS-NOT:    rowq_kernel.report
// ALL:         rowq_kernel.report 9(%c0_i64, %c1_i64,
// ALL:         rowq_kernel.report 9(%c0_i64, %c7_i64,
// ALL:         tensor.extract_slice
func.func @slice(%x: tensor<?xf32>) -> tensor<3xf32> {
  %0 = tensor.extract_slice %x[1] [3] [3] : tensor<?xf32> to tensor<3xf32>
  return %0 : tensor<3xf32>
}
