// RUN: rowq-opt %s --rowq-fuse | FileCheck %s

!codes = tensor<?x8xi8>
func.func @f(%codes: !codes, %scale: tensor<f32>, %indices: tensor<?xi64>, %offsets: tensor<4xi64>)
    -> tensor<4x8xf32> {
  %table = rowq.dequantize <i8> %codes, %scale : (!codes, tensor<f32>) -> tensor<?x8xf32>
  %y = rowq.embedding_bag <sum> %table indices(%indices) offsets(%offsets)
      : (tensor<?x8xf32>, tensor<?xi64>, tensor<4xi64>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK:      %0 = rowq.scaled_embedding_bag <sum> %arg0 code <i8> scale(%arg1) indices(%arg2) offsets(%arg3) : {{.*}}
