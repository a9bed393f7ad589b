// RUN: rowq-opt %s --split-input-file --verify-diagnostics

func.func @undescribed_table(%t: tensor<?x8xi8>, %i: tensor<?xi32>) {
  // expected-error @below {{expected one of 'format' and 'code', found neither}}
  %0 = rowq.scaled_embedding_bag <none> %t indices(%i)
      : (tensor<?x8xi8>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @table_described_twice(%t: tensor<?x8xi8>, %i: tensor<?xi32>) {
  // expected-error @below {{expected one of 'format' and 'code', found both}}
  %0 = rowq.scaled_embedding_bag <none> %t format <int4, columns = 8> code <u4> indices(%i)
      : (tensor<?x8xi8>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @packed_rank(%t: tensor<16xi8>, %i: tensor<?xi32>) {
  // expected-error @below {{expected a table of rank 2, found 'tensor<16xi8>'}}
  %0 = rowq.scaled_embedding_bag <none> %t format <int8, columns = 8> indices(%i)
      : (tensor<16xi8>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @packed_width(%t: tensor<?x8xi8>, %i: tensor<?xi32>) {
  // expected-error @below {{expected a table with a last dimension of 16, found 'tensor<?x8xi8>'}}
  %0 = rowq.scaled_embedding_bag <none> %t format <int8, columns = 8> indices(%i)
      : (tensor<?x8xi8>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @code_elements(%t: tensor<?x8xi8>, %i: tensor<?xi32>) {
  // expected-error @below {{expected a table with 'f8E4M3FN' elements, found 'tensor<?x8xi8>'}}
  %0 = rowq.scaled_embedding_bag <none> %t code <e4m3> indices(%i)
      : (tensor<?x8xi8>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @zero_point_without_scale(%t: tensor<?x8xi8>, %z: tensor<i8>, %i: tensor<?xi32>) {
  // expected-error @below {{expected a scale with a zero point, a bias or a block}}
  %0 = rowq.scaled_embedding_bag <none> %t code <i8> zero_point(%z) indices(%i)
      : (tensor<?x8xi8>, tensor<i8>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @second_scale(%t: tensor<?x8xi8>, %s: tensor<f32>, %i: tensor<?xi32>) {
  // expected-error @below {{expected no scale operand, because the rows of #rowq.row_format<int4, columns = 8> hold their own}}
  %0 = rowq.scaled_embedding_bag <none> %t format <int4, columns = 8> scale(%s) indices(%i)
      : (tensor<?x8xi8>, tensor<f32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @scaled_floats(%t: tensor<?x8xf16>, %s: tensor<f32>, %i: tensor<?xi32>) {
  // expected-error @below {{expected an integer, fp8 or fp4 code type, found f16}}
  %0 = rowq.scaled_embedding_bag <none> %t code <f16> scale(%s) indices(%i)
      : (tensor<?x8xf16>, tensor<f32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @zero_point_and_bias(%t: tensor<?x8xi8>, %s: tensor<?xf32>, %z: tensor<i8>,
    %i: tensor<?xi32>) {
  // expected-error @below {{expected no zero point or block with a bias}}
  %0 = rowq.scaled_embedding_bag <none> %t code <u8> scale(%s) zero_point(%z) bias(%s) indices(%i)
      : (tensor<?x8xi8>, tensor<?xf32>, tensor<i8>, tensor<?xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @bias_with_one_scale(%t: tensor<?x8xi8>, %s: tensor<f32>, %b: tensor<?xf32>,
    %i: tensor<?xi32>) {
  // expected-error @below {{expected a scale of rank 1, found 'tensor<f32>'}}
  %0 = rowq.scaled_embedding_bag <none> %t code <u8> scale(%s) bias(%b) indices(%i)
      : (tensor<?x8xi8>, tensor<f32>, tensor<?xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @bias_rank(%t: tensor<?x8xi8>, %s: tensor<?xf32>, %b: tensor<f32>, %i: tensor<?xi32>) {
  // expected-error @below {{expected a bias of rank 1, found 'tensor<f32>'}}
  %0 = rowq.scaled_embedding_bag <none> %t code <u8> scale(%s) bias(%b) indices(%i)
      : (tensor<?x8xi8>, tensor<?xf32>, tensor<f32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @scale_count(%t: tensor<5x8xi8>, %s: tensor<4xf32>, %i: tensor<?xi32>) {
  // expected-error @below {{expected dimension 0 of operand #0 to be dimension 0 of operand #1 (4), found 5}}
  %0 = rowq.scaled_embedding_bag <none> %t code <u8> scale(%s) indices(%i)
      : (tensor<5x8xi8>, tensor<4xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @groups_without_block(%t: tensor<?x8xi8>, %s: tensor<?x2xf32>, %i: tensor<?xi32>) {
  // expected-error @below {{expected a 'block' or a scale of rank 0, found 'tensor<?x2xf32>'}}
  %0 = rowq.scaled_embedding_bag <none> %t code <u8> scale(%s) indices(%i)
      : (tensor<?x8xi8>, tensor<?x2xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @short_group_left_out(%t: tensor<?x4xi8>, %s: tensor<?x2xf32>, %i: tensor<?xi32>) {
  // expected-error @below {{expected a scale with a last dimension of 3, found 'tensor<?x2xf32>'}}
  %0 = rowq.scaled_embedding_bag <none> %t format <et_int4, columns = 8> scale(%s) block [1, 3]
      indices(%i)
      : (tensor<?x4xi8>, tensor<?x2xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @packed_group_count(%t: tensor<?x4xi8>, %s: tensor<?x?xf32>, %i: tensor<?xi32>) {
  // expected-error @below {{expected a scale with a last dimension of 2, found 'tensor<?x?xf32>'}}
  %0 = rowq.scaled_embedding_bag <none> %t format <et_int4, columns = 8> scale(%s) block [1, 4]
      indices(%i)
      : (tensor<?x4xi8>, tensor<?x?xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @lookup(%t: tensor<?x8xi8>, %i: tensor<?xi32>, %w: tensor<?xf32>) {
  // expected-error @below {{expected the sum or mean mode with weights, found none}}
  %0 = rowq.scaled_embedding_bag <none> %t code <i8> indices(%i) weights(%w)
      : (tensor<?x8xi8>, tensor<?xi32>, tensor<?xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @round_to_f32(%t: tensor<?x8xi8>, %i: tensor<?xi32>) {
  // expected-error @below {{'round_table' failed to satisfy constraint}}
  %0 = rowq.scaled_embedding_bag <none> %t code <i8> round_table f32 indices(%i)
      : (tensor<?x8xi8>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @quantize_without_scale(%t: tensor<?x8xi8>, %i: tensor<?xi32>) {
  // expected-error @below {{expected an output scale with 'quantize'}}
  %0 = rowq.scaled_embedding_bag <none> %t code <i8> indices(%i) quantize <i8>
      : (tensor<?x8xi8>, tensor<?xi32>) -> tensor<?x8xi8>
  return
}

// -----

func.func @quantized_elements(%t: tensor<?x8xi8>, %i: tensor<?xi32>, %so: tensor<f32>) {
  // expected-error @below {{expected a result with 'i8' elements, found 'tensor<?x8xf32>'}}
  %0 = rowq.scaled_embedding_bag <none> %t code <i8> indices(%i) quantize <i8> (%so)
      : (tensor<?x8xi8>, tensor<?xi32>, tensor<f32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @output_scale_rank(%t: tensor<?x8xi8>, %i: tensor<?xi32>, %so: tensor<8xf32>) {
  // expected-error @below {{expected an output scale of rank 0, found 'tensor<8xf32>'}}
  %0 = rowq.scaled_embedding_bag <none> %t code <i8> indices(%i) quantize <i8> (%so)
      : (tensor<?x8xi8>, tensor<?xi32>, tensor<8xf32>) -> tensor<?x8xi8>
  return
}

// -----

func.func @output_zero_point_rank(%t: tensor<?x8xi8>, %i: tensor<?xi32>, %so: tensor<f32>,
    %zo: tensor<8xi8>) {
  // expected-error @below {{expected an output zero point of rank 0, found 'tensor<8xi8>'}}
  %0 = rowq.scaled_embedding_bag <none> %t code <i8> indices(%i) quantize <i8> (%so, %zo)
      : (tensor<?x8xi8>, tensor<?xi32>, tensor<f32>, tensor<8xi8>) -> tensor<?x8xi8>
  return
}

// -----

func.func @output_range(%t: tensor<?x8xi8>, %i: tensor<?xi32>, %so: tensor<f32>) {
  // expected-error @below {{expected a range [min, max] within [0, 255], found [-1, 1]}}
  %0 = rowq.scaled_embedding_bag <none> %t code <i8> indices(%i) quantize <u8> (%so) range [-1, 1]
      : (tensor<?x8xi8>, tensor<?xi32>, tensor<f32>) -> tensor<?x8xi8>
  return
}

// -----

func.func @range_without_quantize(%t: tensor<?x8xi8>, %i: tensor<?xi32>) {
  // expected-error @below {{expected 'quantize' with an output scale, zero point, range or formula}}
  %0 = rowq.scaled_embedding_bag <none> %t code <i8> indices(%i) range [0, 1]
      : (tensor<?x8xi8>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @codes_without_quantize(%t: tensor<?x8xi8>, %i: tensor<?xi32>) {
  // expected-error @below {{expected 'quantize' or an f32, f16 or bf16 result, found 'tensor<?x8xi8>'}}
  %0 = rowq.scaled_embedding_bag <none> %t code <i8> indices(%i)
      : (tensor<?x8xi8>, tensor<?xi32>) -> tensor<?x8xi8>
  return
}
