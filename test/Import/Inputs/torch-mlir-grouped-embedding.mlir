#map = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map2 = affine_map<(d0, d1) -> (d0)>
#map3 = affine_map<(d0, d1) -> (d0, d1)>
module {
  func.func @main(%arg0: tensor<?x64xi8>, %arg1: tensor<?x4x1xf32>, %arg2: tensor<?xi64>) -> tensor<?x64xf32> {
    %c0_i64 = arith.constant 0 : i64
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %arg0, %c0 : tensor<?x64xi8>
    %expanded = tensor.expand_shape %arg0 [[0], [1, 2]] output_shape [%dim, 4, 16] : tensor<?x64xi8> into tensor<?x4x16xi8>
    %0 = tensor.empty(%dim) : tensor<?x4x16xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded : tensor<?x4x16xi8>) outs(%0 : tensor<?x4x16xf32>) {
    ^bb0(%in: i8, %out: f32):
      %6 = arith.sitofp %in : i8 to f32
      linalg.yield %6 : f32
    } -> tensor<?x4x16xf32>
    %dim_0 = tensor.dim %arg1, %c0 : tensor<?x4x1xf32>
    %2 = arith.cmpi eq, %dim, %dim_0 : index
    cf.assert %2, "mismatched size for broadcast"
    %3 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%1, %arg1 : tensor<?x4x16xf32>, tensor<?x4x1xf32>) outs(%0 : tensor<?x4x16xf32>) {
    ^bb0(%in: f32, %in_2: f32, %out: f32):
      %6 = arith.mulf %in, %in_2 : f32
      linalg.yield %6 : f32
    } -> tensor<?x4x16xf32>
    %collapsed = tensor.collapse_shape %3 [[0], [1, 2]] : tensor<?x4x16xf32> into tensor<?x64xf32>
    %dim_1 = tensor.dim %arg2, %c0 : tensor<?xi64>
    %4 = tensor.empty(%dim_1) : tensor<?x64xf32>
    %5 = linalg.generic {indexing_maps = [#map2, #map3], iterator_types = ["parallel", "parallel"]} ins(%arg2 : tensor<?xi64>) outs(%4 : tensor<?x64xf32>) {
    ^bb0(%in: i64, %out: f32):
      %6 = arith.index_cast %in : i64 to index
      %7 = linalg.index 1 : index
      %8 = arith.cmpi slt, %6, %dim : index
      cf.assert %8, "index must be smaller than dim size"
      %9 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %9, "index must be larger or equal to 0"
      %extracted = tensor.extract %collapsed[%6, %7] : tensor<?x64xf32>
      linalg.yield %extracted : f32
    } -> tensor<?x64xf32>
    return %5 : tensor<?x64xf32>
  }
}
