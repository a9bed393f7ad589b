// RUN: rowq-opt %s --split-input-file --verify-diagnostics

func.func @quantize_without_params(%x: tensor<?x8xf32>) {
  // expected-error @below {{expected a format with parameters, found #rowq.row_format<et_int4, columns = 8>}}
  %0 = rowq.quantize_rowwise <et_int4, columns = 8> %x : (tensor<?x8xf32>) -> tensor<?x4xi8>
  return
}

// -----

func.func @input_width(%x: tensor<?x9xf32>) {
  // expected-error @below {{expected an input with a last dimension of 8, found 'tensor<?x9xf32>'}}
  %0 = rowq.quantize_rowwise <int8, columns = 8> %x : (tensor<?x9xf32>) -> tensor<?x16xi8>
  return
}

// -----

func.func @dynamic_width(%x: tensor<?x?xf32>) {
  // expected-error @below {{expected an input with a last dimension of 8, found 'tensor<?x?xf32>'}}
  %0 = rowq.quantize_rowwise <int8, columns = 8> %x : (tensor<?x?xf32>) -> tensor<?x16xi8>
  return
}

// -----

func.func @scalar_input(%x: tensor<f32>) {
  // expected-error @below {{expected an input with a last dimension of 1, found 'tensor<f32>'}}
  %0 = rowq.quantize_rowwise <int8, columns = 1> %x : (tensor<f32>) -> tensor<9xi8>
  return
}

// -----

func.func @packed_width(%x: tensor<?x7xf32>) {
  // expected-error @below {{expected packed rows with a last dimension of 8, found 'tensor<?x7xi8>'}}
  %0 = rowq.quantize_rowwise <int4, columns = 7> %x : (tensor<?x7xf32>) -> tensor<?x7xi8>
  return
}

// -----

func.func @packed_elements(%x: tensor<?x8xf32>) {
  // expected-error @below {{expected packed rows with 'i8' elements, found 'tensor<?x12xf8E4M3FN>'}}
  %0 = rowq.quantize_rowwise <fp8, columns = 8> %x : (tensor<?x8xf32>) -> tensor<?x12xf8E4M3FN>
  return
}

// -----

func.func @missing_bias(%x: tensor<?x8xf32>) {
  // expected-error @below {{expected 2 row parameters for #rowq.row_format<int8, columns = 8>, found 1}}
  %0:2 = rowq.quantize_rowwise <int8, columns = 8> %x
      : (tensor<?x8xf32>) -> (tensor<?x8xi8>, tensor<?xf32>)
  return
}

// -----

func.func @integer_scale_ub(%x: tensor<?x8xf32>, %ub: tensor<f32>) {
  // expected-error @below {{expected an fp8 format with 'scale_ub', found #rowq.row_format<int8, columns = 8>}}
  %0 = rowq.quantize_rowwise <int8, columns = 8> %x scale_ub(%ub)
      : (tensor<?x8xf32>, tensor<f32>) -> tensor<?x16xi8>
  return
}

// -----

func.func @valid_rows_of_one_row(%x: tensor<8xf32>, %n: tensor<i32>) {
  // expected-error @below {{expected an input of at least rank 2 with 'valid_rows', found 'tensor<8xf32>'}}
  %0 = rowq.quantize_rowwise <fp8, columns = 8> %x valid_rows(%n)
      : (tensor<8xf32>, tensor<i32>) -> tensor<12xi8>
  return
}

// -----

func.func @valid_rows_rank(%x: tensor<4x8xf32>, %n: tensor<4xi32>) {
  // expected-error @below {{expected 'valid_rows' of rank 0, found 'tensor<4xi32>'}}
  %0 = rowq.quantize_rowwise <fp8, columns = 8> %x valid_rows(%n)
      : (tensor<4x8xf32>, tensor<4xi32>) -> tensor<4x12xi8>
  return
}

// -----

func.func @valid_rows_size(%x: tensor<2x4x8xf32>, %n: tensor<3xi32>) {
  // expected-error @below {{expected dimension 0 of operand #1 to be dimension 0 of operand #0 (2), found 3}}
  %0 = rowq.quantize_rowwise <fp8, columns = 8> %x valid_rows(%n)
      : (tensor<2x4x8xf32>, tensor<3xi32>) -> tensor<2x4x12xi8>
  return
}

// -----

func.func @dequantize_without_params(%rows: tensor<?x16xi8>) {
  // expected-error @below {{expected a format with parameters, found #rowq.row_format<float16, columns = 8>}}
  %0 = rowq.dequantize_rowwise <float16, columns = 8> %rows : (tensor<?x16xi8>) -> tensor<?x8xf32>
  return
}

// -----

func.func @scale_elements(%c: tensor<?x8xi8>, %s: tensor<?xf32>, %b: tensor<?xf16>) {
  // expected-error @below {{expected a scale with 'f16' elements, found 'tensor<?xf32>'}}
  %0 = rowq.dequantize_rowwise <int4, columns = 8> %c, %s, %b
      : (tensor<?x8xi8>, tensor<?xf32>, tensor<?xf16>) -> tensor<?x8xf32>
  return
}

// -----

func.func @bias_rank(%c: tensor<?x8xi8>, %s: tensor<?xf16>, %b: tensor<?x1xf16>) {
  // expected-error @below {{expected a bias of rank 1, found 'tensor<?x1xf16>'}}
  %0 = rowq.dequantize_rowwise <int4, columns = 8> %c, %s, %b
      : (tensor<?x8xi8>, tensor<?xf16>, tensor<?x1xf16>) -> tensor<?x8xf32>
  return
}

// -----

func.func @scale_and_bias_disagree(%c: tensor<?x8xi8>, %s: tensor<3xf16>, %b: tensor<4xf16>) {
  // expected-error @below {{expected dimension 0 of operand #2 to be dimension 0 of operand #0 (3), found 4}}
  %0 = rowq.dequantize_rowwise <int4, columns = 8> %c, %s, %b
      : (tensor<?x8xi8>, tensor<3xf16>, tensor<4xf16>) -> tensor<3x8xf32>
  return
}

// -----

func.func @result_width(%rows: tensor<?x8xi8>) {
  // expected-error @below {{expected result #0 to be 'tensor<?x8xf32>', found 'tensor<?x16xf32>'}}
  %0 = rowq.dequantize_rowwise <int4, columns = 8> %rows : (tensor<?x8xi8>) -> tensor<?x16xf32>
  return
}

// -----

func.func @pack_code_elements(%c: tensor<?x8xi8>, %s: tensor<?xf32>) {
  // expected-error @below {{expected codes with 'f8E4M3FN' elements, found 'tensor<?x8xi8>'}}
  %0 = rowq.pack_rows <fp8, columns = 8> %c, %s : (tensor<?x8xi8>, tensor<?xf32>) -> tensor<?x12xi8>
  return
}

// -----

func.func @pack_code_width(%c: tensor<?x2xi8>) {
  // expected-error @below {{expected codes with a last dimension of 8, found 'tensor<?x2xi8>'}}
  %0 = rowq.pack_rows <et_int2, columns = 8> %c : (tensor<?x2xi8>) -> tensor<?x2xi8>
  return
}

// -----

func.func @pack_extra_param(%c: tensor<?x8xi8>, %s: tensor<?xf16>) {
  // expected-error @below {{expected 0 row parameters for #rowq.row_format<et_int2, columns = 8>, found 1}}
  %0 = rowq.pack_rows <et_int2, columns = 8> %c, %s
      : (tensor<?x8xi8>, tensor<?xf16>) -> tensor<?x2xi8>
  return
}

// -----

func.func @pack_without_padding(%c: tensor<?x8xi8>, %s: tensor<?xf16>, %b: tensor<?xf16>) {
  // expected-error @below {{expected result #0 to be 'tensor<?x16xi8>', found 'tensor<?x12xi8>'}}
  %0 = rowq.pack_rows <tbe_int8, columns = 8, align = 16> %c, %s, %b
      : (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x12xi8>
  return
}

// -----

func.func @unpack_width(%rows: tensor<?x12xi8>) {
  // expected-error @below {{expected packed rows with a last dimension of 16, found 'tensor<?x12xi8>'}}
  %0:3 = rowq.unpack_rows <int8, columns = 8> %rows
      : (tensor<?x12xi8>) -> (tensor<?x8xi8>, tensor<?xf32>, tensor<?xf32>)
  return
}

// -----

func.func @unpack_without_params(%rows: tensor<?x16xi8>) {
  // expected-error @below {{expected 2 row parameters for #rowq.row_format<int8, columns = 8>, found 0}}
  %0 = rowq.unpack_rows <int8, columns = 8> %rows : (tensor<?x16xi8>) -> tensor<?x8xi8>
  return
}

// -----

func.func @repack_code(%rows: tensor<?x16xi8>) {
  // expected-error @below {{same code type, columns and number of parameters, found #rowq.row_format<int8, columns = 8> and #rowq.row_format<int4, columns = 8>}}
  %0 = rowq.repack_rows <int8, columns = 8> %rows to <int4, columns = 8>
      : (tensor<?x16xi8>) -> tensor<?x8xi8>
  return
}

// -----

func.func @repack_columns(%rows: tensor<?x8xi8>) {
  // expected-error @below {{and #rowq.row_format<int4, columns = 7>}}
  %0 = rowq.repack_rows <int4, columns = 8> %rows to <int4, columns = 7>
      : (tensor<?x8xi8>) -> tensor<?x8xi8>
  return
}

// -----

func.func @repack_params(%rows: tensor<?x8xi8>) {
  // expected-error @below {{and #rowq.row_format<code = u4, columns = 8>}}
  %0 = rowq.repack_rows <int4, columns = 8> %rows to <code = u4, columns = 8>
      : (tensor<?x8xi8>) -> tensor<?x4xi8>
  return
}

// -----

func.func @repack_width(%rows: tensor<?x9xi8>) {
  // expected-error @below {{expected packed rows with a last dimension of 8, found 'tensor<?x9xi8>'}}
  %0 = rowq.repack_rows <int4, columns = 8> %rows to <tbe_int4, columns = 8>
      : (tensor<?x9xi8>) -> tensor<?x8xi8>
  return
}
