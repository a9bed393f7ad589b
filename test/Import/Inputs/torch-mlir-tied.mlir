#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0, 0)>
#map2 = affine_map<(d0, d1) -> (d0)>
module {
  func.func @main(%arg0: tensor<10x64xi8>, %arg1: tensor<10x1xf32>, %arg2: tensor<10x1xf32>, %arg3: tensor<7xi64>, %arg4: tensor<3xi64>) -> tensor<7x3xf32> {
    %c10 = arith.constant 10 : index
    %c0_i64 = arith.constant 0 : i64
    %c10_i64 = arith.constant 10 : i64
    %cst = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<10x64xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<10x64xi8>) outs(%0 : tensor<10x64xf32>) {
    ^bb0(%in: i8, %out: f32):
      %12 = arith.sitofp %in : i8 to f32
      linalg.yield %12 : f32
    } -> tensor<10x64xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%1, %arg1 : tensor<10x64xf32>, tensor<10x1xf32>) outs(%0 : tensor<10x64xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %12 = arith.mulf %in, %in_0 : f32
      linalg.yield %12 : f32
    } -> tensor<10x64xf32>
    %3 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%2, %arg2 : tensor<10x64xf32>, tensor<10x1xf32>) outs(%0 : tensor<10x64xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %12 = arith.addf %in, %in_0 : f32
      linalg.yield %12 : f32
    } -> tensor<10x64xf32>
    %4 = tensor.empty() : tensor<7x64xf32>
    %5 = linalg.generic {indexing_maps = [#map2, #map], iterator_types = ["parallel", "parallel"]} ins(%arg3 : tensor<7xi64>) outs(%4 : tensor<7x64xf32>) {
    ^bb0(%in: i64, %out: f32):
      %12 = arith.index_cast %in : i64 to index
      %13 = linalg.index 1 : index
      %14 = arith.cmpi slt, %12, %c10 : index
      cf.assert %14, "index must be smaller than dim size"
      %15 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %15, "index must be larger or equal to 0"
      %extracted = tensor.extract %3[%12, %13] : tensor<10x64xf32>
      linalg.yield %extracted : f32
    } -> tensor<7x64xf32>
    %6 = tensor.empty() : tensor<3x64xf32>
    %7 = linalg.generic {indexing_maps = [#map2, #map], iterator_types = ["parallel", "parallel"]} ins(%arg4 : tensor<3xi64>) outs(%6 : tensor<3x64xf32>) {
    ^bb0(%in: i64, %out: f32):
      %12 = arith.cmpi slt, %in, %c0_i64 : i64
      %13 = arith.addi %in, %c10_i64 : i64
      %14 = arith.select %12, %13, %in : i64
      %15 = arith.index_cast %14 : i64 to index
      %16 = linalg.index 1 : index
      %extracted = tensor.extract %3[%15, %16] : tensor<10x64xf32>
      linalg.yield %extracted : f32
    } -> tensor<3x64xf32>
    %8 = tensor.empty() : tensor<64x3xf32>
    %transposed = linalg.transpose ins(%7 : tensor<3x64xf32>) outs(%8 : tensor<64x3xf32>) permutation = [1, 0] 
    %9 = tensor.empty() : tensor<7x3xf32>
    %10 = linalg.fill ins(%cst : f32) outs(%9 : tensor<7x3xf32>) -> tensor<7x3xf32>
    %11 = linalg.matmul ins(%5, %transposed : tensor<7x64xf32>, tensor<64x3xf32>) outs(%10 : tensor<7x3xf32>) -> tensor<7x3xf32>
    return %11 : tensor<7x3xf32>
  }
}
