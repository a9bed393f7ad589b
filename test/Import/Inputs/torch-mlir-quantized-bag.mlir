#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0, 0)>
#map2 = affine_map<(d0, d1, d2) -> (d1)>
#map3 = affine_map<(d0, d1, d2) -> (d0)>
#map4 = affine_map<(d0, d1, d2) -> (d0, d2)>
module {
  func.func @main(%arg0: tensor<?x64xi8>, %arg1: tensor<?x1xf32>, %arg2: tensor<?x1xi8>, %arg3: tensor<?xi64>, %arg4: tensor<?xi64>) -> tensor<?x64xf32> {
    %c1_i64 = arith.constant 1 : i64
    %c0 = arith.constant 0 : index
    %cst = arith.constant 0.000000e+00 : f32
    %dim = tensor.dim %arg0, %c0 : tensor<?x64xi8>
    %0 = tensor.empty(%dim) : tensor<?x64xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<?x64xi8>) outs(%0 : tensor<?x64xf32>) {
    ^bb0(%in: i8, %out: f32):
      %11 = arith.uitofp %in : i8 to f32
      linalg.yield %11 : f32
    } -> tensor<?x64xf32>
    %dim_0 = tensor.dim %arg2, %c0 : tensor<?x1xi8>
    %2 = tensor.empty(%dim_0) : tensor<?x1xf32>
    %3 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%arg2 : tensor<?x1xi8>) outs(%2 : tensor<?x1xf32>) {
    ^bb0(%in: i8, %out: f32):
      %11 = arith.uitofp %in : i8 to f32
      linalg.yield %11 : f32
    } -> tensor<?x1xf32>
    %4 = arith.cmpi eq, %dim, %dim_0 : index
    cf.assert %4, "mismatched size for broadcast"
    %5 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%1, %3 : tensor<?x64xf32>, tensor<?x1xf32>) outs(%0 : tensor<?x64xf32>) {
    ^bb0(%in: f32, %in_4: f32, %out: f32):
      %11 = arith.subf %in, %in_4 : f32
      linalg.yield %11 : f32
    } -> tensor<?x64xf32>
    %dim_1 = tensor.dim %arg1, %c0 : tensor<?x1xf32>
    %6 = arith.cmpi eq, %dim, %dim_1 : index
    cf.assert %6, "mismatched size for broadcast"
    %7 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%5, %arg1 : tensor<?x64xf32>, tensor<?x1xf32>) outs(%0 : tensor<?x64xf32>) {
    ^bb0(%in: f32, %in_4: f32, %out: f32):
      %11 = arith.mulf %in, %in_4 : f32
      linalg.yield %11 : f32
    } -> tensor<?x64xf32>
    %dim_2 = tensor.dim %arg4, %c0 : tensor<?xi64>
    %8 = tensor.empty(%dim_2) : tensor<?x64xf32>
    %9 = linalg.fill ins(%cst : f32) outs(%8 : tensor<?x64xf32>) -> tensor<?x64xf32>
    %dim_3 = tensor.dim %arg3, %c0 : tensor<?xi64>
    %10 = linalg.generic {indexing_maps = [#map2, #map3, #map4], iterator_types = ["parallel", "reduction", "parallel"]} ins(%arg3, %arg4 : tensor<?xi64>, tensor<?xi64>) outs(%9 : tensor<?x64xf32>) {
    ^bb0(%in: i64, %in_4: i64, %out: f32):
      %11 = linalg.index 0 : index
      %12 = arith.index_cast %11 : index to i64
      %13 = arith.addi %12, %c1_i64 : i64
      %14 = arith.index_cast %13 : i64 to index
      %15 = arith.index_cast %dim_2 : index to i64
      %16 = arith.cmpi eq, %15, %13 : i64
      %17 = arith.select %16, %c0, %14 : index
      %extracted = tensor.extract %arg4[%17] : tensor<?xi64>
      %18 = arith.index_cast %dim_3 : index to i64
      %19 = arith.select %16, %18, %extracted : i64
      %20 = linalg.index 1 : index
      %21 = arith.index_cast %20 : index to i64
      %22 = arith.cmpi slt, %in_4, %21 : i64
      %23 = arith.cmpi eq, %in_4, %21 : i64
      %24 = arith.ori %22, %23 : i1
      %25 = arith.cmpi slt, %21, %19 : i64
      %26 = arith.andi %24, %25 : i1
      %27 = arith.index_cast %in : i64 to index
      %28 = linalg.index 2 : index
      %extracted_5 = tensor.extract %7[%27, %28] : tensor<?x64xf32>
      %29 = arith.addf %extracted_5, %out : f32
      %30 = arith.select %26, %29, %out : f32
      linalg.yield %30 : f32
    } -> tensor<?x64xf32>
    return %10 : tensor<?x64xf32>
  }
}
