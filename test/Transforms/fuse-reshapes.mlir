// RUN: rowq-opt %s --rowq-fuse | FileCheck %s

// CHECK-LABEL: @groups(
// CHECK-NEXT: %[[C:.*]] = tensor.collapse_shape %arg0
// CHECK-NEXT: %[[S:.*]] = tensor.collapse_shape %arg1 {{.*}} into tensor<?x4xf32>
// CHECK-NEXT: %[[Z:.*]] = tensor.collapse_shape %arg2
// CHECK-NEXT: rowq.dequantize <i8> %[[C]], %[[S]], %[[Z]] block [1, 16] :
func.func @groups(%c: tensor<?x4x16xi8>, %s: tensor<?x4x1xf32>, %z: tensor<?x4x1xi8>)
    -> tensor<?x64xf32> {
  %x = rowq.dequantize <i8> %c, %s, %z block [1, 1, ?]
      : (tensor<?x4x16xi8>, tensor<?x4x1xf32>, tensor<?x4x1xi8>) -> tensor<?x4x16xf32>
  %r = tensor.collapse_shape %x [[0], [1, 2]] : tensor<?x4x16xf32> into tensor<?x64xf32>
  return %r : tensor<?x64xf32>
}

// CHECK-LABEL: @pairs_of_groups(
// CHECK: %[[X:.*]] = rowq.dequantize <i8> {{.*}} block [1, 32] :
// CHECK-NEXT: return %[[X]]
func.func @pairs_of_groups(%c: tensor<?x4x16xi8>, %s: tensor<?x2x1xf32>, %z: tensor<i8>)
    -> tensor<?x64xf32> {
  %x = rowq.dequantize <i8> %c, %s, %z block [1, 2, ?]
      : (tensor<?x4x16xi8>, tensor<?x2x1xf32>, tensor<i8>) -> tensor<?x4x16xf32>
  %r = tensor.collapse_shape %x [[0], [1, 2]] : tensor<?x4x16xf32> into tensor<?x64xf32>
  return %r : tensor<?x64xf32>
}

// CHECK-LABEL: @half_groups(
// CHECK: %[[X:.*]] = rowq.dequantize <i8> {{.*}} block [?, 8] :
// CHECK-NEXT: return %[[X]]
func.func @half_groups(%c: tensor<?x4x16xi8>, %s: tensor<1x4x2xf32>) -> tensor<?x64xf32> {
  %x = rowq.dequantize <i8> %c, %s block [?, 1, 8]
      : (tensor<?x4x16xi8>, tensor<1x4x2xf32>) -> tensor<?x4x16xf32>
  %r = tensor.collapse_shape %x [[0], [1, 2]] : tensor<?x4x16xf32> into tensor<?x64xf32>
  return %r : tensor<?x64xf32>
}

// CHECK-LABEL: @whole_rows(
// CHECK: %[[X:.*]] = rowq.dequantize <i8> {{.*}} block [1, ?] :
// CHECK-NEXT: return %[[X]]
func.func @whole_rows(%c: tensor<?x4x16xi8>, %s: tensor<?x1x1xf32>) -> tensor<?x64xf32> {
  %x = rowq.dequantize <i8> %c, %s block [1, ?, ?]
      : (tensor<?x4x16xi8>, tensor<?x1x1xf32>) -> tensor<?x4x16xf32>
  %r = tensor.collapse_shape %x [[0], [1, 2]] : tensor<?x4x16xf32> into tensor<?x64xf32>
  return %r : tensor<?x64xf32>
}

// CHECK-LABEL: @per_tensor(
// CHECK: %[[X:.*]] = rowq.dequantize <i8> {{.*}}, %arg1 :
// CHECK-NEXT: return %[[X]]
func.func @per_tensor(%c: tensor<?x4x16xi8>, %s: tensor<f32>) -> tensor<?x64xf32> {
  %x = rowq.dequantize <i8> %c, %s
      : (tensor<?x4x16xi8>, tensor<f32>) -> tensor<?x4x16xf32>
  %r = tensor.collapse_shape %x [[0], [1, 2]] : tensor<?x4x16xf32> into tensor<?x64xf32>
  return %r : tensor<?x64xf32>
}

// CHECK-LABEL: @strided_blocks(
// CHECK-NEXT: rowq.dequantize
// CHECK-NEXT: tensor.collapse_shape
func.func @strided_blocks(%c: tensor<?x4x16xi8>, %s: tensor<?x1x16xf32>) -> tensor<?x64xf32> {
  %x = rowq.dequantize <i8> %c, %s block [1, ?, 1]
      : (tensor<?x4x16xi8>, tensor<?x1x16xf32>) -> tensor<?x4x16xf32>
  %r = tensor.collapse_shape %x [[0], [1, 2]] : tensor<?x4x16xf32> into tensor<?x64xf32>
  return %r : tensor<?x64xf32>
}

// CHECK-LABEL: @square_blocks(
// CHECK-NEXT: rowq.dequantize
// CHECK-NEXT: tensor.collapse_shape
func.func @square_blocks(%c: tensor<?x4x16xi8>, %s: tensor<?x2x8xf32>) -> tensor<?x64xf32> {
  %x = rowq.dequantize <i8> %c, %s block [1, 2, 2]
      : (tensor<?x4x16xi8>, tensor<?x2x8xf32>) -> tensor<?x4x16xf32>
  %r = tensor.collapse_shape %x [[0], [1, 2]] : tensor<?x4x16xf32> into tensor<?x64xf32>
  return %r : tensor<?x64xf32>
}

// A 2x6 scale does not fit 3x4 codes, but 12 scales fit 12 codes.
// CHECK-LABEL: @dynamic_inner_size(
// CHECK-NEXT: rowq.dequantize
// CHECK-NEXT: tensor.collapse_shape
func.func @dynamic_inner_size(%c: tensor<?x?xi8>, %s: tensor<?x?xf32>) -> tensor<?xf32> {
  %x = rowq.dequantize <i8> %c, %s block [1, 1]
      : (tensor<?x?xi8>, tensor<?x?xf32>) -> tensor<?x?xf32>
  %r = tensor.collapse_shape %x [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
  return %r : tensor<?xf32>
}

// CHECK-LABEL: @empty_groups(
// CHECK-NEXT: rowq.dequantize
// CHECK-NEXT: tensor.collapse_shape
func.func @empty_groups(%c: tensor<?x4x0xi8>, %s: tensor<?x4x1xf32>) -> tensor<?x0xf32> {
  %x = rowq.dequantize <i8> %c, %s block [1, 1, ?]
      : (tensor<?x4x0xi8>, tensor<?x4x1xf32>) -> tensor<?x4x0xf32>
  %r = tensor.collapse_shape %x [[0], [1, 2]] : tensor<?x4x0xf32> into tensor<?x0xf32>
  return %r : tensor<?x0xf32>
}

// CHECK-LABEL: @to_rank_0(
// CHECK-NEXT: rowq.dequantize
// CHECK-NEXT: tensor.collapse_shape
func.func @to_rank_0(%c: tensor<1xi8>, %s: tensor<1xf32>) -> tensor<f32> {
  %x = rowq.dequantize <i8> %c, %s block [1]
      : (tensor<1xi8>, tensor<1xf32>) -> tensor<1xf32>
  %r = tensor.collapse_shape %x [] : tensor<1xf32> into tensor<f32>
  return %r : tensor<f32>
}

// CHECK-LABEL: @needed_in_both_shapes(
// CHECK-NEXT: rowq.dequantize
// CHECK-NEXT: tensor.collapse_shape
func.func @needed_in_both_shapes(%c: tensor<?x4x16xi8>, %s: tensor<f32>)
    -> (tensor<?x64xf32>, tensor<?x4x16xf32>) {
  %x = rowq.dequantize <i8> %c, %s
      : (tensor<?x4x16xi8>, tensor<f32>) -> tensor<?x4x16xf32>
  %r = tensor.collapse_shape %x [[0], [1, 2]] : tensor<?x4x16xf32> into tensor<?x64xf32>
  return %r, %x : tensor<?x64xf32>, tensor<?x4x16xf32>
}

// CHECK-LABEL: @short_group_inside_a_row(
// CHECK-NEXT: rowq.dequantize
// CHECK-NEXT: tensor.collapse_shape
func.func @short_group_inside_a_row(%c: tensor<?x2x40xi8>, %s: tensor<?x2x3xf32>) -> tensor<?x80xf32> {
  %x = rowq.dequantize <i8> %c, %s block [1, 1, 16]
      : (tensor<?x2x40xi8>, tensor<?x2x3xf32>) -> tensor<?x2x40xf32>
  %r = tensor.collapse_shape %x [[0], [1, 2]] : tensor<?x2x40xf32> into tensor<?x80xf32>
  return %r : tensor<?x80xf32>
}

// CHECK-LABEL: @short_group_stays_last(
// CHECK: %[[X:.*]] = rowq.dequantize {{.*}} block [1, 16]
// CHECK-NEXT: return %[[X]]
func.func @short_group_stays_last(%c: tensor<?x2x40xi8>, %s: tensor<?x2x3xf32>) -> tensor<?x40xf32> {
  %x = rowq.dequantize <i8> %c, %s block [1, 1, 16]
      : (tensor<?x2x40xi8>, tensor<?x2x3xf32>) -> tensor<?x2x40xf32>
  %r = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x2x40xf32> into tensor<?x40xf32>
  return %r : tensor<?x40xf32>
}
