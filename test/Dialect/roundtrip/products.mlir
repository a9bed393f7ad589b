// RUN: rowq-opt %s --verify-roundtrip | FileCheck %s

// Inputs/mutate.py starts from these ops too, and needs each on one line.

// CHECK: rowq.scaled_matmul %arg0 format <q4_0, columns = 64> query(%arg1) :
func.func @packed(%arg0: tensor<?x36xi8>, %arg1: tensor<?x64xf32>) {
  %0 = rowq.scaled_matmul %arg0 format <q4_0, columns = 64> query(%arg1) : (tensor<?x36xi8>, tensor<?x64xf32>) -> tensor<?x?xf32>
  return
}

// CHECK: rowq.scaled_matmul %arg0 code <bf16> query(%arg1) :
func.func @one_query(%arg0: tensor<5x8xbf16>, %arg1: tensor<8xbf16>) {
  %0 = rowq.scaled_matmul %arg0 code <bf16> query(%arg1) : (tensor<5x8xbf16>, tensor<8xbf16>) -> tensor<5xbf16>
  return
}

// CHECK: rowq.scaled_matmul %arg0 format <int4, columns = 8> round_table f16 query(%arg1) precision <int16> :
func.func @batches_of_queries(%arg0: tensor<?x8xi8>, %arg1: tensor<2x?x8xf16>) {
  %0 = rowq.scaled_matmul %arg0 format <int4, columns = 8> round_table f16 query(%arg1) precision <int16> : (tensor<?x8xi8>, tensor<2x?x8xf16>) -> tensor<2x?x?xf16>
  return
}

// CHECK: rowq.scaled_matmul %arg0 code <u4> scale(%arg1) zero_point(%arg2) block [1, 4] query(%arg3) precision <int8> :
func.func @groups(%arg0: tensor<?x8xi8>, %arg1: tensor<?x2xf16>, %arg2: tensor<?x2xi32>, %arg3: tensor<?x8xf32>) {
  %0 = rowq.scaled_matmul %arg0 code <u4> scale(%arg1) zero_point(%arg2) block [1, 4] query(%arg3) precision <int8> : (tensor<?x8xi8>, tensor<?x2xf16>, tensor<?x2xi32>, tensor<?x8xf32>) -> tensor<?x?xf32>
  return
}

// CHECK: rowq.scaled_matmul %arg0 format <nvfp4, columns = 32, scale, tensor_scale> scale(%arg1, %arg2) query(%arg3) activation <silu> :
func.func @separate_scales(%arg0: tensor<?x16xi8>, %arg1: tensor<?x2xf8E4M3FN>, %arg2: tensor<f32>, %arg3: tensor<?x32xf32>) {
  %0 = rowq.scaled_matmul %arg0 format <nvfp4, columns = 32, scale, tensor_scale> scale(%arg1, %arg2) query(%arg3) activation <silu> : (tensor<?x16xi8>, tensor<?x2xf8E4M3FN>, tensor<f32>, tensor<?x32xf32>) -> tensor<?x?xf32>
  return
}

// CHECK: rowq.scaled_matmul %arg0 code <u8> scale(%arg1) bias(%arg2) query(%arg3) activation <gelu> :
func.func @row_biases(%arg0: tensor<?x8xi8>, %arg1: tensor<?xf32>, %arg2: tensor<?xf32>, %arg3: tensor<?x8xf32>) {
  %0 = rowq.scaled_matmul %arg0 code <u8> scale(%arg1) bias(%arg2) query(%arg3) activation <gelu> : (tensor<?x8xi8>, tensor<?xf32>, tensor<?xf32>, tensor<?x8xf32>) -> tensor<?x?xf32>
  return
}

// CHECK: rowq.scaled_matmul %arg0 code <i8> query(%arg1) dequantize <u8> (%arg2, %arg3) activation <tanh> :
func.func @query_codes(%arg0: tensor<?x8xi8>, %arg1: tensor<?x8xi8>, %arg2: tensor<?x1xf32>, %arg3: tensor<?x1xi32>) {
  %0 = rowq.scaled_matmul %arg0 code <i8> query(%arg1) dequantize <u8> (%arg2, %arg3) activation <tanh> : (tensor<?x8xi8>, tensor<?x8xi8>, tensor<?x1xf32>, tensor<?x1xi32>) -> tensor<?x?xf32>
  return
}

// CHECK: rowq.scaled_matmul %arg0 format <fp8, columns = 8> query(%arg1) dequantize <e4m3> (%arg2) activation <gelu_tanh> :
func.func @fp8_query(%arg0: tensor<?x12xi8>, %arg1: tensor<?x8xf8E4M3FN>, %arg2: tensor<f64>) {
  %0 = rowq.scaled_matmul %arg0 format <fp8, columns = 8> query(%arg1) dequantize <e4m3> (%arg2) activation <gelu_tanh> : (tensor<?x12xi8>, tensor<?x8xf8E4M3FN>, tensor<f64>) -> tensor<?x?xbf16>
  return
}

// CHECK: rowq.scaled_matmul %arg0 format <int8, columns = 8> query(%arg1) rows(%arg2) add(%arg3) activation <sigmoid> :
func.func @candidates(%arg0: tensor<?x16xi8>, %arg1: tensor<?x8xf32>, %arg2: tensor<3xi64>, %arg3: tensor<?xf16>) {
  %0 = rowq.scaled_matmul %arg0 format <int8, columns = 8> query(%arg1) rows(%arg2) add(%arg3) activation <sigmoid> : (tensor<?x16xi8>, tensor<?x8xf32>, tensor<3xi64>, tensor<?xf16>) -> tensor<?x3xf32>
  return
}

// CHECK: rowq.scaled_matmul %arg0 code <f32> query(%arg1) activation <relu> round_result bf16 quantize <i8> (%arg2, %arg3) range [-127, 127] formula <divide> :
func.func @quantized_scores(%arg0: tensor<4x8xf32>, %arg1: tensor<?x8xf32>, %arg2: tensor<f32>, %arg3: tensor<i32>) {
  %0 = rowq.scaled_matmul %arg0 code <f32> query(%arg1) activation <relu> round_result bf16 quantize <i8> (%arg2, %arg3) range [-127, 127] formula <divide> : (tensor<4x8xf32>, tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x4xi8>
  return
}

// CHECK: rowq.scaled_matmul %arg0 code <f32> query(%arg1) :
func.func @nothing_to_score(%arg0: tensor<0x8xf32>, %arg1: tensor<0x8xf32>) {
  %0 = rowq.scaled_matmul %arg0 code <f32> query(%arg1) : (tensor<0x8xf32>, tensor<0x8xf32>) -> tensor<0x0xf32>
  return
}

// CHECK: rowq.scaled_topk <dot> 10 %arg0 format <q8_0, columns = 32> query(%arg1) precision <int8> :
func.func @best_products(%arg0: tensor<?x34xi8>, %arg1: tensor<?x32xf32>) {
  %0:2 = rowq.scaled_topk <dot> 10 %arg0 format <q8_0, columns = 32> query(%arg1) precision <int8> : (tensor<?x34xi8>, tensor<?x32xf32>) -> (tensor<?x10xf32>, tensor<?x10xi64>)
  return
}

// CHECK: rowq.scaled_topk <cosine> 1 %arg0 code <i8> scale(%arg1) round_table bf16 query(%arg2) :
func.func @best_cosine(%arg0: tensor<?x8xi8>, %arg1: tensor<?xf32>, %arg2: tensor<8xf16>) {
  %0:2 = rowq.scaled_topk <cosine> 1 %arg0 code <i8> scale(%arg1) round_table bf16 query(%arg2) : (tensor<?x8xi8>, tensor<?xf32>, tensor<8xf16>) -> (tensor<1xf32>, tensor<1xi64>)
  return
}

// CHECK: rowq.scaled_topk <l2> 5 %arg0 code <u8> scale(%arg1) zero_point(%arg2) block [1, ?] query(%arg3) dequantize <i8> (%arg4, %arg5) :
func.func @every_row_by_distance(%arg0: tensor<5x8xi8>, %arg1: tensor<5x1xf32>, %arg2: tensor<5x1xi8>, %arg3: tensor<2x?x8xi8>, %arg4: tensor<2x?x1xf32>, %arg5: tensor<i8>) {
  %0:2 = rowq.scaled_topk <l2> 5 %arg0 code <u8> scale(%arg1) zero_point(%arg2) block [1, ?] query(%arg3) dequantize <i8> (%arg4, %arg5) : (tensor<5x8xi8>, tensor<5x1xf32>, tensor<5x1xi8>, tensor<2x?x8xi8>, tensor<2x?x1xf32>, tensor<i8>) -> (tensor<2x?x5xf32>, tensor<2x?x5xi64>)
  return
}
