// RUN: rowq-opt %s --canonicalize --cse | FileCheck %s

// Every op goes away if nothing uses it.
// RUN: rowq-opt %S/Inputs/version1.mlir --canonicalize \
// RUN:   | FileCheck %s --check-prefix=UNUSED --implicit-check-not=rowq.
// UNUSED: func.func

// None of these pairs cancels, because each changes some input. fold.mlir has those that do.

// 2.7 must come out as 3.
// CHECK-LABEL: @quantize_dequantize(
// CHECK: %[[CODES:.*]] = rowq.quantize
// CHECK-NEXT: %[[X:.*]] = rowq.dequantize <i8> %[[CODES]]
// CHECK-NEXT: return %[[X]]
func.func @quantize_dequantize() -> tensor<f32> {
  %x = arith.constant dense<2.7> : tensor<f32>
  %s = arith.constant dense<1.0> : tensor<f32>
  %c = rowq.quantize <i8> %x, %s : (tensor<f32>, tensor<f32>) -> tensor<i8>
  %y = rowq.dequantize <i8> %c, %s : (tensor<i8>, tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}

// The scale may be 0.
// CHECK-LABEL: @dequantize_quantize(
// CHECK-NEXT: rowq.dequantize
// CHECK-NEXT: rowq.quantize
func.func @dequantize_quantize(%c: tensor<?xi8>, %s: tensor<f32>) -> tensor<?xi8> {
  %x = rowq.dequantize <i8> %c, %s : (tensor<?xi8>, tensor<f32>) -> tensor<?xf32>
  %d = rowq.quantize <i8> %x, %s : (tensor<?xf32>, tensor<f32>) -> tensor<?xi8>
  return %d : tensor<?xi8>
}

// CHECK-LABEL: @rowwise_round_trip(
// CHECK-NEXT: rowq.quantize_rowwise
// CHECK-NEXT: rowq.dequantize_rowwise
func.func @rowwise_round_trip(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %rows = rowq.quantize_rowwise <int4, columns = 8> %x : (tensor<?x8xf32>) -> tensor<?x8xi8>
  %y = rowq.dequantize_rowwise <int4, columns = 8> %rows : (tensor<?x8xi8>) -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// Packing saturates codes.
// CHECK-LABEL: @pack_unpack(
// CHECK-NEXT: rowq.pack_rows
// CHECK-NEXT: rowq.unpack_rows
func.func @pack_unpack(%c: tensor<?x8xi8>) -> tensor<?x8xi8> {
  %rows = rowq.pack_rows <et_int4, columns = 8> %c : (tensor<?x8xi8>) -> tensor<?x4xi8>
  %d = rowq.unpack_rows <et_int4, columns = 8> %rows : (tensor<?x4xi8>) -> tensor<?x8xi8>
  return %d : tensor<?x8xi8>
}

// Repacking clears the padding.
// CHECK-LABEL: @repack_to_same_format(
// CHECK-NEXT: rowq.repack_rows
func.func @repack_to_same_format(%rows: tensor<?x4xi8>) -> tensor<?x4xi8> {
  %r = rowq.repack_rows <et_int4, columns = 7> %rows to <et_int4, columns = 7>
      : (tensor<?x4xi8>) -> tensor<?x4xi8>
  return %r : tensor<?x4xi8>
}

// CHECK-LABEL: @equal_ops_merge(
// CHECK-NEXT: %[[SUM:.*]] = rowq.embedding_bag <sum>
// CHECK-NEXT: %[[MAX:.*]] = rowq.embedding_bag <max>
// CHECK-NEXT: return %[[SUM]], %[[SUM]], %[[MAX]]
func.func @equal_ops_merge(%t: tensor<?x8xf32>, %i: tensor<2x3xi32>)
    -> (tensor<2x8xf32>, tensor<2x8xf32>, tensor<2x8xf32>) {
  %a = rowq.embedding_bag <sum> %t indices(%i)
      : (tensor<?x8xf32>, tensor<2x3xi32>) -> tensor<2x8xf32>
  %b = rowq.embedding_bag <sum> %t indices(%i) bounds <error>
      : (tensor<?x8xf32>, tensor<2x3xi32>) -> tensor<2x8xf32>
  %c = rowq.embedding_bag <max> %t indices(%i)
      : (tensor<?x8xf32>, tensor<2x3xi32>) -> tensor<2x8xf32>
  return %a, %b, %c : tensor<2x8xf32>, tensor<2x8xf32>, tensor<2x8xf32>
}
