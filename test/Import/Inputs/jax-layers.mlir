#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0, 0)>
#map2 = affine_map<(d0, d1) -> (d1, d0)>
#map3 = affine_map<(d0, d1, d2) -> (d2)>
#map4 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
module @jit_layers {
  func.func public @main(%arg0: tensor<16x16xi8>, %arg1: tensor<16x1xf32>, %arg2: tensor<16xf32>, %arg3: tensor<2x3x16xf32>) -> tensor<2x3x16xf32> {
    %cst = arith.constant 5.000000e-01 : f32
    %cst_0 = arith.constant 1.000000e+00 : f32
    %cst_1 = arith.constant 0.797884583 : f32
    %cst_2 = arith.constant 4.471500e-02 : f32
    %cst_3 = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<16x16xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<16x16xi8>) outs(%0 : tensor<16x16xf32>) {
    ^bb0(%in: i8, %out: f32):
      %26 = arith.sitofp %in : i8 to f32
      linalg.yield %26 : f32
    } -> tensor<16x16xf32>
    %2 = linalg.generic {indexing_maps = [#map1, #map], iterator_types = ["parallel", "parallel"]} ins(%arg1 : tensor<16x1xf32>) outs(%0 : tensor<16x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<16x16xf32>
    %3 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel"]} ins(%1, %2 : tensor<16x16xf32>, tensor<16x16xf32>) outs(%0 : tensor<16x16xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %26 = arith.mulf %in, %in_6 : f32
      linalg.yield %26 : f32
    } -> tensor<16x16xf32>
    %4 = linalg.generic {indexing_maps = [#map2, #map], iterator_types = ["parallel", "parallel"]} ins(%3 : tensor<16x16xf32>) outs(%0 : tensor<16x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<16x16xf32>
    %collapsed = tensor.collapse_shape %arg3 [[0, 1], [2]] : tensor<2x3x16xf32> into tensor<6x16xf32>
    %5 = tensor.empty() : tensor<6x16xf32>
    %6 = linalg.fill ins(%cst_3 : f32) outs(%5 : tensor<6x16xf32>) -> tensor<6x16xf32>
    %7 = linalg.matmul ins(%collapsed, %4 : tensor<6x16xf32>, tensor<16x16xf32>) outs(%6 : tensor<6x16xf32>) -> tensor<6x16xf32>
    %expanded = tensor.expand_shape %7 [[0, 1], [2]] output_shape [2, 3, 16] : tensor<6x16xf32> into tensor<2x3x16xf32>
    %8 = tensor.empty() : tensor<2x3x16xf32>
    %9 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg2 : tensor<16xf32>) outs(%8 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<2x3x16xf32>
    %10 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded, %9 : tensor<2x3x16xf32>, tensor<2x3x16xf32>) outs(%8 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %26 = arith.addf %in, %in_6 : f32
      linalg.yield %26 : f32
    } -> tensor<2x3x16xf32>
    %11 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%10 : tensor<2x3x16xf32>) outs(%8 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %26 = arith.mulf %in, %in : f32
      linalg.yield %26 : f32
    } -> tensor<2x3x16xf32>
    %12 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%11, %10 : tensor<2x3x16xf32>, tensor<2x3x16xf32>) outs(%8 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %26 = arith.mulf %in, %in_6 : f32
      linalg.yield %26 : f32
    } -> tensor<2x3x16xf32>
    %13 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%12 : tensor<2x3x16xf32>) outs(%8 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %26 = arith.mulf %in, %cst_2 : f32
      linalg.yield %26 : f32
    } -> tensor<2x3x16xf32>
    %14 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%10, %13 : tensor<2x3x16xf32>, tensor<2x3x16xf32>) outs(%8 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %26 = arith.addf %in, %in_6 : f32
      linalg.yield %26 : f32
    } -> tensor<2x3x16xf32>
    %15 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%14 : tensor<2x3x16xf32>) outs(%8 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %26 = arith.mulf %in, %cst_1 : f32
      linalg.yield %26 : f32
    } -> tensor<2x3x16xf32>
    %16 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%15 : tensor<2x3x16xf32>) outs(%8 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %26 = math.tanh %in : f32
      linalg.yield %26 : f32
    } -> tensor<2x3x16xf32>
    %17 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%16 : tensor<2x3x16xf32>) outs(%8 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %26 = arith.addf %in, %cst_0 : f32
      linalg.yield %26 : f32
    } -> tensor<2x3x16xf32>
    %18 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%17 : tensor<2x3x16xf32>) outs(%8 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %26 = arith.mulf %in, %cst : f32
      linalg.yield %26 : f32
    } -> tensor<2x3x16xf32>
    %19 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%10, %18 : tensor<2x3x16xf32>, tensor<2x3x16xf32>) outs(%8 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %26 = arith.mulf %in, %in_6 : f32
      linalg.yield %26 : f32
    } -> tensor<2x3x16xf32>
    %collapsed_4 = tensor.collapse_shape %19 [[0, 1], [2]] : tensor<2x3x16xf32> into tensor<6x16xf32>
    %20 = linalg.matmul ins(%collapsed_4, %4 : tensor<6x16xf32>, tensor<16x16xf32>) outs(%6 : tensor<6x16xf32>) -> tensor<6x16xf32>
    %expanded_5 = tensor.expand_shape %20 [[0, 1], [2]] output_shape [2, 3, 16] : tensor<6x16xf32> into tensor<2x3x16xf32>
    %21 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_5, %9 : tensor<2x3x16xf32>, tensor<2x3x16xf32>) outs(%8 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %26 = arith.addf %in, %in_6 : f32
      linalg.yield %26 : f32
    } -> tensor<2x3x16xf32>
    %22 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%21 : tensor<2x3x16xf32>) outs(%8 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %26 = arith.negf %in : f32
      linalg.yield %26 : f32
    } -> tensor<2x3x16xf32>
    %23 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%22 : tensor<2x3x16xf32>) outs(%8 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %26 = math.exp %in : f32
      linalg.yield %26 : f32
    } -> tensor<2x3x16xf32>
    %24 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%23 : tensor<2x3x16xf32>) outs(%8 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %26 = arith.addf %in, %cst_0 : f32
      linalg.yield %26 : f32
    } -> tensor<2x3x16xf32>
    %25 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%24 : tensor<2x3x16xf32>) outs(%8 : tensor<2x3x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %26 = arith.divf %cst_0, %in : f32
      linalg.yield %26 : f32
    } -> tensor<2x3x16xf32>
    return %25 : tensor<2x3x16xf32>
  }
}
