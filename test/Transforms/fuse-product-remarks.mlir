// RUN: rowq-opt %s --rowq-fuse=remarks --verify-diagnostics -o /dev/null

#mk = affine_map<(m, n, k) -> (m, k)>
#nk = affine_map<(m, n, k) -> (n, k)>
#kn = affine_map<(m, n, k) -> (k, n)>
#mn = affine_map<(m, n, k) -> (m, n)>
#m = affine_map<(m, n, k) -> (m)>
!codes = tensor<6x8xi8>
!scales = tensor<6x1xf32>
!table = tensor<6x8xf32>
!query = tensor<4x8xf32>
!scores = tensor<4x6xf32>
!vector = tensor<6xf32>

func.func @fused(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %zeros = arith.constant dense<0.0> : !scores
  // expected-remark @below {{fused into rowq.scaled_matmul}}
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %t : !query, !table) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

func.func @floats_get_no_remark(%t: tensor<6x8xf16>, %x: !query) -> !scores {
  %zeros = arith.constant dense<0.0> : !scores
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %t : !query, tensor<6x8xf16>) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

func.func @other_axis(%c: tensor<8x6xi8>, %s: tensor<1x6xf32>, %x: !query) -> !scores {
  %t = rowq.dequantize <i8> %c, %s block [?, 1]
      : (tensor<8x6xi8>, tensor<1x6xf32>) -> tensor<8x6xf32>
  %zeros = arith.constant dense<0.0> : !scores
  // expected-remark @below {{product not fused: the sum runs down the columns of the codes, not along their rows}}
  %r = linalg.matmul indexing_maps = [#mk, #kn, #mn]
      ins(%x, %t : !query, tensor<8x6xf32>) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

func.func @sum_of_halves(%c: !codes, %s: !scales, %x: !query) -> tensor<4x6xf16> {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %zeros = arith.constant dense<0.0> : tensor<4x6xf16>
  // expected-remark @below {{product not fused: the products or their sum are not in f32}}
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %t : !query, !table) outs(%zeros : tensor<4x6xf16>) -> tensor<4x6xf16>
  return %r : tensor<4x6xf16>
}

func.func @table_for_each_batch(%c: tensor<2x6x8xi8>, %x: tensor<2x8xf32>) -> tensor<2x6xf32> {
  %zeros = arith.constant dense<0.0> : tensor<2x6xf32>
  // expected-remark @below {{product not fused: each batch of queries has a table of its own}}
  %r = linalg.batch_matvec ins(%c, %x : tensor<2x6x8xi8>, tensor<2x8xf32>)
      outs(%zeros : tensor<2x6xf32>) -> tensor<2x6xf32>
  return %r : tensor<2x6xf32>
}

func.func @two_sums(%c: tensor<2x4x8xi8>, %x: tensor<2x8x6xf32>) -> !scores {
  %zeros = arith.constant dense<0.0> : !scores
  // expected-remark @below {{product not fused: the sum runs over more than one dimension}}
  %r = linalg.batch_reduce_matmul ins(%c, %x : tensor<2x4x8xi8>, tensor<2x8x6xf32>)
      outs(%zeros : !scores) -> !scores
  return %r : !scores
}

func.func @scale_for_each_query(%c: !codes, %s: tensor<4xf32>, %x: !query) -> !scores {
  %zeros = arith.constant dense<0.0> : !scores
  // expected-remark @below {{product not fused: the scale is not shared by blocks of codes}}
  %r = linalg.generic {indexing_maps = [#nk, #m, #mk, #mn],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%c, %s, %x : !codes, tensor<4xf32>, !query) outs(%zeros : !scores) {
  ^bb0(%code: i8, %scale: f32, %a: f32, %sum: f32):
    %f = arith.sitofp %code : i8 to f32
    %w = arith.mulf %f, %scale : f32
    %p = arith.mulf %a, %w : f32
    %next = arith.addf %sum, %p : f32
    linalg.yield %next : f32
  } -> !scores
  return %r : !scores
}

func.func @computed_query(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %zeros = arith.constant dense<0.0> : !scores
  // expected-remark @below {{product not fused: the query is not a tensor of its own}}
  %r = linalg.generic {indexing_maps = [#mk, #nk, #mn],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %t : !query, !table) outs(%zeros : !scores) {
  ^bb0(%in: f32, %w: f32, %sum: f32):
    %a = arith.negf %in : f32
    %p = arith.mulf %a, %w : f32
    %next = arith.addf %sum, %p : f32
    linalg.yield %next : f32
  } -> !scores
  return %r : !scores
}

func.func @only_the_input_is_quantized(%q: tensor<4x8xi8>, %w: tensor<8x6xf32>) -> !scores {
  %zeros = arith.constant dense<0.0> : !scores
  // expected-remark @below {{product not fused: the result is transposed, and the floats may outnumber the codes}}
  %r = linalg.matmul indexing_maps = [#mk, #kn, #mn]
      ins(%q, %w : tensor<4x8xi8>, tensor<8x6xf32>) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

func.func @only_a_dynamic_input_is_quantized(
    %q: tensor<?x8xi8>, %w: tensor<8x6xf32>, %start: tensor<?x6xf32>) -> tensor<?x6xf32> {
  // expected-remark @below {{product not fused: the result is transposed, and the floats may outnumber the codes}}
  %r = linalg.matmul ins(%q, %w : tensor<?x8xi8>, tensor<8x6xf32>)
      outs(%start : tensor<?x6xf32>) -> tensor<?x6xf32>
  return %r : tensor<?x6xf32>
}

func.func @dynamic_width(%c: tensor<6x?xi8>, %x: !query) -> !scores {
  %zeros = arith.constant dense<0.0> : !scores
  // expected-remark @below {{product not fused: the table does not have a static width from 1 to 16777216}}
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %c : !query, tensor<6x?xi8>) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

func.func @hidden_mismatch(%c: !codes, %s: !scales, %x: tensor<4x9xf32>) -> !scores {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %any = tensor.cast %t : !table to tensor<6x?xf32>
  %zeros = arith.constant dense<0.0> : !scores
  // expected-remark @below {{product not fused: the operands' sizes do not agree}}
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %any : tensor<4x9xf32>, tensor<6x?xf32>) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

func.func @rounded_twice(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> tensor<6x8xf16>
  %f = arith.extf %t : tensor<6x8xf16> to !table
  %h = arith.truncf %f : !table to tensor<6x8xbf16>
  %zeros = arith.constant dense<0.0> : !scores
  // expected-remark @below {{product not fused: values are rounded to both f16 and bf16}}
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %h : !query, tensor<6x8xbf16>) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

func.func @rounded_with_a_bias(%c: !codes, %s: !scales, %b: !vector, %x: !query) -> !scores {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %ebs = tensor.empty() : !table
  %bs = linalg.broadcast ins(%b : !vector) outs(%ebs : !table) dimensions = [1]
  %f = arith.addf %t, %bs : !table
  %h = arith.truncf %f : !table to tensor<6x8xf16>
  %zeros = arith.constant dense<0.0> : !scores
  // expected-remark @below {{product not fused: the table has a bias and is rounded to 16 bits}}
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %h : !query, tensor<6x8xf16>) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

func.func @groups_with_a_bias(%c: !codes, %s: tensor<6x2xf32>, %b: !vector, %x: !query) -> !scores {
  %t = rowq.dequantize <i8> %c, %s block [1, 4] : (!codes, tensor<6x2xf32>) -> !table
  %ebs = tensor.empty() : !table
  %bs = linalg.broadcast ins(%b : !vector) outs(%ebs : !table) dimensions = [1]
  %f = arith.addf %t, %bs : !table
  %zeros = arith.constant dense<0.0> : !scores
  // expected-remark @below {{fused into rowq.scaled_matmul}}
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %f : !query, !table) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

func.func @adapted_table(%c: !codes, %s: !scales, %d: !table, %x: !query) -> !scores {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %f = arith.addf %t, %d : !table
  %zeros = arith.constant dense<0.0> : !scores
  // expected-remark @below {{product not fused: what is added to the table is not shared by its codes}}
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %f : !query, !table) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

func.func @gather_with_padding(
    %c: !codes, %s: !scales, %x: !query, %i: tensor<5xi64>) -> tensor<4x5xf32> {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  // expected-remark @below {{fused into rowq.scaled_embedding_bag}}
  %g = rowq.embedding_bag <none> %t indices(%i) padding_idx 0
      : (!table, tensor<5xi64>) -> tensor<5x8xf32>
  %zeros = arith.constant dense<0.0> : tensor<4x5xf32>
  // expected-remark @below {{product not fused: the gather of the rows may map or skip an index}}
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %g : !query, tensor<5x8xf32>) outs(%zeros : tensor<4x5xf32>) -> tensor<4x5xf32>
  return %r : tensor<4x5xf32>
}

func.func @table_of_floats(%t: !table, %x: !query) -> !scores {
  // expected-remark @below {{table not fused: the table is not made by a dequantize or a cast}}
  %r = rowq.scaled_matmul %t code <f32> query(%x) : (!table, !query) -> !scores
  return %r : !scores
}

func.func @any_zero_point(
    %c: !codes, %s: !scales, %q: tensor<4x8xi8>, %sx: tensor<f32>, %z: tensor<i32>) -> !scores {
  %x = rowq.dequantize <i8> %q, %sx, %z : (tensor<4x8xi8>, tensor<f32>, tensor<i32>) -> !query
  // expected-remark @below {{query not fused: a zero point may lie outside the range of the codes}}
  %r = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  return %r : !scores
}

func.func @scale_of_both(%c: !codes, %s: tensor<?x1xf32>, %q: tensor<?x8xi8>) -> tensor<?x6xf32> {
  %x = rowq.dequantize <i8> %q, %s block [1, ?] : (tensor<?x8xi8>, tensor<?x1xf32>) -> tensor<?x8xf32>
  // expected-remark @below {{query not fused: a parameter is also the table's, which has another size}}
  %r = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, tensor<?x1xf32>, tensor<?x8xf32>) -> tensor<?x6xf32>
  return %r : tensor<?x6xf32>
}

func.func @float_zero_point(
    %c: !codes, %s: !scales, %q: tensor<4x8xi8>, %sx: tensor<f32>) -> !scores {
  %x = rowq.dequantize <i8> %q, %sx, %sx : (tensor<4x8xi8>, tensor<f32>, tensor<f32>) -> !query
  // expected-remark @below {{query not fused: the query's codes and zero point are not both integers}}
  %r = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  return %r : !scores
}

func.func @query_in_groups(
    %c: !codes, %s: !scales, %q: tensor<4x8xi8>, %sx: tensor<4x2xf32>) -> !scores {
  %x = rowq.dequantize <i8> %q, %sx block [1, 4] : (tensor<4x8xi8>, tensor<4x2xf32>) -> !query
  // expected-remark @below {{query not fused: the query is not quantized per token or per tensor}}
  %r = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  return %r : !scores
}

func.func @wide_query(%c: !codes, %s: !scales, %q: tensor<4x8xi16>, %sx: tensor<f32>) -> !scores {
  %x = rowq.dequantize <i16> %q, %sx : (tensor<4x8xi16>, tensor<f32>) -> !query
  // expected-remark @below {{query not fused: the query's codes are not 8 bits each}}
  %r = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  return %r : !scores
}

func.func @rounded_query(%c: !codes, %s: !scales, %q: tensor<4x8xi8>, %sx: tensor<f32>) -> !scores {
  %x = rowq.dequantize <i8> %q, %sx : (tensor<4x8xi8>, tensor<f32>) -> tensor<4x8xf16>
  // expected-remark @below {{query not fused: the dequantized query is rounded to 16 bits}}
  %r = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, tensor<4x8xf16>) -> !scores
  return %r : !scores
}

func.func @query_with_a_precision(
    %c: !codes, %s: !scales, %q: tensor<4x8xi8>, %sx: tensor<f32>) -> !scores {
  %x = rowq.dequantize <i8> %q, %sx : (tensor<4x8xi8>, tensor<f32>) -> !query
  // expected-remark @below {{query not fused: the query is to be rounded again}}
  %r = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x) precision <int8>
      : (!codes, !scales, !query) -> !scores
  return %r : !scores
}

func.func @relu_drops_nan(%c: !codes, %s: !scales, %x: !query) -> !scores {
  // expected-remark @below {{result not fused: the ReLU turns NaN into 0}}
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %zeros = arith.constant dense<0.0> : !scores
  %r = arith.maxnumf %y, %zeros : !scores
  return %r : !scores
}

func.func @select_drops_nan(%c: !codes, %s: !scales, %x: !query) -> !scores {
  // expected-remark @below {{result not fused: the ReLU turns NaN into 0}}
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %zeros = arith.constant dense<0.0> : !scores
  %test = arith.cmpf ogt, %y, %zeros : !scores
  %r = arith.select %test, %y, %zeros : tensor<4x6xi1>, !scores
  return %r : !scores
}

// torch-mlir has this constant, which moves a result by up to 5e-5.
func.func @other_gelu_tanh(%c: !codes, %s: !scales, %x: !query) -> !scores {
  // expected-remark @below {{result not fused: the constants differ from those of gelu_tanh}}
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %half = arith.constant dense<0.5> : !scores
  %one = arith.constant dense<1.0> : !scores
  %three = arith.constant dense<3.0> : !scores
  %k = arith.constant dense<0.797724> : !scores
  %cubic = arith.constant dense<0.044715> : !scores
  %y3 = math.powf %y, %three : !scores
  %a = arith.mulf %cubic, %y3 : !scores
  %u = arith.addf %y, %a : !scores
  %ku = arith.mulf %k, %u : !scores
  %t = math.tanh %ku : !scores
  %gate = arith.addf %one, %t : !scores
  %h = arith.mulf %half, %y : !scores
  %r = arith.mulf %h, %gate : !scores
  return %r : !scores
}

func.func @rounded_scores(%c: !codes, %s: !scales, %x: !query) -> tensor<4x6xf16> {
  // expected-remark @below {{result not fused: the scores are rounded first}}
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> tensor<4x6xf16>
  %r = math.tanh %y : tensor<4x6xf16>
  return %r : tensor<4x6xf16>
}

func.func @residual(%c: !codes, %s: !scales, %x: !query, %d: !scores) -> !scores {
  // expected-remark @below {{result not fused: an operand is not one value for each row of the table}}
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %r = arith.addf %y, %d : !scores
  return %r : !scores
}

func.func @doubled(%c: !codes, %s: !scales, %x: tensor<8xf32>) -> !vector {
  // expected-remark @below {{result not fused: an operand is made from the scores}}
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, tensor<8xf32>) -> !vector
  %r = arith.addf %y, %y : !vector
  return %r : !vector
}

func.func @bias_of_candidates(
    %c: !codes, %s: !scales, %x: !query, %i: tensor<6xi64>, %b: !vector) -> !scores {
  // expected-remark @below {{result not fused: an operand goes with the gathered rows, not the table's}}
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x) rows(%i)
      : (!codes, !scales, !query, tensor<6xi64>) -> !scores
  %ebs = tensor.empty() : !scores
  %bs = linalg.broadcast ins(%b : !vector) outs(%ebs : !scores) dimensions = [0]
  %r = arith.addf %y, %bs : !scores
  return %r : !scores
}

func.func @second_scale(%c: !codes, %s: !scales, %x: !query) -> !scores {
  // expected-remark @below {{result not fused: the scores are scaled, and the table is not bare codes}}
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %k = arith.constant dense<2.0> : !scores
  %r = arith.mulf %y, %k : !scores
  return %r : !scores
}

func.func @second_bias(%c: !codes, %s: !scales, %x: !query, %b: !vector) -> !scores {
  // expected-remark @below {{result not fused: the product has an addend already}}
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x) add(%b)
      : (!codes, !scales, !query, !vector) -> !scores
  %k = arith.constant dense<2.0> : !scores
  %r = arith.addf %y, %k : !scores
  return %r : !scores
}

func.func @bias_after_activation(%c: !codes, %s: !scales, %x: !query) -> !scores {
  // expected-remark @below {{result not fused: the product has an activation already}}
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x) activation <relu>
      : (!codes, !scales, !query) -> !scores
  %k = arith.constant dense<2.0> : !scores
  %r = arith.addf %y, %k : !scores
  return %r : !scores
}

func.func @other_uses(%c: !codes, %s: !scales, %x: !query) -> (!scores, !scores) {
  // expected-remark @below {{result not fused: the scores have other uses}}
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %r = math.tanh %y : !scores
  return %y, %r : !scores, !scores
}

func.func @quantized_per_token(
    %c: !codes, %s: !scales, %x: !query, %so: tensor<4x1xf32>) -> tensor<4x6xi8> {
  // expected-remark @below {{result not fused: the result is not quantized per tensor}}
  %y = rowq.scaled_matmul %c code <i8> scale(%s) block [1, ?] query(%x)
      : (!codes, !scales, !query) -> !scores
  %r = rowq.quantize <i8> %y, %so block [1, ?] : (!scores, tensor<4x1xf32>) -> tensor<4x6xi8>
  return %r : tensor<4x6xi8>
}
