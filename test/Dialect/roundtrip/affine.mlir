// RUN: rowq-opt %s --verify-roundtrip | FileCheck %s
// RUN: rowq-opt %s --mlir-print-op-generic | rowq-opt | FileCheck %s

// CHECK-LABEL: @per_tensor(
// CHECK-NEXT: rowq.quantize <i8> %arg0, %arg1 :
func.func @per_tensor(%x: tensor<?x8xf32>, %s: tensor<f64>) {
  %0 = rowq.quantize <i8> %x, %s : (tensor<?x8xf32>, tensor<f64>) -> tensor<?x8xi8>
  return
}

// CHECK-LABEL: @scalar(
// CHECK-NEXT: rowq.quantize <u16> %arg0, %arg1, %arg2 :
func.func @scalar(%x: tensor<f16>, %s: tensor<f16>, %z: tensor<i16>) {
  %0 = rowq.quantize <u16> %x, %s, %z : (tensor<f16>, tensor<f16>, tensor<i16>) -> tensor<i16>
  return
}

// CHECK-LABEL: @per_token(
// CHECK-NEXT: rowq.quantize <u8> %arg0, %arg1, %arg2 block [1, ?] formula <zero_point_first> :
func.func @per_token(%x: tensor<?x8xf32>, %s: tensor<?x1xf32>, %z: tensor<?x1xi64>) {
  %0 = rowq.quantize <u8> %x, %s, %z block [1, ?] formula <zero_point_first>
      : (tensor<?x8xf32>, tensor<?x1xf32>, tensor<?x1xi64>) -> tensor<?x8xi8>
  return
}

// CHECK-LABEL: @per_channel(
// CHECK-NEXT: rowq.quantize <i32> %arg0, %arg1, %arg2 block [?, 1] formula <divide> :
func.func @per_channel(%x: tensor<?x8xbf16>, %s: tensor<1x8xbf16>, %z: tensor<i32>) {
  %0 = rowq.quantize <i32> %x, %s, %z block [?, 1] formula <divide>
      : (tensor<?x8xbf16>, tensor<1x8xbf16>, tensor<i32>) -> tensor<?x8xi32>
  return
}

// CHECK-LABEL: @per_group(
// CHECK-NEXT: rowq.quantize <i4> %arg0, %arg1 block [1, 4] range [-7, 7] :
func.func @per_group(%x: tensor<?x8xf32>, %s: tensor<?x2xf16>) {
  %0 = rowq.quantize <i4> %x, %s block [1, 4] range [-7, 7]
      : (tensor<?x8xf32>, tensor<?x2xf16>) -> tensor<?x8xi8>
  return
}

// CHECK-LABEL: @size_from_scale(
// CHECK-NEXT: rowq.quantize <u2> %arg0, %arg1 block [2, 4] :
func.func @size_from_scale(%x: tensor<?x?xf32>, %s: tensor<3x2xf32>) {
  %0 = rowq.quantize <u2> %x, %s block [2, 4] : (tensor<?x?xf32>, tensor<3x2xf32>) -> tensor<6x8xi8>
  return
}

// CHECK-LABEL: @default_formula(
// CHECK-NEXT: rowq.quantize <e5m2> %arg0, %arg1 :
func.func @default_formula(%x: tensor<0xf32>, %s: tensor<f32>) {
  %0 = rowq.quantize <e5m2> %x, %s formula <reciprocal>
      : (tensor<0xf32>, tensor<f32>) -> tensor<0xf8E5M2>
  return
}

// CHECK-LABEL: @highest_rank(
// CHECK-NEXT: rowq.quantize <e4m3> %arg0, %arg1 :
func.func @highest_rank(%x: tensor<1x2x3x4x5x6x7x?xf32>, %s: tensor<f32>) {
  %0 = rowq.quantize <e4m3> %x, %s
      : (tensor<1x2x3x4x5x6x7x?xf32>, tensor<f32>) -> tensor<1x2x3x4x5x6x7x?xf8E4M3FN>
  return
}

// CHECK-LABEL: @dequantize(
// CHECK-NEXT: rowq.dequantize <u32> %arg0, %arg1, %arg2 :
func.func @dequantize(%c: tensor<?xi32>, %s: tensor<f32>, %z: tensor<i64>) {
  %0 = rowq.dequantize <u32> %c, %s, %z : (tensor<?xi32>, tensor<f32>, tensor<i64>) -> tensor<?xf32>
  return
}

// CHECK-LABEL: @float_zero_point(
// CHECK-NEXT: rowq.dequantize <e4m3> %arg0, %arg1, %arg2 block [1, 4] :
func.func @float_zero_point(%c: tensor<?x8xf8E4M3FN>, %s: tensor<?x2xbf16>, %z: tensor<?x2xf16>) {
  %0 = rowq.dequantize <e4m3> %c, %s, %z block [1, 4]
      : (tensor<?x8xf8E4M3FN>, tensor<?x2xbf16>, tensor<?x2xf16>) -> tensor<?x8xbf16>
  return
}

// CHECK-LABEL: @whole_tensor_block(
// CHECK-NEXT: rowq.dequantize <i2> %arg0, %arg1 block [?, ?] :
func.func @whole_tensor_block(%c: tensor<?x?xi8>, %s: tensor<1x1xf32>) {
  %0 = rowq.dequantize <i2> %c, %s block [?, ?]
      : (tensor<?x?xi8>, tensor<1x1xf32>) -> tensor<?x?xf16>
  return
}

// CHECK-LABEL: @choose_per_tensor(
// CHECK-NEXT: rowq.choose_qparams <u8> <min_anchored> %arg0 :
func.func @choose_per_tensor(%x: tensor<?x8xf32>) {
  %0:2 = rowq.choose_qparams <u8> <min_anchored> %x
      : (tensor<?x8xf32>) -> (tensor<f32>, tensor<i32>)
  return
}

// CHECK-LABEL: @choose_per_group(
// CHECK-NEXT: rowq.choose_qparams <i4> <symmetric> %arg0 block [1, 4] range [-7, 7] eps
// CHECK-SAME: 2.500000e-01 :
func.func @choose_per_group(%x: tensor<?x8xf16>) {
  %0:2 = rowq.choose_qparams <i4> <symmetric> %x block [1, 4] range [-7, 7] eps 2.500000e-01
      : (tensor<?x8xf16>) -> (tensor<?x2xf32>, tensor<?x2xi32>)
  return
}

// CHECK-LABEL: @choose_fp8(
// CHECK-NEXT: rowq.choose_qparams <e4m3> <absmax> %arg0 block [?, 1] :
func.func @choose_fp8(%x: tensor<?x8xf32>) {
  %0:2 = rowq.choose_qparams <e4m3> <absmax> %x block [?, 1]
      : (tensor<?x8xf32>) -> (tensor<1x8xf32>, tensor<1x8xi32>)
  return
}

// CHECK-LABEL: @dynamic_per_token(
// CHECK-NEXT: rowq.dynamic_quantize <i8> <asymmetric> %arg0 block [1, 1, ?] :
func.func @dynamic_per_token(%x: tensor<2x?x?xf32>) {
  %0:3 = rowq.dynamic_quantize <i8> <asymmetric> %x block [1, 1, ?]
      : (tensor<2x?x?xf32>) -> (tensor<2x?x?xi8>, tensor<2x?x1xf32>, tensor<2x?x1xi32>)
  return
}

// CHECK-LABEL: @dynamic_per_group(
// CHECK-NEXT: rowq.dynamic_quantize <u4> <symmetric> %arg0 block [1, 4] range [1, 15] eps
// CHECK-SAME: 5.000000e-01 formula <divide> :
func.func @dynamic_per_group(%x: tensor<?x8xf32>) {
  %0:3 = rowq.dynamic_quantize <u4> <symmetric> %x block [1, 4] range [1, 15] eps 5.000000e-01
      formula <divide>
      : (tensor<?x8xf32>) -> (tensor<?x8xi8>, tensor<?x2xf32>, tensor<?x2xi32>)
  return
}
