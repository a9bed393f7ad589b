func.func @pool(%rows: tensor<?x12xi8>, %indices: tensor<?xi32>,
                %offsets: tensor<?xi32>, %weights: tensor<?xf32>) -> tensor<?x4xf32> {
  %table = rowq.dequantize_rowwise <int8, columns = 4> %rows
      : (tensor<?x12xi8>) -> tensor<?x4xf32>
  %pooled = rowq.embedding_bag <sum> %table indices(%indices) offsets(%offsets) weights(%weights)
      : (tensor<?x4xf32>, tensor<?xi32>, tensor<?xi32>, tensor<?xf32>) -> tensor<?x4xf32>
  return %pooled : tensor<?x4xf32>
}

func.func @pack(%x: tensor<?x4xf32>) -> tensor<?x12xi8> {
  %rows = rowq.quantize_rowwise <int8, columns = 4> %x check
      : (tensor<?x4xf32>) -> tensor<?x12xi8>
  return %rows : tensor<?x12xi8>
}

// Takes scalars, and needs a temporary of `size` elements.
func.func @count(%size: index, %step: f32) -> f32 {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %empty = tensor.empty(%size) : tensor<?xf32>
  %steps = linalg.fill ins(%step : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
  %sum = linalg.reduce { arith.addf } ins(%steps : tensor<?xf32>) outs(%zero : tensor<f32>)
      dimensions = [0]
  %result = tensor.extract %sum[] : tensor<f32>
  return %result : f32
}
