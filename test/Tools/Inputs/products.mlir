func.func @layer(%codes: tensor<?x4xi8>, %scales: tensor<?xf32>, %x: tensor<?x4xf32>,
                 %rows: tensor<?xi64>, %bias: tensor<?xf32>) -> tensor<?x?xf32> {
  %y = rowq.scaled_matmul %codes code <i8> scale(%scales) query(%x) precision <int8>
      rows(%rows) add(%bias) activation <silu>
      : (tensor<?x4xi8>, tensor<?xf32>, tensor<?x4xf32>, tensor<?xi64>, tensor<?xf32>)
      -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

func.func @nearest(%codes: tensor<?x4xi8>, %scales: tensor<?xf32>, %x: tensor<4xf32>)
    -> (tensor<3xf32>, tensor<3xi64>) {
  %distances, %rows = rowq.scaled_topk <l2> 3 %codes code <i8> scale(%scales) query(%x)
      : (tensor<?x4xi8>, tensor<?xf32>, tensor<4xf32>) -> (tensor<3xf32>, tensor<3xi64>)
  return %distances, %rows : tensor<3xf32>, tensor<3xi64>
}
