// RUN: rowq-opt %s --rowq-fuse | FileCheck %s
// RUN: rowq-opt %s --rowq-fuse=remarks --verify-diagnostics -o /dev/null

// CHECK-LABEL: @unpack_dequantize(
// CHECK-NEXT: rowq.dequantize_rowwise <int4, columns = 8> %arg0 :
// CHECK-NEXT: return
func.func @unpack_dequantize(%rows: tensor<?x8xi8>) -> tensor<?x8xf32> {
  %c, %s, %b = rowq.unpack_rows <int4, columns = 8> %rows
      : (tensor<?x8xi8>) -> (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>)
  %t = rowq.dequantize_rowwise <int4, columns = 8> %c, %s, %b
      : (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @unpack_dequantize_other_code(
// CHECK-NEXT: rowq.unpack_rows
func.func @unpack_dequantize_other_code(%rows: tensor<?x8xi8>) -> tensor<?x8xf32> {
  %c, %s, %b = rowq.unpack_rows <int4, columns = 8> %rows
      : (tensor<?x8xi8>) -> (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>)
  %t = rowq.dequantize_rowwise <int2, columns = 8> %c, %s, %b
      : (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @unpack_pack(
// CHECK-NEXT: rowq.repack_rows <int4, columns = 8> %arg0 to <tbe_int4, columns = 8> :
// CHECK-NEXT: return
func.func @unpack_pack(%rows: tensor<?x8xi8>) -> tensor<?x8xi8> {
  %c, %s, %b = rowq.unpack_rows <int4, columns = 8> %rows
      : (tensor<?x8xi8>) -> (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>)
  %r = rowq.pack_rows <tbe_int4, columns = 8> %c, %s, %b
      : (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @unpack_pack_swapped_params(
// CHECK-NEXT: rowq.unpack_rows
// CHECK-NEXT: rowq.pack_rows
func.func @unpack_pack_swapped_params(%rows: tensor<?x8xi8>) -> tensor<?x8xi8> {
  %c, %s, %b = rowq.unpack_rows <int4, columns = 8> %rows
      : (tensor<?x8xi8>) -> (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>)
  %r = rowq.pack_rows <tbe_int4, columns = 8> %c, %b, %s
      : (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @quantize_pack(
// CHECK-NEXT: rowq.quantize_rowwise <tbe_int4, columns = 8> %arg0 valid_rows(%arg1) check :
// CHECK-NEXT: return
func.func @quantize_pack(%x: tensor<?x8xf32>, %n: tensor<i32>) -> tensor<?x8xi8> {
  %c, %s, %b = rowq.quantize_rowwise <int4, columns = 8> %x valid_rows(%n) check
      : (tensor<?x8xf32>, tensor<i32>) -> (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>)
  %r = rowq.pack_rows <tbe_int4, columns = 8> %c, %s, %b
      : (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @quantize_pack_narrower(
// CHECK-NEXT: rowq.quantize_rowwise <int4
// CHECK-NEXT: rowq.pack_rows <int2
func.func @quantize_pack_narrower(%x: tensor<?x8xf32>, %n: tensor<i32>) -> tensor<?x6xi8> {
  %c, %s, %b = rowq.quantize_rowwise <int4, columns = 8> %x valid_rows(%n) check
      : (tensor<?x8xf32>, tensor<i32>) -> (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>)
  %r = rowq.pack_rows <int2, columns = 8> %c, %s, %b
      : (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x6xi8>
  return %r : tensor<?x6xi8>
}

// CHECK-LABEL: @quantize_pack_scale_needed(
// CHECK-NEXT: rowq.quantize_rowwise <int4
// CHECK-NEXT: rowq.pack_rows
func.func @quantize_pack_scale_needed(
    %x: tensor<?x8xf32>, %n: tensor<i32>) -> (tensor<?x8xi8>, tensor<?xf16>) {
  %c, %s, %b = rowq.quantize_rowwise <int4, columns = 8> %x valid_rows(%n) check
      : (tensor<?x8xf32>, tensor<i32>) -> (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>)
  %r = rowq.pack_rows <tbe_int4, columns = 8> %c, %s, %b
      : (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x8xi8>
  return %r, %s : tensor<?x8xi8>, tensor<?xf16>
}

// CHECK-LABEL: @per_token(
// CHECK-NEXT: %[[C:.*]], %[[S:.*]], %[[Z:.*]] = rowq.dynamic_quantize <i8> <asymmetric> %arg0 block [1, ?]
// CHECK-SAME: range [-127, 127] eps 5.000000e-01 formula <zero_point_first> :
// CHECK-NEXT: return %[[C]], %[[S]], %[[Z]]
func.func @per_token(%x: tensor<?x8xf32>) -> (tensor<?x8xi8>, tensor<?x1xf32>, tensor<?x1xi32>) {
  %s, %z = rowq.choose_qparams <i8> <asymmetric> %x block [1, ?] range [-127, 127] eps 0.5
      : (tensor<?x8xf32>) -> (tensor<?x1xf32>, tensor<?x1xi32>)
  // expected-remark @below {{fused into rowq.dynamic_quantize}}
  %r = rowq.quantize <i8> %x, %s, %z block [1, ?] range [-127, 127] formula <zero_point_first>
      : (tensor<?x8xf32>, tensor<?x1xf32>, tensor<?x1xi32>) -> tensor<?x8xi8>
  return %r, %s, %z : tensor<?x8xi8>, tensor<?x1xf32>, tensor<?x1xi32>
}

// CHECK-LABEL: @per_group(
// CHECK-NEXT: rowq.dynamic_quantize {{.*}} block [1, 4] :
// CHECK-NEXT: return
func.func @per_group(%x: tensor<?x8xf32>) -> tensor<?x8xi8> {
  %s, %z = rowq.choose_qparams <i8> <asymmetric> %x block [1, 4]
      : (tensor<?x8xf32>) -> (tensor<?x2xf32>, tensor<?x2xi32>)
  // expected-remark @below {{fused into rowq.dynamic_quantize}}
  %r = rowq.quantize <i8> %x, %s, %z block [1, 4]
      : (tensor<?x8xf32>, tensor<?x2xf32>, tensor<?x2xi32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @fp8(
// CHECK-NEXT: rowq.dynamic_quantize <e4m3> <absmax>
// CHECK-NEXT: return
func.func @fp8(%x: tensor<?x8xf32>) -> tensor<?x8xf8E4M3FN> {
  %s, %z = rowq.choose_qparams <e4m3> <absmax> %x block [1, ?]
      : (tensor<?x8xf32>) -> (tensor<?x1xf32>, tensor<?x1xi32>)
  // expected-remark @below {{fused into rowq.dynamic_quantize}}
  %r = rowq.quantize <e4m3> %x, %s block [1, ?]
      : (tensor<?x8xf32>, tensor<?x1xf32>) -> tensor<?x8xf8E4M3FN>
  return %r : tensor<?x8xf8E4M3FN>
}

// CHECK-LABEL: @symmetric_without_zero_point(
// CHECK-NEXT: rowq.dynamic_quantize
// CHECK-NEXT: return
func.func @symmetric_without_zero_point(%x: tensor<?x8xf32>) -> tensor<?x8xi8> {
  %s, %z = rowq.choose_qparams <i8> <symmetric> %x block [1, ?]
      : (tensor<?x8xf32>) -> (tensor<?x1xf32>, tensor<?x1xi32>)
  // expected-remark @below {{fused into rowq.dynamic_quantize}}
  %r = rowq.quantize <i8> %x, %s block [1, ?]
      : (tensor<?x8xf32>, tensor<?x1xf32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @dropped_zero_point(
// CHECK-NEXT: rowq.choose_qparams
// CHECK-NEXT: rowq.quantize <
func.func @dropped_zero_point(%x: tensor<?x8xf32>) -> tensor<?x8xi8> {
  %s, %z = rowq.choose_qparams <u8> <symmetric> %x block [1, ?]
      : (tensor<?x8xf32>) -> (tensor<?x1xf32>, tensor<?x1xi32>)
  // expected-remark @below {{parameters not fused: the zero point is not the chosen one}}
  %r = rowq.quantize <u8> %x, %s block [1, ?]
      : (tensor<?x8xf32>, tensor<?x1xf32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @other_zero_point(
// CHECK-NEXT: rowq.choose_qparams
// CHECK-NEXT: rowq.quantize <
func.func @other_zero_point(%x: tensor<?x8xf32>, %other: tensor<?x1xi32>) -> tensor<?x8xi8> {
  %s, %z = rowq.choose_qparams <i8> <asymmetric> %x block [1, ?]
      : (tensor<?x8xf32>) -> (tensor<?x1xf32>, tensor<?x1xi32>)
  // expected-remark @below {{parameters not fused: the zero point is not the chosen one}}
  %r = rowq.quantize <i8> %x, %s, %other block [1, ?]
      : (tensor<?x8xf32>, tensor<?x1xf32>, tensor<?x1xi32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @other_input(
// CHECK-NEXT: rowq.choose_qparams
// CHECK-NEXT: rowq.quantize <
func.func @other_input(%x: tensor<?x8xf32>, %y: tensor<?x8xf32>) -> tensor<?x8xi8> {
  %s, %z = rowq.choose_qparams <i8> <asymmetric> %x block [1, ?]
      : (tensor<?x8xf32>) -> (tensor<?x1xf32>, tensor<?x1xi32>)
  // expected-remark @below {{parameters not fused: the scale is not chosen from the input}}
  %r = rowq.quantize <i8> %y, %s, %z block [1, ?]
      : (tensor<?x8xf32>, tensor<?x1xf32>, tensor<?x1xi32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @other_code(
// CHECK-NEXT: rowq.choose_qparams
// CHECK-NEXT: rowq.quantize <
func.func @other_code(%x: tensor<?x8xf32>) -> tensor<?x8xi8> {
  %s, %z = rowq.choose_qparams <i8> <asymmetric> %x block [1, ?]
      : (tensor<?x8xf32>) -> (tensor<?x1xf32>, tensor<?x1xi32>)
  // expected-remark @below {{parameters not fused: the parameters are chosen for another code type, range or block}}
  %r = rowq.quantize <u8> %x, %s, %z block [1, ?]
      : (tensor<?x8xf32>, tensor<?x1xf32>, tensor<?x1xi32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @other_range(
// CHECK-NEXT: rowq.choose_qparams
// CHECK-NEXT: rowq.quantize <
func.func @other_range(%x: tensor<?x8xf32>) -> tensor<?x8xi8> {
  %s, %z = rowq.choose_qparams <i8> <asymmetric> %x block [1, ?]
      : (tensor<?x8xf32>) -> (tensor<?x1xf32>, tensor<?x1xi32>)
  // expected-remark @below {{parameters not fused: the parameters are chosen for another code type, range or block}}
  %r = rowq.quantize <i8> %x, %s, %z block [1, ?] range [-127, 127]
      : (tensor<?x8xf32>, tensor<?x1xf32>, tensor<?x1xi32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @per_channel(
// CHECK-NEXT: rowq.choose_qparams
// CHECK-NEXT: rowq.quantize <
func.func @per_channel(%x: tensor<?x8xf32>) -> tensor<?x8xi8> {
  %s, %z = rowq.choose_qparams <i8> <asymmetric> %x block [?, 1]
      : (tensor<?x8xf32>) -> (tensor<1x8xf32>, tensor<1x8xi32>)
  // expected-remark @below {{parameters not fused: a block is strided or is the whole tensor}}
  %r = rowq.quantize <i8> %x, %s, %z block [?, 1]
      : (tensor<?x8xf32>, tensor<1x8xf32>, tensor<1x8xi32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @per_tensor(
// CHECK-NEXT: rowq.choose_qparams
// CHECK-NEXT: rowq.quantize <
func.func @per_tensor(%x: tensor<?x8xf32>) -> tensor<?x8xi8> {
  %s, %z = rowq.choose_qparams <i8> <asymmetric> %x
      : (tensor<?x8xf32>) -> (tensor<f32>, tensor<i32>)
  // expected-remark @below {{parameters not fused: a block is strided or is the whole tensor}}
  %r = rowq.quantize <i8> %x, %s, %z
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @one_block(
// CHECK-NEXT: rowq.choose_qparams
// CHECK-NEXT: rowq.quantize <
func.func @one_block(%x: tensor<?x8xf32>) -> tensor<?x8xi8> {
  %s, %z = rowq.choose_qparams <i8> <asymmetric> %x block [?, ?]
      : (tensor<?x8xf32>) -> (tensor<1x1xf32>, tensor<1x1xi32>)
  // expected-remark @below {{parameters not fused: a block is strided or is the whole tensor}}
  %r = rowq.quantize <i8> %x, %s, %z block [?, ?]
      : (tensor<?x8xf32>, tensor<1x1xf32>, tensor<1x1xi32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @round_trip_keeps_rounding(
// CHECK-NEXT: rowq.quantize
// CHECK-NEXT: rowq.dequantize
func.func @round_trip_keeps_rounding(%x: tensor<?x8xf32>, %s: tensor<f32>) -> tensor<?x8xf32> {
  %c = rowq.quantize <i8> %x, %s : (tensor<?x8xf32>, tensor<f32>) -> tensor<?x8xi8>
  %t = rowq.dequantize <i8> %c, %s : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf32>
  return %t : tensor<?x8xf32>
}

// CHECK-LABEL: @parameters_chosen_outside_a_region(
// CHECK-NEXT: rowq.choose_qparams
// CHECK: rowq.quantize <
func.func @parameters_chosen_outside_a_region(%x: tensor<?x8xf32>) -> tensor<?x8xi8> {
  %s, %z = rowq.choose_qparams <i8> <asymmetric> %x block [1, ?]
      : (tensor<?x8xf32>) -> (tensor<?x1xf32>, tensor<?x1xi32>)
  %y = scf.execute_region -> tensor<?x8xi8> {
    // expected-remark @below {{parameters not fused: the ops are in different blocks}}
    %r = rowq.quantize <i8> %x, %s, %z block [1, ?]
        : (tensor<?x8xf32>, tensor<?x1xf32>, tensor<?x1xi32>) -> tensor<?x8xi8>
    scf.yield %r : tensor<?x8xi8>
  }
  return %y : tensor<?x8xi8>
}
