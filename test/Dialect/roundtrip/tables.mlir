// RUN: rowq-opt %s --verify-roundtrip | FileCheck %s

// The types pin each format's sizes. Inputs/mutate.py starts from these ops too, and needs each on
// one line.

// CHECK: rowq.quantize_rowwise <q4_0, columns = 32> %arg0 :
func.func @write_blocks(%arg0: tensor<?x32xf32>) {
  %0 = rowq.quantize_rowwise <q4_0, columns = 32> %arg0 : (tensor<?x32xf32>) -> tensor<?x18xi8>
  return
}

// CHECK: rowq.quantize_rowwise <mxfp4, columns = 64, align = 4> %arg0 check :
func.func @write_checked_blocks(%arg0: tensor<?x64xf16>) {
  %0 = rowq.quantize_rowwise <mxfp4, columns = 64, align = 4> %arg0 check : (tensor<?x64xf16>) -> tensor<?x36xi8>
  return
}

// CHECK: rowq.quantize_rowwise <fp8, columns = 8> %arg0 scale_ub(%arg1) min_max(%arg2) :
func.func @limits(%arg0: tensor<?x8xf32>, %arg1: tensor<f32>, %arg2: tensor<?x2xf32>) {
  %0 = rowq.quantize_rowwise <fp8, columns = 8> %arg0 scale_ub(%arg1) min_max(%arg2) : (tensor<?x8xf32>, tensor<f32>, tensor<?x2xf32>) -> tensor<?x12xi8>
  return
}

// CHECK: rowq.dequantize_rowwise <q6_k, columns = 512> %arg0 :
func.func @k_quant(%arg0: tensor<2x?x420xi8>) {
  %0 = rowq.dequantize_rowwise <q6_k, columns = 512> %arg0 : (tensor<2x?x420xi8>) -> tensor<2x?x512xf32>
  return
}

// CHECK: rowq.dequantize_rowwise <ort_int4, columns = 40, group = 16, scale = f16, zero_point> %arg0, %arg1, %arg2 :
func.func @short_group(%arg0: tensor<?x20xi8>, %arg1: tensor<?x3xf16>, %arg2: tensor<?x2xi8>) {
  %0 = rowq.dequantize_rowwise <ort_int4, columns = 40, group = 16, scale = f16, zero_point> %arg0, %arg1, %arg2 : (tensor<?x20xi8>, tensor<?x3xf16>, tensor<?x2xi8>) -> tensor<?x40xf32>
  return
}

// CHECK: rowq.dequantize_rowwise <mlx_int3, columns = 8, group = 4, scale = bf16, bias> %arg0, %arg1, %arg2 :
func.func @codes_across_bytes(%arg0: tensor<?x3xi8>, %arg1: tensor<?x2xbf16>, %arg2: tensor<?x2xbf16>) {
  %0 = rowq.dequantize_rowwise <mlx_int3, columns = 8, group = 4, scale = bf16, bias> %arg0, %arg1, %arg2 : (tensor<?x3xi8>, tensor<?x2xbf16>, tensor<?x2xbf16>) -> tensor<?x8xbf16>
  return
}

// CHECK: rowq.dequantize_rowwise <codes = u3 - 4 at 2 [4:8, 2:2] high 1 at 6, scale = f16 at 0, block = 8, columns = 16> %arg0 :
func.func @two_planes(%arg0: tensor<?x14xi8>) {
  %0 = rowq.dequantize_rowwise <codes = u3 - 4 at 2 [4:8, 2:2] high 1 at 6, scale = f16 at 0, block = 8, columns = 16> %arg0 : (tensor<?x14xi8>) -> tensor<?x16xf32>
  return
}

// CHECK: rowq.dequantize_rowwise <codes = i4 at 0 bit 4 [2:-4, ?:8], zero = u2 per 4 at 4, scale = e8m0 at 5, columns = 8> %arg0 :
func.func @backwards(%arg0: tensor<?x6xi8>) {
  %0 = rowq.dequantize_rowwise <codes = i4 at 0 bit 4 [2:-4, ?:8], zero = u2 per 4 at 4, scale = e8m0 at 5, columns = 8> %arg0 : (tensor<?x6xi8>) -> tensor<?x8xf32>
  return
}

// CHECK: rowq.dequantize_rowwise <codes = e4m3 at 0, scale = f32 per 4 rows 2 in scale, bias = -f16 at 8 * u8 rows ? in bias, round = f16, columns = 8> %arg0, %arg1, %arg2 :
func.func @shared_by_rows(%arg0: tensor<4x10xi8>, %arg1: tensor<2x2xf32>, %arg2: tensor<i8>) {
  %0 = rowq.dequantize_rowwise <codes = e4m3 at 0, scale = f32 per 4 rows 2 in scale, bias = -f16 at 8 * u8 rows ? in bias, round = f16, columns = 8> %arg0, %arg1, %arg2 : (tensor<4x10xi8>, tensor<2x2xf32>, tensor<i8>) -> tensor<4x8xf32>
  return
}

// CHECK: rowq.dequantize_rowwise <codes = u4 - 8 at 0, scale = f64 per 4 in scale, columns = 8> %arg0, %arg1 :
func.func @no_preset_has_f64(%arg0: tensor<?x4xi8>, %arg1: tensor<?x2xf64>) {
  %0 = rowq.dequantize_rowwise <codes = u4 - 8 at 0, scale = f64 per 4 in scale, columns = 8> %arg0, %arg1 : (tensor<?x4xi8>, tensor<?x2xf64>) -> tensor<?x8xf32>
  return
}

// CHECK: rowq.dequantize_rowwise <codes = i8 at 0, scale = f32 at 8, bias = f32 at 12, columns = 8> %arg0 :
func.func @not_a_plain_pair(%arg0: tensor<?x16xi8>) {
  %0 = rowq.dequantize_rowwise <codes = i8 at 0, scale = f32 at 8, bias = f32 at 12, columns = 8> %arg0 : (tensor<?x16xi8>) -> tensor<?x8xf32>
  return
}

// CHECK: rowq.scaled_embedding_bag <none> %arg0 format <codes = i16 at 0, columns = 8> indices(%arg1) :
func.func @not_a_plain_code(%arg0: tensor<?x16xi8>, %arg1: tensor<?xi32>) {
  %0 = rowq.scaled_embedding_bag <none> %arg0 format <codes = i16 at 0, columns = 8> indices(%arg1) : (tensor<?x16xi8>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// CHECK: rowq.unpack_rows <code = e2m1, columns = 5> %arg0 :
func.func @unpack_e2m1(%arg0: tensor<?x3xi8>) {
  %0 = rowq.unpack_rows <code = e2m1, columns = 5> %arg0 : (tensor<?x3xi8>) -> tensor<?x5xi8>
  return
}

// CHECK: rowq.scaled_embedding_bag <none> %arg0 format <nvfp4, columns = 32, scale, tensor_scale> scale(%arg1, %arg2) indices(%arg3) :
func.func @two_scales(%arg0: tensor<?x16xi8>, %arg1: tensor<?x2xf8E4M3FN>, %arg2: tensor<f32>, %arg3: tensor<?xi32>) {
  %0 = rowq.scaled_embedding_bag <none> %arg0 format <nvfp4, columns = 32, scale, tensor_scale> scale(%arg1, %arg2) indices(%arg3) : (tensor<?x16xi8>, tensor<?x2xf8E4M3FN>, tensor<f32>, tensor<?xi32>) -> tensor<?x32xf32>
  return
}

// CHECK: rowq.scaled_embedding_bag <none> %arg0 code <e2m1> scale(%arg1) block [1, 3] indices(%arg2) :
func.func @codes_with_short_group(%arg0: tensor<?x8xi8>, %arg1: tensor<?x3xf32>, %arg2: tensor<?xi32>) {
  %0 = rowq.scaled_embedding_bag <none> %arg0 code <e2m1> scale(%arg1) block [1, 3] indices(%arg2) : (tensor<?x8xi8>, tensor<?x3xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// CHECK: rowq.scaled_embedding_bag <sum> %arg0 format <codes = u4 at 4 [4:8, 2:4], scale = bf16 at 0 * u8 per 4 at 2, block = 8, columns = 8> indices(%arg1) :
func.func @pooled_fields(%arg0: tensor<?x8xi8>, %arg1: tensor<?x4xi32>) {
  %0 = rowq.scaled_embedding_bag <sum> %arg0 format <codes = u4 at 4 [4:8, 2:4], scale = bf16 at 0 * u8 per 4 at 2, block = 8, columns = 8> indices(%arg1) : (tensor<?x8xi8>, tensor<?x4xi32>) -> tensor<?x8xf32>
  return
}

// CHECK: rowq.batched_embedding_bag <sum> tables(%arg0) extents(%arg1) formats [#rowq.row_format<mxfp4, columns = 64, scale>] features [0] indices(%arg2) offsets(%arg2) :
func.func @batch(%arg0: tensor<?xi8>, %arg1: tensor<1x3xi64>, %arg2: tensor<?xi32>) {
  %0 = rowq.batched_embedding_bag <sum> tables(%arg0) extents(%arg1) formats [#rowq.row_format<mxfp4, columns = 64, scale>] features [0] indices(%arg2) offsets(%arg2) : (tensor<?xi8>, tensor<1x3xi64>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x64xf32>
  return
}
