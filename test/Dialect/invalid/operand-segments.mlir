// RUN: rowq-opt %s --split-input-file --verify-diagnostics

func.func @no_input(%ub: tensor<f32>) {
  // expected-error @below {{expected one operand as the input, found 0}}
  %0 = "rowq.quantize_rowwise"(%ub) <{format = #rowq.row_format<fp8, columns = 8>,
      operandSegmentSizes = array<i32: 0, 1, 0>}>
      : (tensor<f32>) -> tensor<?x12xi8>
  return
}

// -----

func.func @two_tables(%t: tensor<?x8xf32>, %i: tensor<?xi32>) {
  // expected-error @below {{expected one operand as the table, found 2}}
  %0 = "rowq.embedding_bag"(%t, %t, %i) <{mode = #rowq.pooling<none>, operandSegmentSizes =
      array<i32: 2, 1, 0, 0, 0>}>
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @no_indices(%t: tensor<?x8xf32>, %o: tensor<?xi32>) {
  // expected-error @below {{expected one operand as the indices, found 0}}
  %0 = "rowq.embedding_bag"(%t, %o) <{mode = #rowq.pooling<sum>, operandSegmentSizes = array<i32: 1,
      0, 1, 0, 0>}>
      : (tensor<?x8xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @scaled_without_table(%s: tensor<f32>, %i: tensor<?xi32>) {
  // expected-error @below {{expected one operand as the table, found 0}}
  %0 = "rowq.scaled_embedding_bag"(%s, %i) <{mode = #rowq.pooling<none>, operandSegmentSizes =
      array<i32: 0, 1, 0, 0, 1, 0, 0, 0, 0, 0>}>
      : (tensor<f32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @scaled_without_indices(%t: tensor<?x8xi8>, %s: tensor<f32>) {
  // expected-error @below {{expected one operand as the indices, found 0}}
  %0 = "rowq.scaled_embedding_bag"(%t, %s) <{mode = #rowq.pooling<none>, operandSegmentSizes =
      array<i32: 1, 1, 0, 0, 0, 0, 0, 0, 0, 0>}>
      : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @matmul_without_query(%t: tensor<?x8xf32>, %r: tensor<?xi32>) {
  // expected-error @below {{expected one operand as the query, found 0}}
  %0 = "rowq.scaled_matmul"(%t, %r) <{code = #rowq.code<f32>, operandSegmentSizes =
      array<i32: 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0>}>
      : (tensor<?x8xf32>, tensor<?xi32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @topk_without_table(%s: tensor<f32>, %x: tensor<8xf32>) {
  // expected-error @below {{expected one operand as the table, found 0}}
  %0:2 = "rowq.scaled_topk"(%s, %x) <{code = #rowq.code<f32>, k = 1, metric = #rowq.metric<dot>,
      operandSegmentSizes = array<i32: 0, 1, 0, 0, 1, 0, 0>}>
      : (tensor<f32>, tensor<8xf32>) -> (tensor<1xf32>, tensor<1xi64>)
  return
}
