// RUN: rowq-opt %s --split-input-file --convert-rowq-to-portable-linalg --mlir-print-local-scope \
// RUN:   | FileCheck %s

// What an indexing map can say is an input, so that a host can fuse it.
// CHECK-LABEL: @per_token
// CHECK:       linalg.generic
// CHECK-SAME:    (d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, 0)>, affine_map<(d0, d1) -> (d0, d1)>]
// CHECK-SAME:    ins(%arg0, %arg1 :
// CHECK-NEXT:  ^bb0
// CHECK-NEXT:    arith.sitofp
// CHECK-NEXT:    arith.mulf
// CHECK-NEXT:    linalg.yield
func.func @per_token(%x: tensor<?x64xi8>, %s: tensor<?x1xf32>) -> tensor<?x64xf32> {
  %0 = rowq.dequantize <i8> %x, %s block [1, ?] : (tensor<?x64xi8>, tensor<?x1xf32>) -> tensor<?x64xf32>
  return %0 : tensor<?x64xf32>
}

// -----

// CHECK-LABEL: @per_group
// CHECK:       linalg.generic {{.*}} ins(%arg0 : tensor<?x40xi8>)
// CHECK:         %[[GROUP:.*]] = arith.divui %{{.*}}, %c16
// CHECK-NEXT:    tensor.extract %arg1[%{{.*}}, %[[GROUP]]]
func.func @per_group(%x: tensor<?x40xi8>, %s: tensor<?x3xf32>) -> tensor<?x40xf32> {
  %0 = rowq.dequantize <i8> %x, %s block [1, 16] : (tensor<?x40xi8>, tensor<?x3xf32>) -> tensor<?x40xf32>
  return %0 : tensor<?x40xf32>
}

// -----

// A product is a reduction that decodes as it goes. A tiling is ignored.
// CHECK-LABEL: @product
// CHECK-NOT:   tensor<512x64xf32>
// CHECK:       linalg.fill
// CHECK-NEXT:  %[[SUMS:.*]] = linalg.generic {{.*}} ["parallel", "parallel", "reduction"]} ins(%arg1 :
// CHECK:         tensor.extract %arg0
// CHECK:         math.fma
// CHECK:       return %[[SUMS]]
func.func @product(%rows: tensor<512x36xi8>, %x: tensor<?x64xf32>) -> tensor<?x512xf32> {
  %0 = rowq.scaled_matmul %rows format <q4_0, columns = 64> query(%x)
      {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 4>}
      : (tensor<512x36xi8>, tensor<?x64xf32>) -> tensor<?x512xf32>
  return %0 : tensor<?x512xf32>
}

// -----

// Indices that are promised to be good need no reduction and no branch.
// CHECK-LABEL: @unchecked
// CHECK-NOT:   "reduction"
// CHECK-NOT:   scf.
// CHECK:       return
func.func @unchecked(%table: tensor<?x8xf32>, %i: tensor<?xi64>) -> tensor<?x8xf32> {
  %0 = rowq.embedding_bag <none> %table indices(%i) bounds <unchecked>
      : (tensor<?x8xf32>, tensor<?xi64>) -> tensor<?x8xf32>
  return %0 : tensor<?x8xf32>
}

// -----

// A product that must be rounded before it is added is not the sum's operand.
// CHECK-LABEL: @two_roundings
// CHECK:       %[[PRODUCT:.*]] = arith.mulf
// CHECK:       %[[KEPT:.*]] = arith.select %{{.*}}, %{{.*}}, %[[PRODUCT]]
// CHECK-NEXT:  arith.addf %[[KEPT]]
// CHECK-NOT:   arith.truncf
func.func @two_roundings(%rows: tensor<?x32xi8>, %s: tensor<?x1xf32>, %b: tensor<?x1xf32>) -> tensor<?x64xbf16> {
  %0 = rowq.dequantize_rowwise <mlx_int4, columns = 64, group = 64, scale = f32, bias> %rows, %s, %b
      : (tensor<?x32xi8>, tensor<?x1xf32>, tensor<?x1xf32>) -> tensor<?x64xbf16>
  return %0 : tensor<?x64xbf16>
}
