#map = affine_map<(d0, d1, d2) -> (d1)>
#map1 = affine_map<(d0, d1, d2) -> (d0)>
#map2 = affine_map<(d0, d1, d2) -> (d0, d2)>
module {
  func.func @main(%arg0: tensor<10x64xf32>, %arg1: tensor<7xi64>, %arg2: tensor<1xi64>) -> tensor<1x64xf32> {
    %cst = arith.constant 0.000000e+00 : f32
    %c7_i64 = arith.constant 7 : i64
    %0 = tensor.empty() : tensor<1x64xf32>
    %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<1x64xf32>) -> tensor<1x64xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "reduction", "parallel"]} ins(%arg1, %arg2 : tensor<7xi64>, tensor<1xi64>) outs(%1 : tensor<1x64xf32>) {
    ^bb0(%in: i64, %in_0: i64, %out: f32):
      %3 = linalg.index 1 : index
      %4 = arith.index_cast %3 : index to i64
      %5 = arith.cmpi slt, %in_0, %4 : i64
      %6 = arith.cmpi eq, %in_0, %4 : i64
      %7 = arith.ori %5, %6 : i1
      %8 = arith.cmpi slt, %4, %c7_i64 : i64
      %9 = arith.andi %7, %8 : i1
      %10 = arith.index_cast %in : i64 to index
      %11 = linalg.index 2 : index
      %extracted = tensor.extract %arg0[%10, %11] : tensor<10x64xf32>
      %12 = arith.addf %extracted, %out : f32
      %13 = arith.select %9, %12, %out : f32
      linalg.yield %13 : f32
    } -> tensor<1x64xf32>
    return %2 : tensor<1x64xf32>
  }
}
