// RUN: rowq-opt %s --split-input-file --verify-diagnostics

func.func @f(%arg0: tensor<?x256xf32>) {
  // expected-error @below {{expected a format that can be written, found #rowq.row_format<q4_k, columns = 256>, which can only be read}}
  %0 = rowq.quantize_rowwise <q4_k, columns = 256> %arg0
      : (tensor<?x256xf32>) -> tensor<?x144xi8>
  return
}

// -----

func.func @f(%arg0: tensor<?x32xf32>) {
  // expected-error @below {{expected 'check', because #rowq.row_format<mxfp4, columns = 32> cannot hold NaN}}
  %0 = rowq.quantize_rowwise <mxfp4, columns = 32> %arg0
      : (tensor<?x32xf32>) -> tensor<?x17xi8>
  return
}

// -----

func.func @f(%arg0: tensor<?x32xf32>) {
  // expected-error @below {{expected a plain format}}
  %0:2 = rowq.quantize_rowwise <q4_0, columns = 32> %arg0
      : (tensor<?x32xf32>) -> (tensor<?x32xi8>, tensor<?xf16>)
  return
}

// -----

func.func @f(%arg0: tensor<?x32xf32>, %arg1: tensor<f32>) {
  // expected-error @below {{expected an fp8 format with 'scale_ub'}}
  %0 = rowq.quantize_rowwise <q4_0, columns = 32> %arg0 scale_ub(%arg1)
      : (tensor<?x32xf32>, tensor<f32>) -> tensor<?x18xi8>
  return
}

// -----

func.func @f(%arg0: tensor<?x32xf32>, %arg1: tensor<?x2xf32>) {
  // expected-error @below {{expected a format with parameters for the whole row with 'min_max'}}
  %0 = rowq.quantize_rowwise <q4_0, columns = 32> %arg0 min_max(%arg1)
      : (tensor<?x32xf32>, tensor<?x2xf32>) -> tensor<?x18xi8>
  return
}

// -----

func.func @f(%arg0: tensor<?x8xf32>, %arg1: tensor<f32>) {
  // expected-error @below {{expected 'scale_ub' of rank 0 and 'min_max' of a higher rank}}
  %0 = rowq.quantize_rowwise <fp8, columns = 8> %arg0 scale_ub(%arg1) min_max(%arg1)
      : (tensor<?x8xf32>, tensor<f32>, tensor<f32>) -> tensor<?x12xi8>
  return
}

// -----

func.func @f(%arg0: tensor<?x8xf32>, %arg1: tensor<2xf32>) {
  // expected-error @below {{expected 'min_max' of rank 2, found 'tensor<2xf32>'}}
  %0 = rowq.quantize_rowwise <int8, columns = 8> %arg0 min_max(%arg1)
      : (tensor<?x8xf32>, tensor<2xf32>) -> tensor<?x16xi8>
  return
}

// -----

func.func @f(%arg0: tensor<?x8xf32>, %arg1: tensor<?x3xf32>) {
  // expected-error @below {{expected 'min_max' with a last dimension of 2, found 'tensor<?x3xf32>'}}
  %0 = rowq.quantize_rowwise <int8, columns = 8> %arg0 min_max(%arg1)
      : (tensor<?x8xf32>, tensor<?x3xf32>) -> tensor<?x16xi8>
  return
}

// -----

func.func @f(%arg0: tensor<4x8xf32>, %arg1: tensor<5x2xf32>) {
  // expected-error @below {{expected dimension 0 of operand #1 to be dimension 0 of operand #0 (4), found 5}}
  %0 = rowq.quantize_rowwise <int8, columns = 8> %arg0 min_max(%arg1)
      : (tensor<4x8xf32>, tensor<5x2xf32>) -> tensor<4x16xi8>
  return
}

// -----

func.func @f(%arg0: tensor<?x16xi8>) {
  // expected-error @below {{expected packed rows with a last dimension of 18, found 'tensor<?x16xi8>'}}
  %0 = rowq.dequantize_rowwise <q4_0, columns = 32> %arg0
      : (tensor<?x16xi8>) -> tensor<?x32xf32>
  return
}

// -----

func.func @f(%arg0: tensor<?x3xi8>) {
  // expected-error @below {{expected a format with parameters}}
  %0 = rowq.dequantize_rowwise <codes = u3 at 0, columns = 8> %arg0
      : (tensor<?x3xi8>) -> tensor<?x8xf32>
  return
}

// -----

func.func @f(%arg0: tensor<?x20xi8>, %arg1: tensor<?x3xf16>) {
  // expected-error @below {{expected 2 separate tensors for #rowq.row_format<ort_int4, columns = 40, group = 16, scale = f16, zero_point>, found 1}}
  %0 = rowq.dequantize_rowwise <ort_int4, columns = 40, group = 16, scale = f16, zero_point> %arg0, %arg1
      : (tensor<?x20xi8>, tensor<?x3xf16>) -> tensor<?x40xf32>
  return
}

// -----

func.func @f(%arg0: tensor<?x20xi8>, %arg1: tensor<?x3xf32>, %arg2: tensor<?x2xi8>) {
  // expected-error @below {{expected a 'scale' with 'f16' elements, found 'tensor<?x3xf32>'}}
  %0 = rowq.dequantize_rowwise <ort_int4, columns = 40, group = 16, scale = f16, zero_point> %arg0, %arg1, %arg2
      : (tensor<?x20xi8>, tensor<?x3xf32>, tensor<?x2xi8>) -> tensor<?x40xf32>
  return
}

// -----

func.func @f(%arg0: tensor<?x20xi8>, %arg1: tensor<?x3xf16>, %arg2: tensor<?x3xi8>) {
  // expected-error @below {{expected a 'zero_point' with a last dimension of 2, found 'tensor<?x3xi8>'}}
  %0 = rowq.dequantize_rowwise <ort_int4, columns = 40, group = 16, scale = f16, zero_point> %arg0, %arg1, %arg2
      : (tensor<?x20xi8>, tensor<?x3xf16>, tensor<?x3xi8>) -> tensor<?x40xf32>
  return
}

// -----

func.func @f(%arg0: tensor<?x16xi8>, %arg1: tensor<?x2xi8>, %arg2: tensor<1xf32>) {
  // expected-error @below {{expected a 'tensor_scale' of rank 0, found 'tensor<1xf32>'}}
  %0 = rowq.dequantize_rowwise <nvfp4, columns = 32, scale, tensor_scale> %arg0, %arg1, %arg2
      : (tensor<?x16xi8>, tensor<?x2xi8>, tensor<1xf32>) -> tensor<?x32xf32>
  return
}

// -----

func.func @f(%arg0: tensor<32xi8>, %arg1: tensor<1x2xi8>) {
  // expected-error @below {{expected packed rows of rank 2, found 'tensor<32xi8>'}}
  %0 = rowq.dequantize_rowwise <mxfp4, columns = 64, scale> %arg0, %arg1
      : (tensor<32xi8>, tensor<1x2xi8>) -> tensor<64xf32>
  return
}

// -----

func.func @f(%arg0: tensor<4x32xi8>, %arg1: tensor<3x2xi8>) {
  // expected-error @below {{expected dimension 0 of operand #0 to be dimension 0 of operand #1 (3), found 4}}
  %0 = rowq.dequantize_rowwise <mxfp4, columns = 64, scale> %arg0, %arg1
      : (tensor<4x32xi8>, tensor<3x2xi8>) -> tensor<4x64xf32>
  return
}

// -----

func.func @f(%arg0: tensor<?x8xi8>, %arg1: tensor<?x8xf32>) {
  // expected-error @below {{expected a 'scale' of one row, found 'tensor<?x8xf32>'}}
  %0 = rowq.dequantize_rowwise <codes = i8 at 0, scale = f32 per 1 rows ? in scale, columns = 8> %arg0, %arg1
      : (tensor<?x8xi8>, tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @f(%arg0: tensor<?x32xi8>, %arg1: tensor<?xf16>) {
  // expected-error @below {{expected a plain format}}
  %0 = rowq.pack_rows <q4_0, columns = 32> %arg0, %arg1
      : (tensor<?x32xi8>, tensor<?xf16>) -> tensor<?x18xi8>
  return
}

// -----

func.func @f(%arg0: tensor<?x18xi8>) {
  // expected-error @below {{expected a plain format}}
  %0:2 = rowq.unpack_rows <q4_0, columns = 32> %arg0
      : (tensor<?x18xi8>) -> (tensor<?x32xi8>, tensor<?xf16>)
  return
}

// -----

func.func @f(%arg0: tensor<?x18xi8>) {
  // expected-error @below {{expected a plain format}}
  %0 = rowq.repack_rows <q4_0, columns = 32> %arg0 to <q4_0, columns = 32>
      : (tensor<?x18xi8>) -> tensor<?x18xi8>
  return
}

// -----

func.func @f(%arg0: tensor<?x32xi8>, %arg1: tensor<?x2xi8>, %arg2: tensor<?xi32>) {
  // expected-error @below {{expected no block, because}}
  %0 = rowq.scaled_embedding_bag <none> %arg0 format <mxfp4, columns = 64, scale> scale(%arg1) block [1, 32] indices(%arg2)
      : (tensor<?x32xi8>, tensor<?x2xi8>, tensor<?xi32>) -> tensor<?x64xf32>
  return
}

// -----

func.func @f(%arg0: tensor<?x20xi8>, %arg1: tensor<?x3xf16>, %arg2: tensor<?x2xi8>, %arg3: tensor<?xi32>) {
  // expected-error @below {{expected a 'zero_point' operand for}}
  %0 = rowq.scaled_embedding_bag <none> %arg0 format <ort_int4, columns = 40, group = 16, scale = f16, zero_point> scale(%arg1) bias(%arg2) indices(%arg3)
      : (tensor<?x20xi8>, tensor<?x3xf16>, tensor<?x2xi8>, tensor<?xi32>) -> tensor<?x40xf32>
  return
}

// -----

func.func @f(%arg0: tensor<?x32xi8>, %arg1: tensor<?x2xi8>, %arg2: tensor<?xi32>) {
  // expected-error @below {{expected no 'bias' operand for}}
  %0 = rowq.scaled_embedding_bag <none> %arg0 format <mxfp4, columns = 64, scale> bias(%arg1) indices(%arg2)
      : (tensor<?x32xi8>, tensor<?x2xi8>, tensor<?xi32>) -> tensor<?x64xf32>
  return
}

// -----

func.func @f(%arg0: tensor<?x18xi8>, %arg1: tensor<?xf32>, %arg2: tensor<?xi32>) {
  // expected-error @below {{expected 0 separate tensors for #rowq.row_format<q4_0, columns = 32>, found 1}}
  %0 = rowq.scaled_embedding_bag <none> %arg0 format <q4_0, columns = 32> scale(%arg1) indices(%arg2)
      : (tensor<?x18xi8>, tensor<?xf32>, tensor<?xi32>) -> tensor<?x32xf32>
  return
}

// -----

func.func @f(%arg0: tensor<?x8xi8>, %arg1: tensor<f32>, %arg2: tensor<?xi32>) {
  // expected-error @below {{expected one scale, found 2}}
  %0 = rowq.scaled_embedding_bag <none> %arg0 code <i8> scale(%arg1, %arg1) indices(%arg2)
      : (tensor<?x8xi8>, tensor<f32>, tensor<f32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @f(%arg0: tensor<?x8xi8>, %arg1: tensor<i8>, %arg2: tensor<?xi32>) {
  // expected-error @below {{expected a scale of f64, f32, f16 or bf16, found 'tensor<i8>'}}
  %0 = rowq.scaled_embedding_bag <none> %arg0 code <i8> scale(%arg1) indices(%arg2)
      : (tensor<?x8xi8>, tensor<i8>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @f(%arg0: tensor<?x8xi8>, %arg1: tensor<f64>, %arg2: tensor<?xi32>) {
  // expected-error @below {{expected a zero point of integers, f32, f16 or bf16, found 'tensor<f64>'}}
  %0 = rowq.scaled_embedding_bag <none> %arg0 code <i8> scale(%arg1) zero_point(%arg1) indices(%arg2)
      : (tensor<?x8xi8>, tensor<f64>, tensor<f64>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @f(%arg0: tensor<?x8xi8>, %arg1: tensor<?xf64>, %arg2: tensor<?xi32>) {
  // expected-error @below {{expected a bias of f32, f16 or bf16, found 'tensor<?xf64>'}}
  %0 = rowq.scaled_embedding_bag <none> %arg0 code <i8> scale(%arg1) bias(%arg1) indices(%arg2)
      : (tensor<?x8xi8>, tensor<?xf64>, tensor<?xf64>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @f(%arg0: tensor<?x8xi8>, %arg1: tensor<?x?xf32>, %arg2: tensor<?xi32>) {
  // expected-error @below {{expected a scale with a last dimension of 3, found 'tensor<?x?xf32>'}}
  %0 = rowq.scaled_embedding_bag <none> %arg0 code <i8> scale(%arg1) block [1, 3] indices(%arg2)
      : (tensor<?x8xi8>, tensor<?x?xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @f(%arg0: tensor<?x32xi8>, %arg1: tensor<?xi32>) {
  // expected-error @below {{expected 'extents' with separate parameters}}
  %0 = rowq.batched_embedding_bag <sum> tables(%arg0) formats [#rowq.row_format<mxfp4, columns = 64, scale>] features [0] indices(%arg1) offsets(%arg1)
      : (tensor<?x32xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x64xf32>
  return
}

// -----

func.func @f(%arg0: tensor<?xi8>, %arg1: tensor<1x2xi64>, %arg2: tensor<?xi32>) {
  // expected-error @below {{expected extents of the shape 1x3, found 'tensor<1x2xi64>'}}
  %0 = rowq.batched_embedding_bag <sum> tables(%arg0) extents(%arg1) formats [#rowq.row_format<mxfp4, columns = 64, scale>] features [0] indices(%arg2) offsets(%arg2)
      : (tensor<?xi8>, tensor<1x2xi64>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x64xf32>
  return
}
