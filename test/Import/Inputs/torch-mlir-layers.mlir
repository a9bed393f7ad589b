#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0, 0)>
#map2 = affine_map<(d0, d1) -> (d1)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map4 = affine_map<(d0, d1, d2) -> (d2)>
module {
  func.func @main(%arg0: tensor<16x16xi8>, %arg1: tensor<16x1xf32>, %arg2: tensor<16xf32>, %arg3: tensor<2x3x16xf32>) -> tensor<2x3x16xf32> {
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 1.000000e+00 : f32
    %cst_1 = arith.constant 5.000000e-01 : f32
    %cst_2 = arith.constant 1.41421354 : f32
    %0 = tensor.empty() : tensor<16x16xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%arg0, %arg1 : tensor<16x16xi8>, tensor<16x1xf32>) outs(%0 : tensor<16x16xf32>) {
    ^bb0(%in: i8, %in_9: f32, %out: f32):
      %18 = arith.sitofp %in : i8 to f32
      %19 = arith.mulf %18, %in_9 : f32
      linalg.yield %19 : f32
    } -> tensor<16x16xf32>
    %collapsed = tensor.collapse_shape %arg3 [[0, 1], [2]] : tensor<2x3x16xf32> into tensor<6x16xf32>
    %transposed = linalg.transpose ins(%1 : tensor<16x16xf32>) outs(%0 : tensor<16x16xf32>) permutation = [1, 0] 
    %2 = tensor.empty() : tensor<6x16xf32>
    %3 = linalg.fill ins(%cst : f32) outs(%2 : tensor<6x16xf32>) -> tensor<6x16xf32>
    %4 = linalg.matmul ins(%collapsed, %transposed : tensor<6x16xf32>, tensor<16x16xf32>) outs(%3 : tensor<6x16xf32>) -> tensor<6x16xf32>
    %5 = linalg.generic {indexing_maps = [#map, #map2, #map], iterator_types = ["parallel", "parallel"]} ins(%4, %arg2 : tensor<6x16xf32>, tensor<16xf32>) outs(%2 : tensor<6x16xf32>) {
    ^bb0(%in: f32, %in_9: f32, %out: f32):
      %18 = arith.addf %in, %in_9 : f32
      linalg.yield %18 : f32
    } -> tensor<6x16xf32>
    %expanded = tensor.expand_shape %5 [[0, 1], [2]] output_shape [2, 3, 16] : tensor<6x16xf32> into tensor<2x3x16xf32>
    %6 = tensor.empty() : tensor<2x3x16xf32>
    %7 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded : tensor<2x3x16xf32>) outs(%6 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %18 = arith.divf %in, %cst_2 : f32
      %19 = math.erf %18 : f32
      %20 = arith.addf %19, %cst_0 : f32
      %21 = arith.mulf %20, %cst_1 : f32
      %22 = arith.mulf %in, %21 : f32
      linalg.yield %22 : f32
    } -> tensor<2x3x16xf32>
    %collapsed_3 = tensor.collapse_shape %7 [[0, 1], [2]] : tensor<2x3x16xf32> into tensor<6x16xf32>
    %8 = linalg.matmul ins(%collapsed_3, %transposed : tensor<6x16xf32>, tensor<16x16xf32>) outs(%3 : tensor<6x16xf32>) -> tensor<6x16xf32>
    %9 = linalg.generic {indexing_maps = [#map, #map2, #map], iterator_types = ["parallel", "parallel"]} ins(%8, %arg2 : tensor<6x16xf32>, tensor<16xf32>) outs(%2 : tensor<6x16xf32>) {
    ^bb0(%in: f32, %in_9: f32, %out: f32):
      %18 = arith.addf %in, %in_9 : f32
      linalg.yield %18 : f32
    } -> tensor<6x16xf32>
    %expanded_4 = tensor.expand_shape %9 [[0, 1], [2]] output_shape [2, 3, 16] : tensor<6x16xf32> into tensor<2x3x16xf32>
    %10 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_4 : tensor<2x3x16xf32>) outs(%6 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %18 = arith.negf %in : f32
      %19 = math.exp %18 : f32
      %20 = arith.addf %19, %cst_0 : f32
      %21 = arith.divf %cst_0, %20 : f32
      linalg.yield %21 : f32
    } -> tensor<2x3x16xf32>
    %11 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_4, %10 : tensor<2x3x16xf32>, tensor<2x3x16xf32>) outs(%6 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %in_9: f32, %out: f32):
      %18 = arith.mulf %in, %in_9 : f32
      linalg.yield %18 : f32
    } -> tensor<2x3x16xf32>
    %12 = tensor.empty() : tensor<16x16xi8>
    %transposed_5 = linalg.transpose ins(%arg0 : tensor<16x16xi8>) outs(%12 : tensor<16x16xi8>) permutation = [1, 0] 
    %13 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%transposed_5 : tensor<16x16xi8>) outs(%0 : tensor<16x16xf32>) {
    ^bb0(%in: i8, %out: f32):
      %18 = arith.sitofp %in : i8 to f32
      linalg.yield %18 : f32
    } -> tensor<16x16xf32>
    %collapsed_6 = tensor.collapse_shape %11 [[0, 1], [2]] : tensor<2x3x16xf32> into tensor<6x16xf32>
    %14 = linalg.matmul ins(%collapsed_6, %13 : tensor<6x16xf32>, tensor<16x16xf32>) outs(%3 : tensor<6x16xf32>) -> tensor<6x16xf32>
    %expanded_7 = tensor.expand_shape %14 [[0, 1], [2]] output_shape [2, 3, 16] : tensor<6x16xf32> into tensor<2x3x16xf32>
    %collapsed_8 = tensor.collapse_shape %arg1 [[0, 1]] : tensor<16x1xf32> into tensor<16xf32>
    %15 = linalg.generic {indexing_maps = [#map3, #map4, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_7, %collapsed_8 : tensor<2x3x16xf32>, tensor<16xf32>) outs(%6 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %in_9: f32, %out: f32):
      %18 = arith.mulf %in, %in_9 : f32
      linalg.yield %18 : f32
    } -> tensor<2x3x16xf32>
    %16 = linalg.generic {indexing_maps = [#map3, #map4, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%15, %arg2 : tensor<2x3x16xf32>, tensor<16xf32>) outs(%6 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %in_9: f32, %out: f32):
      %18 = arith.addf %in, %in_9 : f32
      linalg.yield %18 : f32
    } -> tensor<2x3x16xf32>
    %17 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%16 : tensor<2x3x16xf32>) outs(%6 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %18 = arith.cmpf ugt, %in, %cst : f32
      %19 = arith.select %18, %in, %cst : f32
      linalg.yield %19 : f32
    } -> tensor<2x3x16xf32>
    return %17 : tensor<2x3x16xf32>
  }
}
