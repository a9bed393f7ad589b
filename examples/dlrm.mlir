// A small DLRM: a dense layer and three lookups, concatenated, and a layer on
// top that gives one score per sample. The history of items and the candidate
// item share a table.
//
// `--rowq-fuse` turns the dequantizes and the bags into one batched lookup,
// and leaves the linalg ops as they are.

#users = #rowq.row_format<int8, columns = 16>
#items = #rowq.row_format<int4, columns = 32>

func.func @score(%dense: tensor<?x13xf32>, %bottom: tensor<13x16xf32>, %top: tensor<96x1xf32>,
                 %user_rows: tensor<?x24xi8>, %item_rows: tensor<?x20xi8>,
                 %user: tensor<?xi32>, %user_offsets: tensor<?xi32>,
                 %history: tensor<?xi32>, %history_offsets: tensor<?xi32>,
                 %item: tensor<?xi32>, %item_offsets: tensor<?xi32>) -> tensor<?x1xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %batch = tensor.dim %dense, %c0 : tensor<?x13xf32>

  %empty = tensor.empty(%batch) : tensor<?x16xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x16xf32>) -> tensor<?x16xf32>
  %layer = linalg.matmul ins(%dense, %bottom : tensor<?x13xf32>, tensor<13x16xf32>)
      outs(%zeros : tensor<?x16xf32>) -> tensor<?x16xf32>
  %hidden = arith.maximumf %layer, %zeros : tensor<?x16xf32>

  %users = rowq.dequantize_rowwise #users %user_rows : (tensor<?x24xi8>) -> tensor<?x16xf32>
  %items = rowq.dequantize_rowwise #items %item_rows : (tensor<?x20xi8>) -> tensor<?x32xf32>
  %a = rowq.embedding_bag <mean> %users indices(%user) offsets(%user_offsets)
      : (tensor<?x16xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x16xf32>
  %b = rowq.embedding_bag <mean> %items indices(%history) offsets(%history_offsets)
      : (tensor<?x32xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x32xf32>
  %c = rowq.embedding_bag <mean> %items indices(%item) offsets(%item_offsets)
      : (tensor<?x32xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x32xf32>
  %features = tensor.concat dim(1) %hidden, %a, %b, %c
      : (tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x32xf32>, tensor<?x32xf32>)
      -> tensor<?x96xf32>

  %column = tensor.empty(%batch) : tensor<?x1xf32>
  %start = linalg.fill ins(%zero : f32) outs(%column : tensor<?x1xf32>) -> tensor<?x1xf32>
  %scores = linalg.matmul ins(%features, %top : tensor<?x96xf32>, tensor<96x1xf32>)
      outs(%start : tensor<?x1xf32>) -> tensor<?x1xf32>
  return %scores : tensor<?x1xf32>
}
