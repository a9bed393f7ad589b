// Two kernels with a temporary between them, and a scalar argument.
func.func @pool(%rows: tensor<?x12xi8>, %indices: tensor<?x3xi32>, %factor: f32) -> tensor<?x8xi8> {
  %scale = tensor.from_elements %factor : tensor<f32>
  %sums = rowq.scaled_embedding_bag <sum> %rows format <int8, columns = 4> indices(%indices)
      : (tensor<?x12xi8>, tensor<?x3xi32>) -> tensor<?x4xf32>
  %packed = rowq.quantize_rowwise <code = e4m3, columns = 4, params = f32> %sums scale_ub(%scale)
      : (tensor<?x4xf32>, tensor<f32>) -> tensor<?x8xi8>
  return %packed : tensor<?x8xi8>
}
