// RUN: rowq-opt %s --rowq-fuse | FileCheck %s

// test/python/test_fused_products.py compares the values of these functions, fused and not.

#mk = affine_map<(m, n, k) -> (m, k)>
#nk = affine_map<(m, n, k) -> (n, k)>
#kn = affine_map<(m, n, k) -> (k, n)>
#mn = affine_map<(m, n, k) -> (m, n)>
#n = affine_map<(m, n, k) -> (n)>
#id = affine_map<(i, j) -> (i, j)>
#swap = affine_map<(i, j) -> (j, i)>
#row = affine_map<(i, j) -> (i)>
!codes = tensor<6x8xi8>
!scales = tensor<6x1xf32>
!table = tensor<6x8xf32>
!query = tensor<4x8xf32>
!scores = tensor<4x6xf32>
!vector = tensor<6xf32>

// CHECK-LABEL: @transposed(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) :
// CHECK-NEXT: return
func.func @transposed(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %ett = tensor.empty() : tensor<8x6xf32>
  %tt = linalg.transpose ins(%t : !table) outs(%ett : tensor<8x6xf32>) permutation = [1, 0]
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : !scores
  %zeros = linalg.fill ins(%zero : f32) outs(%e : !scores) -> !scores
  %r = linalg.matmul ins(%x, %tt : !query, tensor<8x6xf32>) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @indexing_maps(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) :
// CHECK-NEXT: return
func.func @indexing_maps(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %zeros = arith.constant dense<0.0> : !scores
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %t : !query, !table) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @table_on_the_left(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) :
// CHECK-NEXT: return
func.func @table_on_the_left(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %zeros = arith.constant dense<0.0> : !scores
  %r = linalg.contract indexing_maps = [#nk, #mk, #mn]
      ins(%t, %x : !table, !query) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @transposed_query_and_result(
// CHECK: %[[X:.+]] = linalg.transpose ins(%arg2
// CHECK-NEXT: %[[Y:.+]] = rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%[[X]]) :
// CHECK: linalg.transpose ins(%[[Y]]
// CHECK-NEXT: return
func.func @transposed_query_and_result(
    %c: !codes, %s: !scales, %x: tensor<8x4xf32>) -> tensor<6x4xf32> {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %zeros = arith.constant dense<0.0> : tensor<6x4xf32>
  %r = linalg.matmul ins(%t, %x : !table, tensor<8x4xf32>)
      outs(%zeros : tensor<6x4xf32>) -> tensor<6x4xf32>
  return %r : tensor<6x4xf32>
}

// CHECK-LABEL: @matvec(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) :
// CHECK-NEXT: return
func.func @matvec(%c: !codes, %s: !scales, %x: tensor<8xf32>) -> !vector {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %zeros = arith.constant dense<0.0> : !vector
  %r = linalg.matvec ins(%t, %x : !table, tensor<8xf32>) outs(%zeros : !vector) -> !vector
  return %r : !vector
}

// CHECK-LABEL: @vecmat(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) :
// CHECK-NEXT: return
func.func @vecmat(%c: !codes, %s: !scales, %x: tensor<8xf32>) -> !vector {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %ett = tensor.empty() : tensor<8x6xf32>
  %tt = linalg.generic {indexing_maps = [#swap, #id],
      iterator_types = ["parallel", "parallel"]}
      ins(%t : !table) outs(%ett : tensor<8x6xf32>) {
  ^bb0(%a: f32, %out: f32):
    linalg.yield %a : f32
  } -> tensor<8x6xf32>
  %zeros = arith.constant dense<0.0> : !vector
  %r = linalg.vecmat ins(%x, %tt : tensor<8xf32>, tensor<8x6xf32>) outs(%zeros : !vector) -> !vector
  return %r : !vector
}

// CHECK-LABEL: @broadcast_table(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) :
// CHECK-NEXT: return
func.func @broadcast_table(%c: !codes, %s: !scales, %x: tensor<2x4x8xf32>) -> tensor<2x4x6xf32> {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %ett = tensor.empty() : tensor<8x6xf32>
  %tt = linalg.transpose ins(%t : !table) outs(%ett : tensor<8x6xf32>) permutation = [1, 0]
  %eall = tensor.empty() : tensor<2x8x6xf32>
  %all = linalg.broadcast ins(%tt : tensor<8x6xf32>)
      outs(%eall : tensor<2x8x6xf32>) dimensions = [0]
  %zeros = arith.constant dense<0.0> : tensor<2x4x6xf32>
  %r = linalg.batch_matmul ins(%x, %all : tensor<2x4x8xf32>, tensor<2x8x6xf32>)
      outs(%zeros : tensor<2x4x6xf32>) -> tensor<2x4x6xf32>
  return %r : tensor<2x4x6xf32>
}

// CHECK-LABEL: @unit_batch(
// CHECK-NEXT: tensor.empty
// CHECK-NEXT: %[[X:.+]] = linalg.broadcast ins(%arg2
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%[[X]]) :
// CHECK-NEXT: return
func.func @unit_batch(%c: !codes, %s: !scales, %x: !query) -> tensor<1x4x6xf32> {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %ett = tensor.empty() : tensor<8x6xf32>
  %tt = linalg.transpose ins(%t : !table) outs(%ett : tensor<8x6xf32>) permutation = [1, 0]
  %all = tensor.expand_shape %tt [[0, 1], [2]] output_shape [1, 8, 6]
      : tensor<8x6xf32> into tensor<1x8x6xf32>
  %exs = tensor.empty() : tensor<1x4x8xf32>
  %xs = linalg.broadcast ins(%x : !query) outs(%exs : tensor<1x4x8xf32>) dimensions = [0]
  %zeros = arith.constant dense<0.0> : tensor<1x4x6xf32>
  %r = linalg.batch_matmul ins(%xs, %all : tensor<1x4x8xf32>, tensor<1x8x6xf32>)
      outs(%zeros : tensor<1x4x6xf32>) -> tensor<1x4x6xf32>
  return %r : tensor<1x4x6xf32>
}

// CHECK-LABEL: @one_generic(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <u8> scale(%arg1) query(%arg2) :
// CHECK-NEXT: return
func.func @one_generic(%c: !codes, %v: !vector, %x: !query) -> !scores {
  %zeros = arith.constant dense<0.0> : !scores
  %r = linalg.generic {indexing_maps = [#nk, #n, #mk, #mn],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%c, %v, %x : !codes, !vector, !query) outs(%zeros : !scores) {
  ^bb0(%code: i8, %scale: f32, %a: f32, %sum: f32):
    %f = arith.uitofp %code : i8 to f32
    %w = arith.mulf %scale, %f : f32
    %next = math.fma %a, %w, %sum : f32
    linalg.yield %next : f32
  } -> !scores
  return %r : !scores
}

// CHECK-LABEL: @multiply_then_reduce(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) :
// CHECK-NEXT: return
func.func @multiply_then_reduce(%c: !codes, %s: !scales, %x: tensor<8xf32>) -> !vector {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %exs = tensor.empty() : !table
  %xs = linalg.broadcast ins(%x : tensor<8xf32>) outs(%exs : !table) dimensions = [0]
  %p = arith.mulf %t, %xs : !table
  %zeros = arith.constant dense<0.0> : !vector
  %r = linalg.reduce { arith.addf } ins(%p : !table) outs(%zeros : !vector) dimensions = [1]
  return %r : !vector
}

// CHECK-LABEL: @dequantized_after_the_transpose(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) query(%arg2) :
// CHECK-NEXT: return
func.func @dequantized_after_the_transpose(%c: !codes, %v: !vector, %x: !query) -> !scores {
  %ect = tensor.empty() : tensor<8x6xi8>
  %ct = linalg.transpose ins(%c : !codes) outs(%ect : tensor<8x6xi8>) permutation = [1, 0]
  %f = arith.sitofp %ct : tensor<8x6xi8> to tensor<8x6xf32>
  %es = tensor.empty() : tensor<8x6xf32>
  %s = linalg.broadcast ins(%v : !vector) outs(%es : tensor<8x6xf32>) dimensions = [0]
  %t = arith.mulf %f, %s : tensor<8x6xf32>
  %zeros = arith.constant dense<0.0> : !scores
  %r = linalg.matmul indexing_maps = [#mk, #kn, #mn]
      ins(%x, %t : !query, tensor<8x6xf32>) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @table_with_a_bias(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <u8> scale(%arg1) bias(%arg2) query(%arg3) :
// CHECK-NEXT: return
func.func @table_with_a_bias(%c: !codes, %v: !vector, %b: !vector, %x: !query) -> !scores {
  %f = arith.uitofp %c : !codes to !table
  %es = tensor.empty() : !table
  %s = linalg.broadcast ins(%v : !vector) outs(%es : !table) dimensions = [1]
  %ebs = tensor.empty() : !table
  %bs = linalg.broadcast ins(%b : !vector) outs(%ebs : !table) dimensions = [1]
  %scaled = arith.mulf %f, %s : !table
  %t = arith.addf %bs, %scaled : !table
  %zeros = arith.constant dense<0.0> : !scores
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %t : !query, !table) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @rowwise(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <u8> scale(%arg1) bias(%arg2) query(%arg3) :
// CHECK-NEXT: return
func.func @rowwise(%c: !codes, %v: !vector, %b: !vector, %x: !query) -> !scores {
  %t = rowq.dequantize_rowwise <int8, columns = 8> %c, %v, %b : (!codes, !vector, !vector) -> !table
  %zeros = arith.constant dense<0.0> : !scores
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %t : !query, !table) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @packed_rows(
// CHECK-NEXT: %[[ROWS:.+]] = rowq.quantize_rowwise
// CHECK-NEXT: rowq.scaled_matmul %[[ROWS]] format <int4, columns = 8> query(%arg1) :
// CHECK-NEXT: return
func.func @packed_rows(%w: !table, %x: !query) -> !scores {
  %rows = rowq.quantize_rowwise <int4, columns = 8> %w : (!table) -> tensor<6x8xi8>
  %t = rowq.dequantize_rowwise <int4, columns = 8> %rows : (tensor<6x8xi8>) -> !table
  %zeros = arith.constant dense<0.0> : !scores
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %t : !query, !table) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @scale_for_each_column(
// CHECK-NEXT: scale(%arg1) block [?, 1] query(%arg2) :
// CHECK-NEXT: return
func.func @scale_for_each_column(%c: !codes, %s: tensor<1x8xf32>, %x: !query) -> !scores {
  %t = rowq.dequantize <i8> %c, %s block [?, 1] : (!codes, tensor<1x8xf32>) -> !table
  %zeros = arith.constant dense<0.0> : !scores
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %t : !query, !table) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @half_operands(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] round_table bf16 query(%arg2) :
// CHECK-NEXT: return
func.func @half_operands(%c: !codes, %s: !scales, %x: tensor<4x8xbf16>) -> !scores {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> tensor<6x8xbf16>
  %zeros = arith.constant dense<0.0> : !scores
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %t : tensor<4x8xbf16>, tensor<6x8xbf16>) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @bare_codes(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> query(%arg1) :
// CHECK-NEXT: return
func.func @bare_codes(%c: !codes, %x: !query) -> !scores {
  %zeros = arith.constant dense<0.0> : !scores
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %c : !query, !codes) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @starts_from_a_bias(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) add(%arg3) :
// CHECK-NEXT: return
func.func @starts_from_a_bias(%c: !codes, %s: !scales, %x: !query, %b: !vector) -> !scores {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %estart = tensor.empty() : !scores
  %start = linalg.broadcast ins(%b : !vector) outs(%estart : !scores) dimensions = [0]
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %t : !query, !table) outs(%start : !scores) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @starts_from_a_number(
// CHECK-NEXT: %[[B:.+]] = arith.constant dense<1.5{{.*}}> : tensor<6xf32>
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) add(%[[B]]) :
// CHECK-NEXT: return
func.func @starts_from_a_number(%c: !codes, %s: !scales, %x: !query) -> !scores {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %start = arith.constant dense<1.5> : !scores
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %t : !query, !table) outs(%start : !scores) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @starts_from_a_matrix(
// CHECK-NEXT: %[[Y:.+]] = rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) :
// CHECK-NEXT: linalg.add ins(%[[Y]], %arg3 :
// CHECK-NEXT: return
func.func @starts_from_a_matrix(%c: !codes, %s: !scales, %x: !query, %start: !scores) -> !scores {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %t : !query, !table) outs(%start : !scores) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @dynamic(
// CHECK-NEXT: %[[X:.+]] = tensor.cast %arg2 : tensor<?x?xf32> to tensor<?x8xf32>
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%[[X]]) add(%arg3) :
// CHECK-NEXT: return
func.func @dynamic(
    %c: tensor<?x8xi8>, %s: tensor<?x1xf32>, %x: tensor<?x?xf32>, %b: tensor<?xf32>)
    -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %t = rowq.dequantize <i8> %c, %s block [1, ?]
      : (tensor<?x8xi8>, tensor<?x1xf32>) -> tensor<?x8xf32>
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %n = tensor.dim %t, %c0 : tensor<?x8xf32>
  %e = tensor.empty(%m, %n) : tensor<?x?xf32>
  %start = linalg.broadcast ins(%b : tensor<?xf32>) outs(%e : tensor<?x?xf32>) dimensions = [0]
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %t : tensor<?x?xf32>, tensor<?x8xf32>)
      outs(%start : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// CHECK-LABEL: @gathered_rows(
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) rows(%arg3) :
// CHECK-NEXT: return
func.func @gathered_rows(
    %c: !codes, %s: !scales, %x: !query, %i: tensor<5xi64>) -> tensor<4x5xf32> {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %g = rowq.embedding_bag <none> %t indices(%i) : (!table, tensor<5xi64>) -> tensor<5x8xf32>
  %zeros = arith.constant dense<0.0> : tensor<4x5xf32>
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %g : !query, tensor<5x8xf32>) outs(%zeros : tensor<4x5xf32>) -> tensor<4x5xf32>
  return %r : tensor<4x5xf32>
}

// The query comes from the same table, which neither op reads as floats.
// CHECK-LABEL: @tied(
// CHECK-NEXT: %[[X:.+]] = rowq.scaled_embedding_bag <none> %arg0 code <i8>
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] round_table f16 query(%[[X]]) :
// CHECK-NEXT: return
func.func @tied(%c: !codes, %s: !scales, %i: tensor<4xi64>) -> !scores {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %h = arith.truncf %t : !table to tensor<6x8xf16>
  %ex = tensor.empty() : tensor<4x8xf16>
  %x = linalg.generic {indexing_maps = [#row, #id],
      iterator_types = ["parallel", "parallel"]}
      ins(%i : tensor<4xi64>) outs(%ex : tensor<4x8xf16>) {
  ^bb0(%index: i64, %out: f16):
    %row = arith.index_cast %index : i64 to index
    %column = linalg.index 1 : index
    %value = tensor.extract %h[%row, %column] : tensor<6x8xf16>
    linalg.yield %value : f16
  } -> tensor<4x8xf16>
  %zeros = arith.constant dense<0.0> : !scores
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %h : tensor<4x8xf16>, tensor<6x8xf16>) outs(%zeros : !scores) -> !scores
  return %r : !scores
}

// CHECK-LABEL: @table_has_another_use(
// CHECK-NEXT: rowq.dequantize
// CHECK-NEXT: rowq.scaled_matmul %arg0 code <i8> scale(%arg1) block [1, ?] query(%arg2) :
// CHECK-NEXT: return
func.func @table_has_another_use(%c: !codes, %s: !scales, %x: !query) -> (!scores, !table) {
  %t = rowq.dequantize <i8> %c, %s block [1, ?] : (!codes, !scales) -> !table
  %zeros = arith.constant dense<0.0> : !scores
  %r = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %t : !query, !table) outs(%zeros : !scores) -> !scores
  return %r, %t : !scores, !table
}
