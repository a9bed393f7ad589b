// RUN: rowq-opt %s --split-input-file --verify-diagnostics

func.func @result_size(%c: tensor<4xi8>, %s: tensor<f32>) {
  // expected-error @below {{expected result #0 to be 'tensor<4xf32>', found 'tensor<5xf32>'}}
  %0 = rowq.dequantize <i8> %c, %s : (tensor<4xi8>, tensor<f32>) -> tensor<5xf32>
  return
}

// -----

func.func @result_too_static(%c: tensor<?xi8>, %s: tensor<f32>) {
  // expected-error @below {{expected result #0 to be 'tensor<?xf32>', found 'tensor<4xf32>'}}
  %0 = rowq.dequantize <i8> %c, %s : (tensor<?xi8>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @result_too_dynamic(%c: tensor<?xi8>, %s: tensor<3xf32>) {
  // expected-error @below {{expected result #0 to be 'tensor<6xf32>', found 'tensor<?xf32>'}}
  %0 = rowq.dequantize <i8> %c, %s block [2] : (tensor<?xi8>, tensor<3xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @second_result(%x: tensor<8xf32>) {
  // expected-error @below {{expected result #1 to be 'tensor<4xi32>', found 'tensor<8xi32>'}}
  %0:2 = rowq.choose_qparams <i8> <absmax> %x block [2]
      : (tensor<8xf32>) -> (tensor<4xf32>, tensor<8xi32>)
  return
}

// -----

func.func @groups(%x: tensor<8xf32>, %s: tensor<3xf32>) {
  // expected-error @below {{expected dimension 0 of operand #0 to be 4 times dimension 0 of operand #1 (3), found 8}}
  %0 = rowq.quantize <i8> %x, %s block [4] : (tensor<8xf32>, tensor<3xf32>) -> tensor<8xi8>
  return
}

// -----

func.func @partial_block_of_rows(%x: tensor<10x3xf32>, %s: tensor<?x3xf32>) {
  // expected-error @below {{expected dimension 0 of operand #0 to be a multiple of 4, found 10}}
  %0 = rowq.quantize <i8> %x, %s block [4, 1] : (tensor<10x3xf32>, tensor<?x3xf32>) -> tensor<10x3xi8>
  return
}

// -----

func.func @short_group_without_a_scale(%x: tensor<10xf32>, %s: tensor<2xf32>) {
  // expected-error @below {{expected dimension 0 of operand #0 to be 4 times dimension 0 of operand #1 (2) less 2, found 10}}
  %0 = rowq.quantize <i8> %x, %s block [4] : (tensor<10xf32>, tensor<2xf32>) -> tensor<10xi8>
  return
}

// -----

func.func @short_group_is_counted(%x: tensor<?x10xf32>) {
  // expected-error @below {{expected result #0 to be 'tensor<?x3xf32>', found 'tensor<?x2xf32>'}}
  %0:2 = rowq.choose_qparams <i8> <absmax> %x block [1, 4] : (tensor<?x10xf32>) -> (tensor<?x2xf32>, tensor<?x2xi32>)
  return
}

// -----

func.func @through_a_dynamic_size(%x: tensor<8xf32>, %s: tensor<?xf32>, %z: tensor<3xi8>) {
  // expected-error @below {{expected dimension 0 of operand #2 to be dimension 0 of operand #1 (2), found 3}}
  %0 = rowq.quantize <i8> %x, %s, %z block [4]
      : (tensor<8xf32>, tensor<?xf32>, tensor<3xi8>) -> tensor<8xi8>
  return
}

// -----

func.func @size_overflows(%x: tensor<?xf32>, %s: tensor<72057594037927936xf32>) {
  // expected-error @below {{to be 1024 times dimension 0 of operand #1 (72057594037927936), which overflows}}
  %0 = rowq.quantize <i8> %x, %s block [1024]
      : (tensor<?xf32>, tensor<72057594037927936xf32>) -> tensor<?xi8>
  return
}

// -----

func.func @unranked(%c: tensor<*xi8>, %s: tensor<f32>) {
  // expected-error @below {{operand #0 must be ranked tensor}}
  %0 = rowq.dequantize <i8> %c, %s : (tensor<*xi8>, tensor<f32>) -> tensor<?xf32>
  return
}

// -----

func.func @rank(%c: tensor<1x1x1x1x1x1x1x1x1xi8>, %s: tensor<f32>) {
  // expected-error @below {{expected tensors of at most rank 8, found 'tensor<1x1x1x1x1x1x1x1x1xi8>'}}
  %0 = rowq.dequantize <i8> %c, %s
      : (tensor<1x1x1x1x1x1x1x1x1xi8>, tensor<f32>) -> tensor<1x1x1x1x1x1x1x1x1xf32>
  return
}

// -----

func.func @rank_of_gather(%t: tensor<?x8xf32>, %i: tensor<1x1x1x1x1x1x1x1xi32>) {
  // expected-error @below {{expected tensors of at most rank 8, found 'tensor<1x1x1x1x1x1x1x1x8xf32>'}}
  %0 = rowq.embedding_bag <none> %t indices(%i)
      : (tensor<?x8xf32>, tensor<1x1x1x1x1x1x1x1xi32>) -> tensor<1x1x1x1x1x1x1x1x8xf32>
  return
}

// -----

func.func @encoding(%c: tensor<4xi8, "tiled">, %s: tensor<f32>) {
  // expected-error @below {{expected tensors without an encoding, found 'tensor<4xi8, "tiled">'}}
  %0 = rowq.dequantize <i8> %c, %s : (tensor<4xi8, "tiled">, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @bytes(%c: tensor<2305843009213693952xi8>, %s: tensor<f32>) {
  // expected-error @below {{expected tensors of under 2^63 bytes, found 'tensor<2305843009213693952xf32>'}}
  %0 = rowq.dequantize <i8> %c, %s
      : (tensor<2305843009213693952xi8>, tensor<f32>) -> tensor<2305843009213693952xf32>
  return
}
