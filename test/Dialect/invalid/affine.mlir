// RUN: rowq-opt %s --split-input-file --verify-diagnostics

func.func @float_code(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{expected an integer, fp8 or fp4 code type, found f16}}
  %0 = rowq.quantize <f16> %x, %s : (tensor<4xf32>, tensor<f32>) -> tensor<4xi16>
  return
}

// -----

func.func @result_elements(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{expected a result with 'i8' elements, found 'tensor<4xi16>'}}
  %0 = rowq.quantize <i4> %x, %s : (tensor<4xf32>, tensor<f32>) -> tensor<4xi16>
  return
}

// -----

func.func @f64_input(%x: tensor<4xf64>, %s: tensor<f32>) {
  // expected-error @below {{operand #0 must be ranked tensor of 32-bit float or 16-bit float or bfloat16}}
  %0 = rowq.quantize <i8> %x, %s : (tensor<4xf64>, tensor<f32>) -> tensor<4xi8>
  return
}

// -----

func.func @fp8_zero_point(%x: tensor<4xf32>, %s: tensor<f32>, %z: tensor<i32>) {
  // expected-error @below {{expected no zero point with e4m3 codes}}
  %0 = rowq.quantize <e4m3> %x, %s, %z
      : (tensor<4xf32>, tensor<f32>, tensor<i32>) -> tensor<4xf8E4M3FN>
  return
}

// -----

func.func @fp8_range(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{expected no range with e5m2 codes}}
  %0 = rowq.quantize <e5m2> %x, %s range [-1, 1] : (tensor<4xf32>, tensor<f32>) -> tensor<4xf8E5M2>
  return
}

// -----

func.func @range_too_wide(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{expected a range [min, max] within [0, 15], found [0, 16]}}
  %0 = rowq.quantize <u4> %x, %s range [0, 16] : (tensor<4xf32>, tensor<f32>) -> tensor<4xi8>
  return
}

// -----

func.func @range_reversed(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{within [-128, 127], found [1, -1]}}
  %0 = rowq.quantize <i8> %x, %s range [1, -1] : (tensor<4xf32>, tensor<f32>) -> tensor<4xi8>
  return
}

// -----

func.func @range_empty(%x: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @below {{within [-128, 127], found []}}
  %0 = rowq.quantize <i8> %x, %s range [] : (tensor<4xf32>, tensor<f32>) -> tensor<4xi8>
  return
}

// -----

func.func @no_block(%x: tensor<4xf32>, %s: tensor<4xf32>) {
  // expected-error @below {{expected a 'block' or a scale of rank 0, found 'tensor<4xf32>'}}
  %0 = rowq.quantize <i8> %x, %s : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi8>
  return
}

// -----

func.func @block_rank(%x: tensor<4x8xf32>, %s: tensor<4x1xf32>) {
  // expected-error @below {{expected 2 block sizes, one per dimension, found 1}}
  %0 = rowq.quantize <i8> %x, %s block [1] : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xi8>
  return
}

// -----

func.func @block_of_zero(%x: tensor<4xf32>, %s: tensor<4xf32>) {
  // expected-error @below {{expected a positive block size or '?', found 0}}
  %0 = rowq.quantize <i8> %x, %s block [0] : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi8>
  return
}

// -----

func.func @block_too_large(%x: tensor<?xf32>, %s: tensor<?xf32>) {
  // expected-error @below {{expected block sizes from 1 to 2147483647 or '?', found 2147483648}}
  %0 = rowq.quantize <i8> %x, %s block [2147483648] : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xi8>
  return
}

// -----

func.func @scale_rank(%x: tensor<4x8xf32>, %s: tensor<4xf32>) {
  // expected-error @below {{expected a scale of rank 2, found 'tensor<4xf32>'}}
  %0 = rowq.quantize <i8> %x, %s block [1, ?] : (tensor<4x8xf32>, tensor<4xf32>) -> tensor<4x8xi8>
  return
}

// -----

func.func @scale_under_whole_block(%x: tensor<4x8xf32>, %s: tensor<4x?xf32>) {
  // expected-error @below {{expected a scale of size 1 in dimension 1, whose block is '?', found 'tensor<4x?xf32>'}}
  %0 = rowq.quantize <i8> %x, %s block [1, ?] : (tensor<4x8xf32>, tensor<4x?xf32>) -> tensor<4x8xi8>
  return
}

// -----

func.func @zero_point_rank(%x: tensor<4x8xf32>, %s: tensor<4x1xf32>, %z: tensor<4xi32>) {
  // expected-error @below {{expected a zero point of rank 0 or of the scale's shape, found 'tensor<4xi32>'}}
  %0 = rowq.quantize <i8> %x, %s, %z block [1, ?]
      : (tensor<4x8xf32>, tensor<4x1xf32>, tensor<4xi32>) -> tensor<4x8xi8>
  return
}

// -----

func.func @input_elements(%c: tensor<4xf8E5M2>, %s: tensor<f32>) {
  // expected-error @below {{expected an input with 'f8E4M3FN' elements, found 'tensor<4xf8E5M2>'}}
  %0 = rowq.dequantize <e4m3> %c, %s : (tensor<4xf8E5M2>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @dequantize_block_rank(%c: tensor<4xi8>, %s: tensor<4xf32>) {
  // expected-error @below {{expected 1 block sizes, one per dimension, found 2}}
  %0 = rowq.dequantize <i8> %c, %s block [1, 1] : (tensor<4xi8>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @choose_wide_codes(%x: tensor<4xf32>) {
  // expected-error @below {{expected codes of at most 16 bits, found i32}}
  %0:2 = rowq.choose_qparams <i32> <symmetric> %x : (tensor<4xf32>) -> (tensor<f32>, tensor<i32>)
  return
}

// -----

func.func @choose_float_code(%x: tensor<4xf32>) {
  // expected-error @below {{expected an integer, fp8 or fp4 code type, found bf16}}
  %0:2 = rowq.choose_qparams <bf16> <symmetric> %x : (tensor<4xf32>) -> (tensor<f32>, tensor<i32>)
  return
}

// -----

func.func @choose_asymmetric_fp8(%x: tensor<4xf32>) {
  // expected-error @below {{expected the symmetric or absmax scheme with fp8 codes, found asymmetric}}
  %0:2 = rowq.choose_qparams <e4m3> <asymmetric> %x : (tensor<4xf32>) -> (tensor<f32>, tensor<i32>)
  return
}

// -----

func.func @choose_range_without_zero(%x: tensor<4xf32>) {
  // expected-error @below {{expected a range with min <= 0 < max, found [1, 9]}}
  %0:2 = rowq.choose_qparams <i8> <absmax> %x range [1, 9]
      : (tensor<4xf32>) -> (tensor<f32>, tensor<i32>)
  return
}

// -----

func.func @choose_zero_eps(%x: tensor<4xf32>) {
  // expected-error @below {{expected a positive, finite 'eps', found 0.000000e+00}}
  %0:2 = rowq.choose_qparams <i8> <absmax> %x eps 0.0
      : (tensor<4xf32>) -> (tensor<f32>, tensor<i32>)
  return
}

// -----

func.func @choose_negative_eps(%x: tensor<4xf32>) {
  // expected-error @below {{expected a positive, finite 'eps', found -1.000000e+00}}
  %0:2 = rowq.choose_qparams <i8> <absmax> %x eps -1.0
      : (tensor<4xf32>) -> (tensor<f32>, tensor<i32>)
  return
}

// -----

func.func @choose_nan_eps(%x: tensor<4xf32>) {
  // expected-error @below {{expected a positive, finite 'eps', found 0x7FC00000}}
  %0:2 = rowq.choose_qparams <i8> <absmax> %x eps 0x7FC00000
      : (tensor<4xf32>) -> (tensor<f32>, tensor<i32>)
  return
}

// -----

func.func @dynamic_code_elements(%x: tensor<4xf32>) {
  // expected-error @below {{expected codes with 'i16' elements, found 'tensor<4xi8>'}}
  %0:3 = rowq.dynamic_quantize <i16> <absmax> %x block [?]
      : (tensor<4xf32>) -> (tensor<4xi8>, tensor<1xf32>, tensor<1xi32>)
  return
}

// -----

func.func @dynamic_strided_block(%x: tensor<4x8xf32>) {
  // expected-error @below {{expected each block to be one run of memory, with '?' in dimension 1, found 1}}
  %0:3 = rowq.dynamic_quantize <i8> <absmax> %x block [?, 1]
      : (tensor<4x8xf32>) -> (tensor<4x8xi8>, tensor<1x8xf32>, tensor<1x8xi32>)
  return
}

// -----

func.func @fp4_with_a_zero_point(%x: tensor<4xf32>, %s: tensor<f32>, %z: tensor<i8>) {
  // expected-error @below {{expected no zero point with e2m1 codes}}
  %0 = rowq.quantize <e2m1> %x, %s, %z : (tensor<4xf32>, tensor<f32>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @asymmetric_fp4(%x: tensor<4xf32>) {
  // expected-error @below {{expected the symmetric or absmax scheme with fp4 codes, found asymmetric}}
  %0:2 = rowq.choose_qparams <e2m1> <asymmetric> %x : (tensor<4xf32>) -> (tensor<f32>, tensor<i32>)
  return
}
