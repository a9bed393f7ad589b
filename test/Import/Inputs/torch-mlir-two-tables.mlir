#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> ()>
#map2 = affine_map<(d0, d1, d2) -> (d1)>
#map3 = affine_map<(d0, d1, d2) -> (d0)>
#map4 = affine_map<(d0, d1, d2) -> (d0, d2)>
module {
  func.func @main(%arg0: tensor<10x64xi8>, %arg1: tensor<10x16xi8>, %arg2: tensor<f32>, %arg3: tensor<f32>, %arg4: tensor<7xi64>, %arg5: tensor<3xi64>, %arg6: tensor<80x4xf32>) -> tensor<3x4xf32> {
    %c0 = arith.constant 0 : index
    %cst = arith.constant 0.000000e+00 : f32
    %c1_i64 = arith.constant 1 : i64
    %c3_i64 = arith.constant 3 : i64
    %c7_i64 = arith.constant 7 : i64
    %0 = tensor.empty() : tensor<10x64xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<10x64xi8>) outs(%0 : tensor<10x64xf32>) {
    ^bb0(%in: i8, %out: f32):
      %16 = arith.sitofp %in : i8 to f32
      linalg.yield %16 : f32
    } -> tensor<10x64xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%1, %arg2 : tensor<10x64xf32>, tensor<f32>) outs(%0 : tensor<10x64xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %16 = arith.mulf %in, %in_0 : f32
      linalg.yield %16 : f32
    } -> tensor<10x64xf32>
    %3 = tensor.empty() : tensor<3x64xf32>
    %4 = linalg.fill ins(%cst : f32) outs(%3 : tensor<3x64xf32>) -> tensor<3x64xf32>
    %5 = linalg.generic {indexing_maps = [#map2, #map3, #map4], iterator_types = ["parallel", "reduction", "parallel"]} ins(%arg4, %arg5 : tensor<7xi64>, tensor<3xi64>) outs(%4 : tensor<3x64xf32>) {
    ^bb0(%in: i64, %in_0: i64, %out: f32):
      %16 = linalg.index 0 : index
      %17 = arith.index_cast %16 : index to i64
      %18 = arith.addi %17, %c1_i64 : i64
      %19 = arith.index_cast %18 : i64 to index
      %20 = arith.cmpi eq, %18, %c3_i64 : i64
      %21 = arith.select %20, %c0, %19 : index
      %extracted = tensor.extract %arg5[%21] : tensor<3xi64>
      %22 = arith.select %20, %c7_i64, %extracted : i64
      %23 = linalg.index 1 : index
      %24 = arith.index_cast %23 : index to i64
      %25 = arith.cmpi slt, %in_0, %24 : i64
      %26 = arith.cmpi eq, %in_0, %24 : i64
      %27 = arith.ori %25, %26 : i1
      %28 = arith.cmpi slt, %24, %22 : i64
      %29 = arith.andi %27, %28 : i1
      %30 = arith.index_cast %in : i64 to index
      %31 = linalg.index 2 : index
      %extracted_1 = tensor.extract %2[%30, %31] : tensor<10x64xf32>
      %32 = arith.addf %extracted_1, %out : f32
      %33 = arith.select %29, %32, %out : f32
      linalg.yield %33 : f32
    } -> tensor<3x64xf32>
    %6 = tensor.empty() : tensor<10x16xf32>
    %7 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%arg1 : tensor<10x16xi8>) outs(%6 : tensor<10x16xf32>) {
    ^bb0(%in: i8, %out: f32):
      %16 = arith.sitofp %in : i8 to f32
      linalg.yield %16 : f32
    } -> tensor<10x16xf32>
    %8 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%7, %arg3 : tensor<10x16xf32>, tensor<f32>) outs(%6 : tensor<10x16xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %16 = arith.mulf %in, %in_0 : f32
      linalg.yield %16 : f32
    } -> tensor<10x16xf32>
    %9 = tensor.empty() : tensor<3x16xf32>
    %10 = linalg.fill ins(%cst : f32) outs(%9 : tensor<3x16xf32>) -> tensor<3x16xf32>
    %11 = linalg.generic {indexing_maps = [#map2, #map3, #map4], iterator_types = ["parallel", "reduction", "parallel"]} ins(%arg4, %arg5 : tensor<7xi64>, tensor<3xi64>) outs(%10 : tensor<3x16xf32>) {
    ^bb0(%in: i64, %in_0: i64, %out: f32):
      %16 = linalg.index 0 : index
      %17 = arith.index_cast %16 : index to i64
      %18 = arith.addi %17, %c1_i64 : i64
      %19 = arith.index_cast %18 : i64 to index
      %20 = arith.cmpi eq, %18, %c3_i64 : i64
      %21 = arith.select %20, %c0, %19 : index
      %extracted = tensor.extract %arg5[%21] : tensor<3xi64>
      %22 = arith.select %20, %c7_i64, %extracted : i64
      %23 = linalg.index 1 : index
      %24 = arith.index_cast %23 : index to i64
      %25 = arith.cmpi slt, %in_0, %24 : i64
      %26 = arith.cmpi eq, %in_0, %24 : i64
      %27 = arith.ori %25, %26 : i1
      %28 = arith.cmpi slt, %24, %22 : i64
      %29 = arith.andi %27, %28 : i1
      %30 = arith.index_cast %in : i64 to index
      %31 = linalg.index 2 : index
      %extracted_1 = tensor.extract %8[%30, %31] : tensor<10x16xf32>
      %32 = arith.addf %extracted_1, %out : f32
      %33 = arith.select %29, %32, %out : f32
      linalg.yield %33 : f32
    } -> tensor<3x16xf32>
    %concat = tensor.concat dim(1) %5, %11 : (tensor<3x64xf32>, tensor<3x16xf32>) -> tensor<3x80xf32>
    %12 = tensor.empty() : tensor<3x4xf32>
    %13 = linalg.fill ins(%cst : f32) outs(%12 : tensor<3x4xf32>) -> tensor<3x4xf32>
    %14 = linalg.matmul ins(%concat, %arg6 : tensor<3x80xf32>, tensor<80x4xf32>) outs(%13 : tensor<3x4xf32>) -> tensor<3x4xf32>
    %15 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%14 : tensor<3x4xf32>) outs(%12 : tensor<3x4xf32>) {
    ^bb0(%in: f32, %out: f32):
      %16 = arith.cmpf ugt, %in, %cst : f32
      %17 = arith.select %16, %in, %cst : f32
      linalg.yield %17 : f32
    } -> tensor<3x4xf32>
    return %15 : tensor<3x4xf32>
  }
}
