// RUN: rowq-opt %s --rowq-fuse 2>&1 | FileCheck %s --implicit-check-not=remark:

// CHECK-LABEL: @affine_with_every_option(
// CHECK-NEXT: rowq.scaled_embedding_bag <mean> %arg0 code <u8> scale(%arg1) zero_point(%arg2) block [1, 4]
// CHECK-SAME: indices(%arg3) offsets(%arg4) weights(%arg5) row_map(%arg6)
// CHECK-SAME: include_last_offset padding_idx 3 bounds <skip> :
// CHECK-NEXT: return
func.func @affine_with_every_option(
    %c: tensor<?x8xi8>, %s: tensor<?x2xf16>, %z: tensor<?x2xi32>, %i: tensor<?xi32>,
    %o: tensor<?xi64>, %w: tensor<?xf32>, %m: tensor<?xi32>) -> tensor<?x8xf32> {
  %t = rowq.dequantize <u8> %c, %s, %z block [1, 4]
      : (tensor<?x8xi8>, tensor<?x2xf16>, tensor<?x2xi32>) -> tensor<?x8xf32>
  %r = rowq.embedding_bag <mean> %t indices(%i) offsets(%o) weights(%w) row_map(%m) include_last_offset padding_idx 3 bounds <skip>
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi64>, tensor<?xf32>, tensor<?xi32>)
      -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// CHECK-LABEL: @packed(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 format <int8, columns = 8> indices
// CHECK-NEXT: return
func.func @packed(%rows: tensor<?x16xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf32> {
  %t = rowq.dequantize_rowwise <int8, columns = 8> %rows : (tensor<?x16xi8>) -> tensor<?x8xf32>
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// CHECK-LABEL: @rowwise(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 code <u4> scale(%arg1) bias(%arg2) indices
// CHECK-NEXT: return
func.func @rowwise(
    %c: tensor<?x8xi8>, %s: tensor<?xf16>, %b: tensor<?xf16>, %i: tensor<?xi32>, %o: tensor<?xi32>)
    -> tensor<?x8xf32> {
  %t = rowq.dequantize_rowwise <int4, columns = 8> %c, %s, %b
      : (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x8xf32>
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// CHECK-LABEL: @rowwise_fp8(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 code <e4m3> scale(%arg1) indices
// CHECK-NEXT: return
func.func @rowwise_fp8(
    %c: tensor<?x8xf8E4M3FN>, %s: tensor<?xf32>, %i: tensor<?xi32>, %o: tensor<?xi32>)
    -> tensor<?x8xf32> {
  %t = rowq.dequantize_rowwise <fp8, columns = 8> %c, %s
      : (tensor<?x8xf8E4M3FN>, tensor<?xf32>) -> tensor<?x8xf32>
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// CHECK-LABEL: @unpacked(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 format <int4, columns = 8> indices
// CHECK-NEXT: return
func.func @unpacked(
    %rows: tensor<?x8xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf32> {
  %c, %s, %b = rowq.unpack_rows <int4, columns = 8> %rows
      : (tensor<?x8xi8>) -> (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>)
  %t = rowq.dequantize_rowwise <int4, columns = 8> %c, %s, %b
      : (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x8xf32>
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// CHECK-LABEL: @unpacked_groups(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 format <et_int4, columns = 8> scale(%arg1) block [1, 4] indices
// CHECK-NEXT: return
func.func @unpacked_groups(
    %rows: tensor<?x4xi8>, %s: tensor<?x2xf16>, %i: tensor<?xi32>, %o: tensor<?xi32>)
    -> tensor<?x8xf32> {
  %c = rowq.unpack_rows <et_int4, columns = 8> %rows : (tensor<?x4xi8>) -> tensor<?x8xi8>
  %t = rowq.dequantize <i4> %c, %s block [1, 4]
      : (tensor<?x8xi8>, tensor<?x2xf16>) -> tensor<?x8xf32>
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// CHECK-LABEL: @unpacked_floats(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 format <float16, columns = 8> indices
// CHECK-NEXT: return
func.func @unpacked_floats(
    %rows: tensor<?x16xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf32> {
  %t = rowq.unpack_rows <float16, columns = 8> %rows : (tensor<?x16xi8>) -> tensor<?x8xf16>
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf16>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// CHECK-LABEL: @two_bags(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 format
// CHECK-NEXT: rowq.scaled_embedding_bag <max> %arg0 format
// CHECK-NEXT: return
func.func @two_bags(
    %rows: tensor<?x8xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>, %j: tensor<?xi32>)
    -> (tensor<?x8xf32>, tensor<?x8xf32>) {
  %c, %s, %b = rowq.unpack_rows <int4, columns = 8> %rows
      : (tensor<?x8xi8>) -> (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>)
  %t = rowq.dequantize_rowwise <int4, columns = 8> %c, %s, %b
      : (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x8xf32>
  %p = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = rowq.embedding_bag <max> %t indices(%j) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %p, %r : tensor<?x8xf32>, tensor<?x8xf32>
}

// CHECK-LABEL: @table_needed_too(
// CHECK-NEXT: rowq.dequantize
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 code <i8> scale(%arg1) indices
func.func @table_needed_too(
    %c: tensor<?x8xi8>, %s: tensor<f32>, %i: tensor<?xi32>, %o: tensor<?xi32>)
    -> (tensor<?x8xf32>, tensor<?x8xf32>) {
  %t = rowq.dequantize <i8> %c, %s : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf32>
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %t, %r : tensor<?x8xf32>, tensor<?x8xf32>
}

// CHECK-LABEL: @size_of_table(
// CHECK-NOT: rowq.dequantize
// CHECK: tensor.dim %arg0,
func.func @size_of_table(
    %c: tensor<?x8xi8>, %s: tensor<f32>, %i: tensor<?xi32>, %o: tensor<?xi32>)
    -> (tensor<?xf32>, tensor<?x8xf32>) {
  %t = rowq.dequantize <i8> %c, %s : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf32>
  %c0 = arith.constant 0 : index
  %n = tensor.dim %t, %c0 : tensor<?x8xf32>
  %e = tensor.empty(%n) : tensor<?xf32>
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %e, %r : tensor<?xf32>, tensor<?x8xf32>
}

// CHECK-LABEL: @narrow_table(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 code <i8> scale(%arg1) round_table f16 indices
// CHECK-NEXT: return
func.func @narrow_table(
    %c: tensor<?x8xi8>, %s: tensor<f32>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf32> {
  %h = rowq.dequantize <i8> %c, %s : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf16>
  %t = arith.extf %h : tensor<?x8xf16> to tensor<?x8xf32>
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// CHECK-LABEL: @truncated_table(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 code <i8> scale(%arg1) round_table bf16 indices
// CHECK-NEXT: return
func.func @truncated_table(
    %c: tensor<?x8xi8>, %s: tensor<f32>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf32> {
  %f = rowq.dequantize <i8> %c, %s : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf32>
  %t = arith.truncf %f : tensor<?x8xf32> to tensor<?x8xbf16>
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xbf16>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// CHECK-LABEL: @extended_table(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 code <f16> indices
// CHECK-NEXT: return
func.func @extended_table(
    %h: tensor<?x8xf16>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf32> {
  %t = arith.extf %h : tensor<?x8xf16> to tensor<?x8xf32>
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// CHECK-LABEL: @converted_table(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 code <u8> indices
// CHECK-NEXT: return
func.func @converted_table(
    %c: tensor<?x8xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf32> {
  %t = arith.uitofp %c : tensor<?x8xi8> to tensor<?x8xf32>
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// CHECK-LABEL: @converted_with_rounding(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 code <i16> round_table f16 indices
// CHECK-NEXT: return
func.func @converted_with_rounding(
    %c: tensor<?x8xi16>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf32> {
  %t = arith.sitofp %c : tensor<?x8xi16> to tensor<?x8xf16>
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf16>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// CHECK-LABEL: @truncated_result(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 code <f32> indices(%arg1) offsets(%arg2) : {{.*}} -> tensor<?x8xf16>
// CHECK-NEXT: return
func.func @truncated_result(
    %t: tensor<?x8xf32>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf16> {
  %p = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = arith.truncf %p : tensor<?x8xf32> to tensor<?x8xf16>
  return %r : tensor<?x8xf16>
}

// CHECK-LABEL: @extended_result(
// CHECK-NEXT: rowq.scaled_embedding_bag {{.*}} round_result bf16 : {{.*}} -> tensor<?x8xf32>
// CHECK-NEXT: return
func.func @extended_result(
    %t: tensor<?x8xf32>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf32> {
  %p = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xbf16>
  %r = arith.extf %p : tensor<?x8xbf16> to tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// CHECK-LABEL: @quantized_result(
// CHECK-NEXT: %[[SO:.*]] = arith.constant
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 code <i8> scale(%arg1) indices
// CHECK-SAME: round_result f16 quantize <u8> (%[[SO]], %arg4) range [0, 127] formula <divide> :
// CHECK-NEXT: return
func.func @quantized_result(
    %c: tensor<?x8xi8>, %s: tensor<f32>, %i: tensor<?xi32>, %o: tensor<?xi32>, %zo: tensor<i32>)
    -> tensor<?x8xi8> {
  %t = rowq.dequantize <i8> %c, %s : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf32>
  %p = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf16>
  %so = arith.constant dense<0.5> : tensor<f32>
  %r = rowq.quantize <u8> %p, %so, %zo range [0, 127] formula <divide>
      : (tensor<?x8xf16>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @unrelated_ops_stay(
// CHECK-NEXT: rowq.scaled_embedding_bag
// CHECK-NEXT: arith.constant
// CHECK-NEXT: arith.muli
// CHECK-NEXT: arith.addi
func.func @unrelated_ops_stay(
    %x: tensor<4xi32>, %c: tensor<?x8xi8>, %s: tensor<f32>, %i: tensor<?xi32>, %o: tensor<?xi32>)
    -> (tensor<?x8xf32>, tensor<4xi32>) {
  %t = rowq.dequantize <i8> %c, %s : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf32>
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %zero = arith.constant dense<0> : tensor<4xi32>
  %unused = arith.muli %x, %x : tensor<4xi32>
  %same = arith.addi %x, %zero : tensor<4xi32>
  return %r, %same : tensor<?x8xf32>, tensor<4xi32>
}

// CHECK-LABEL: @table_cast_to_dynamic_rows(
// CHECK-NEXT: rowq.scaled_embedding_bag <none> %arg0 code <i8> scale(%arg1) indices
// CHECK-NEXT: return
func.func @table_cast_to_dynamic_rows(%c: tensor<4x8xi8>, %s: tensor<f32>, %i: tensor<?xi32>)
    -> tensor<?x8xf32> {
  %static = rowq.dequantize <i8> %c, %s : (tensor<4x8xi8>, tensor<f32>) -> tensor<4x8xf32>
  %t = tensor.cast %static : tensor<4x8xf32> to tensor<?x8xf32>
  %r = rowq.embedding_bag <none> %t indices(%i)
      : (tensor<?x8xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}
