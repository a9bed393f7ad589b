// RUN: rowq-opt %s --split-input-file --verify-diagnostics

func.func @undescribed_table(%t: tensor<?x8xf32>, %x: tensor<?x8xf32>) {
  // expected-error @below {{expected one of 'format' and 'code', found neither}}
  %0 = rowq.scaled_matmul %t query(%x)
      : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @query_width(%t: tensor<?x8xf32>, %x: tensor<?x9xf32>) {
  // expected-error @below {{expected a query with a last dimension of 8, found 'tensor<?x9xf32>'}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x)
      : (tensor<?x8xf32>, tensor<?x9xf32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @dynamic_query_width(%t: tensor<?x8xf32>, %x: tensor<?x?xf32>) {
  // expected-error @below {{expected a query with a last dimension of 8, found 'tensor<?x?xf32>'}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x)
      : (tensor<?x8xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @scalar_query(%t: tensor<?x8xf32>, %x: tensor<f32>) {
  // expected-error @below {{expected a query with a last dimension of 8, found 'tensor<f32>'}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x)
      : (tensor<?x8xf32>, tensor<f32>) -> tensor<?xf32>
  return
}

// -----

func.func @query_of_integers(%t: tensor<?x8xf32>, %x: tensor<?x8xi32>) {
  // expected-error @below {{operand #1 must be ranked tensor of 32-bit float or}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x)
      : (tensor<?x8xf32>, tensor<?x8xi32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @codes_without_dequantize(%t: tensor<?x8xf32>, %x: tensor<?x8xi8>) {
  // expected-error @below {{expected 'dequantize' or an f32, f16 or bf16 query, found 'tensor<?x8xi8>'}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x)
      : (tensor<?x8xf32>, tensor<?x8xi8>) -> tensor<?x?xf32>
  return
}

// -----

func.func @scale_without_dequantize(%t: tensor<?x8xf32>, %x: tensor<?x8xf32>, %s: tensor<f32>) {
  // expected-error @below {{expected 'dequantize' with a query scale or zero point}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x) (%s)
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<f32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @narrow_query_codes(%t: tensor<?x8xf32>, %x: tensor<?x8xi8>, %s: tensor<f32>) {
  // expected-error @below {{expected a query of i8, u8, e4m3 or e5m2 codes, found i4}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x) dequantize <i4> (%s)
      : (tensor<?x8xf32>, tensor<?x8xi8>, tensor<f32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @float_query_codes(%t: tensor<?x8xf32>, %x: tensor<?x8xf16>, %s: tensor<f32>) {
  // expected-error @below {{expected a query of i8, u8, e4m3 or e5m2 codes, found f16}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x) dequantize <f16> (%s)
      : (tensor<?x8xf32>, tensor<?x8xf16>, tensor<f32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @codes_without_scale(%t: tensor<?x8xf32>, %x: tensor<?x8xi8>) {
  // expected-error @below {{expected a query scale with 'dequantize'}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x) dequantize <i8>
      : (tensor<?x8xf32>, tensor<?x8xi8>) -> tensor<?x?xf32>
  return
}

// -----

func.func @codes_with_precision(%t: tensor<?x8xf32>, %x: tensor<?x8xi8>, %s: tensor<f32>) {
  // expected-error @below {{expected no precision for a query of codes, found int8}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x) dequantize <i8> (%s) precision <int8>
      : (tensor<?x8xf32>, tensor<?x8xi8>, tensor<f32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @query_code_elements(%t: tensor<?x8xf32>, %x: tensor<?x8xi8>, %s: tensor<f32>) {
  // expected-error @below {{expected a query with 'f8E4M3FN' elements, found 'tensor<?x8xi8>'}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x) dequantize <e4m3> (%s)
      : (tensor<?x8xf32>, tensor<?x8xi8>, tensor<f32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @fp8_zero_point(%t: tensor<?x8xf32>, %x: tensor<?x8xf8E5M2>,
                          %s: tensor<f32>, %z: tensor<i32>) {
  // expected-error @below {{expected no zero point with e5m2 codes}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x) dequantize <e5m2> (%s, %z)
      : (tensor<?x8xf32>, tensor<?x8xf8E5M2>, tensor<f32>, tensor<i32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @query_scale_rank(%t: tensor<?x8xf32>, %x: tensor<?x8xi8>, %s: tensor<?xf32>) {
  // expected-error @below {{expected a scale of rank 2, found 'tensor<?xf32>'}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x) dequantize <i8> (%s)
      : (tensor<?x8xf32>, tensor<?x8xi8>, tensor<?xf32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @query_scale_per_column(%t: tensor<?x8xf32>, %x: tensor<?x8xi8>, %s: tensor<?x8xf32>) {
  // expected-error @below {{expected a scale of size 1 in dimension 1, whose block is '?', found 'tensor<?x8xf32>'}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x) dequantize <i8> (%s)
      : (tensor<?x8xf32>, tensor<?x8xi8>, tensor<?x8xf32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @query_scale_count(%t: tensor<?x8xf32>, %x: tensor<3x8xi8>, %s: tensor<2x1xf32>) {
  // expected-error @below {{expected dimension 0 of operand #1 to be dimension 0 of operand #2 (2), found 3}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x) dequantize <i8> (%s)
      : (tensor<?x8xf32>, tensor<3x8xi8>, tensor<2x1xf32>) -> tensor<3x?xf32>
  return
}

// -----

func.func @query_zero_point_rank(%t: tensor<?x8xf32>, %x: tensor<?x8xi8>,
                                 %s: tensor<f32>, %z: tensor<?x1xi32>) {
  // expected-error @below {{expected a zero point of rank 0 or of the scale's shape, found 'tensor<?x1xi32>'}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x) dequantize <i8> (%s, %z)
      : (tensor<?x8xf32>, tensor<?x8xi8>, tensor<f32>, tensor<?x1xi32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @query_zero_point_count(%t: tensor<?x8xf32>, %x: tensor<?x8xi8>,
                                  %s: tensor<3x1xf32>, %z: tensor<2x1xi32>) {
  // expected-error @below {{expected dimension 0 of operand #3 to be dimension 0 of operand #2 (3), found 2}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x) dequantize <i8> (%s, %z)
      : (tensor<?x8xf32>, tensor<?x8xi8>, tensor<3x1xf32>, tensor<2x1xi32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @table_scale_count(%t: tensor<4x8xi8>, %s: tensor<5xf32>, %x: tensor<?x8xf32>) {
  // expected-error @below {{expected dimension 0 of operand #0 to be dimension 0 of operand #1 (5), found 4}}
  %0 = rowq.scaled_matmul %t code <i8> scale(%s) query(%x)
      : (tensor<4x8xi8>, tensor<5xf32>, tensor<?x8xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @candidates_rank(%t: tensor<?x8xf32>, %x: tensor<?x8xf32>, %r: tensor<?x2xi32>) {
  // expected-error @below {{expected rows of rank 1, found 'tensor<?x2xi32>'}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x) rows(%r)
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x2xi32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @addend_rank(%t: tensor<?x8xf32>, %x: tensor<?x8xf32>, %b: tensor<f32>) {
  // expected-error @below {{expected an addend of rank 1, found 'tensor<f32>'}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x) add(%b)
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<f32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @addend_per_candidate(%t: tensor<5x8xf32>, %x: tensor<?x8xf32>,
                                %r: tensor<2xi32>, %b: tensor<2xf32>) {
  // expected-error @below {{expected dimension 0 of operand #3 to be dimension 0 of operand #0 (5), found 2}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x) rows(%r) add(%b)
      : (tensor<5x8xf32>, tensor<?x8xf32>, tensor<2xi32>, tensor<2xf32>) -> tensor<?x2xf32>
  return
}

// -----

func.func @result_without_quantize(%t: tensor<?x8xf32>, %x: tensor<?x8xf32>) {
  // expected-error @below {{expected 'quantize' or an f32, f16 or bf16 result, found 'tensor<?x?xi8>'}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x)
      : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x?xi8>
  return
}

// -----

func.func @quantize_without_scale(%t: tensor<?x8xf32>, %x: tensor<?x8xf32>) {
  // expected-error @below {{expected an output scale with 'quantize'}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x) quantize <i8>
      : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x?xi8>
  return
}

// -----

func.func @result_rank(%t: tensor<?x8xf32>, %x: tensor<?x8xf32>) {
  // expected-error @below {{expected result #0 to be 'tensor<?x?xf32>', found 'tensor<?xf32>'}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x)
      : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @result_rows(%t: tensor<5x8xf32>, %x: tensor<?x8xf32>) {
  // expected-error @below {{expected result #0 to be 'tensor<?x5xf32>', found 'tensor<?x4xf32>'}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x)
      : (tensor<5x8xf32>, tensor<?x8xf32>) -> tensor<?x4xf32>
  return
}

// -----

func.func @result_candidates(%t: tensor<5x8xf32>, %x: tensor<?x8xf32>, %r: tensor<2xi32>) {
  // expected-error @below {{expected result #0 to be 'tensor<?x2xf32>', found 'tensor<?x5xf32>'}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x) rows(%r)
      : (tensor<5x8xf32>, tensor<?x8xf32>, tensor<2xi32>) -> tensor<?x5xf32>
  return
}

// -----

func.func @result_queries(%t: tensor<?x8xf32>, %x: tensor<3x8xf32>) {
  // expected-error @below {{expected result #0 to be 'tensor<3x?xf32>', found 'tensor<2x?xf32>'}}
  %0 = rowq.scaled_matmul %t code <f32> query(%x)
      : (tensor<?x8xf32>, tensor<3x8xf32>) -> tensor<2x?xf32>
  return
}

// -----

func.func @topk_query_width(%t: tensor<?x8xf32>, %x: tensor<?x4xf32>) {
  // expected-error @below {{expected a query with a last dimension of 8, found 'tensor<?x4xf32>'}}
  %0:2 = rowq.scaled_topk <dot> 2 %t code <f32> query(%x)
      : (tensor<?x8xf32>, tensor<?x4xf32>) -> (tensor<?x2xf32>, tensor<?x2xi64>)
  return
}

// -----

func.func @k_of_zero(%t: tensor<?x8xf32>, %x: tensor<?x8xf32>) {
  // expected-error @below {{expected k from 1 to 4294967295, found 0}}
  %0:2 = rowq.scaled_topk <dot> 0 %t code <f32> query(%x)
      : (tensor<?x8xf32>, tensor<?x8xf32>) -> (tensor<?x0xf32>, tensor<?x0xi64>)
  return
}

// -----

func.func @negative_k(%t: tensor<?x8xf32>, %x: tensor<?x8xf32>) {
  // expected-error @below {{expected k from 1 to 4294967295, found -1}}
  %0:2 = rowq.scaled_topk <dot> -1 %t code <f32> query(%x)
      : (tensor<?x8xf32>, tensor<?x8xf32>) -> (tensor<?x?xf32>, tensor<?x?xi64>)
  return
}

// -----

func.func @k_above_rows(%t: tensor<5x8xf32>, %x: tensor<?x8xf32>) {
  // expected-error @below {{expected k from 1 to 5, found 6}}
  %0:2 = rowq.scaled_topk <dot> 6 %t code <f32> query(%x)
      : (tensor<5x8xf32>, tensor<?x8xf32>) -> (tensor<?x6xf32>, tensor<?x6xi64>)
  return
}

// -----

func.func @k_above_limit(%t: tensor<?x8xf32>, %x: tensor<?x8xf32>) {
  // expected-error @below {{expected k from 1 to 4294967295, found 4294967296}}
  %0:2 = rowq.scaled_topk <dot> 4294967296 %t code <f32> query(%x)
      : (tensor<?x8xf32>, tensor<?x8xf32>) -> (tensor<?x?xf32>, tensor<?x?xi64>)
  return
}

// -----

func.func @empty_table(%t: tensor<0x8xf32>, %x: tensor<?x8xf32>) {
  // expected-error @below {{expected a table with rows to rank, found 'tensor<0x8xf32>'}}
  %0:2 = rowq.scaled_topk <dot> 1 %t code <f32> query(%x)
      : (tensor<0x8xf32>, tensor<?x8xf32>) -> (tensor<?x1xf32>, tensor<?x1xi64>)
  return
}

// -----

func.func @too_many_rows(%t: tensor<4294967296x8xf32>, %x: tensor<?x8xf32>) {
  // expected-error @below {{expected a table of at most 4294967295 rows, found 4294967296}}
  %0:2 = rowq.scaled_topk <dot> 1 %t code <f32> query(%x)
      : (tensor<4294967296x8xf32>, tensor<?x8xf32>) -> (tensor<?x1xf32>, tensor<?x1xi64>)
  return
}

// -----

func.func @scores_width(%t: tensor<?x8xf32>, %x: tensor<?x8xf32>) {
  // expected-error @below {{expected result #0 to be 'tensor<?x2xf32>', found 'tensor<?x3xf32>'}}
  %0:2 = rowq.scaled_topk <dot> 2 %t code <f32> query(%x)
      : (tensor<?x8xf32>, tensor<?x8xf32>) -> (tensor<?x3xf32>, tensor<?x2xi64>)
  return
}

// -----

func.func @indices_width(%t: tensor<?x8xf32>, %x: tensor<?x8xf32>) {
  // expected-error @below {{expected result #1 to be 'tensor<?x2xi64>', found 'tensor<?x3xi64>'}}
  %0:2 = rowq.scaled_topk <dot> 2 %t code <f32> query(%x)
      : (tensor<?x8xf32>, tensor<?x8xf32>) -> (tensor<?x2xf32>, tensor<?x3xi64>)
  return
}

// -----

func.func @narrow_indices(%t: tensor<?x8xf32>, %x: tensor<?x8xf32>) {
  // expected-error @below {{result #1 must be ranked tensor of 64-bit signless integer values, but got 'tensor<?x2xi32>'}}
  %0:2 = rowq.scaled_topk <dot> 2 %t code <f32> query(%x)
      : (tensor<?x8xf32>, tensor<?x8xf32>) -> (tensor<?x2xf32>, tensor<?x2xi32>)
  return
}
