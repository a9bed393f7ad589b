// RUN: rowq-opt %s --convert-rowq-to-linalg --canonicalize --cse \
// RUN:   | FileCheck %s --implicit-check-not=rowq. \
// RUN:     --implicit-check-not='{{(add|sub|mul|div)f .* fastmath}}' \
// RUN:     --implicit-check-not=rowq_kernel.report --implicit-check-not=math.fma

#tiling = #rowq_kernel.tiling<vector = 8, grain = 1024>

// One task finds a row's extremes and then writes its codes, scale and bias.
// CHECK-LABEL: @quantize_int8
// CHECK:       scf.for %{{.*}} = %c0 to %c32 step %c8 {{.*}} -> (tensor<8xi32>, tensor<8xi32>)
// CHECK-NOT:   scf.forall
// CHECK:       scf.for %[[COLUMN:.*]] = %c0 to %c32 step %c8
// CHECK:         arith.subf %in
// CHECK:         tensor.insert_slice %{{.*}}[%[[ROW:.*]], %[[COLUMN]]] [1, 8]
// CHECK:       tensor.insert_slice %{{.*}}[%[[ROW]], 32] [1, 4]
// CHECK:       tensor.insert_slice %{{.*}}[%[[ROW]], 36] [1, 4]
func.func @quantize_int8(%x: tensor<?x32xf32>) -> tensor<?x40xi8> {
  %0 = rowq.quantize_rowwise <int8, columns = 32> %x {rowq_kernel.tiling = #tiling}
      : (tensor<?x32xf32>) -> tensor<?x40xi8>
  return %0 : tensor<?x40xi8>
}

// Two halves, four bytes of codes, and zeros up to the alignment.
// CHECK-LABEL: @quantize_tbe_int4
// CHECK:       rowq_kernel.report 5
// CHECK:       rowq_kernel.reinterpret %{{.*}} : tensor<8xi8> to tensor<4xi16>
// CHECK:       tensor.insert_slice %{{.*}}, 4] [1, 4]
// CHECK:       tensor.insert_slice %{{.*}}, 0] [1, 2]
// CHECK:       tensor.insert_slice %{{.*}}, 2] [1, 2]
// CHECK:       %[[ZEROS:.*]] = linalg.fill ins(%c0_i8
// CHECK:       tensor.insert_slice %[[ZEROS]] into %{{.*}}, 8] [1, 8]
func.func @quantize_tbe_int4(%x: tensor<?x8xf32>) -> tensor<?x16xi8> {
  %0 = rowq.quantize_rowwise <tbe_int4, columns = 8, align = 16> %x check {rowq_kernel.tiling = #tiling}
      : (tensor<?x8xf32>) -> tensor<?x16xi8>
  return %0 : tensor<?x16xi8>
}

// CHECK-LABEL: @quantize_fp8
// CHECK:       %[[LARGEST:.*]] = arith.constant 4.480000e+02
// CHECK:       %[[BOUND:.*]] = tensor.extract %arg1[]
// CHECK:       %[[BOUNDED:.*]] = arith.{{min.*|select .*,}} %[[BOUND]]
// CHECK:       %[[FACTOR:.*]] = arith.divf %[[LARGEST]], %[[BOUNDED]]
// CHECK:       %[[SCALED:.*]] = arith.mulf %in, %[[FACTOR]]
// CHECK-NEXT:  rowq_kernel.to_fp8 %[[SCALED]]
func.func @quantize_fp8(%x: tensor<?x8xf32>, %bound: tensor<f32>)
    -> (tensor<?x8xf8E4M3FN>, tensor<?xf32>) {
  %0:2 = rowq.quantize_rowwise <fp8, columns = 8> %x scale_ub(%bound) {rowq_kernel.tiling = #tiling}
      : (tensor<?x8xf32>, tensor<f32>) -> (tensor<?x8xf8E4M3FN>, tensor<?xf32>)
  return %0#0, %0#1 : tensor<?x8xf8E4M3FN>, tensor<?xf32>
}

// Scale and bias are one word. The formula has an fma, and so does the code.
// CHECK-LABEL: @dequantize_int4
// CHECK:       tensor.extract_slice %arg0[%[[ROW:.*]], 4] [1, 4]
// CHECK:       tensor.extract_slice %arg0[%[[ROW]], 0] [1, 4]
// CHECK:       %[[LOW:.*]] = linalg.generic
// CHECK:         arith.andi %in, %c15_i8
// CHECK:       %[[HIGH:.*]] = linalg.generic
// CHECK:         arith.shrui %in, %c4_i8
// CHECK:       rowq_kernel.interleave %[[LOW]], %[[HIGH]]
// CHECK:         math.fma
func.func @dequantize_int4(%rows: tensor<?x8xi8>) -> tensor<?x8xf32> {
  %0 = rowq.dequantize_rowwise <int4, columns = 8> %rows {rowq_kernel.tiling = #tiling}
      : (tensor<?x8xi8>) -> tensor<?x8xf32>
  return %0 : tensor<?x8xf32>
}

// Codes are clamped, so that none reaches into its neighbour, and stored with 8 added.
// CHECK-LABEL: @pack
// CHECK-DAG:   arith.maxsi %{{.*}}, %c-8_i8
// CHECK-DAG:   arith.minsi %{{.*}}, %c7_i8
// CHECK:       arith.addi %in, %c8_i8
// CHECK:       tensor.insert_slice %{{.*}}, 0] [1, 4]
func.func @pack(%codes: tensor<?x8xi8>) -> tensor<?x4xi8> {
  %0 = rowq.pack_rows <et_int4, columns = 8> %codes {rowq_kernel.tiling = #tiling}
      : (tensor<?x8xi8>) -> tensor<?x4xi8>
  return %0 : tensor<?x4xi8>
}

// CHECK-LABEL: @unpack_high_first
// CHECK:       %[[HIGH:.*]] = linalg.generic
// CHECK:         arith.shrui %in, %c4_i8
// CHECK:       %[[LOW:.*]] = linalg.generic
// CHECK:         arith.andi %in, %c15_i8
// CHECK:       rowq_kernel.interleave %[[HIGH]], %[[LOW]]
func.func @unpack_high_first(%rows: tensor<?x4xi8>) -> tensor<?x8xi8> {
  %0 = rowq.unpack_rows <et_int4, columns = 8> %rows {rowq_kernel.tiling = #tiling}
      : (tensor<?x4xi8>) -> tensor<?x8xi8>
  return %0 : tensor<?x8xi8>
}

// The codes move as they are. The parameters may overflow f16.
// CHECK-LABEL:   @repack
// CHECK-COUNT-2: arith.truncf %{{.*}} : f32 to f16
// CHECK:         rowq_kernel.report 5
// CHECK:         %[[CODES:.*]] = tensor.extract_slice %arg0[%{{.*}}, 0] [1, 8]
// CHECK-NEXT:    tensor.insert_slice %[[CODES]] into %{{.*}}, 4] [1, 8]
func.func @repack(%rows: tensor<?x16xi8>) -> tensor<?x12xi8> {
  %0 = rowq.repack_rows <int8, columns = 8> %rows to <tbe_int8, columns = 8> check
      {rowq_kernel.tiling = #tiling} : (tensor<?x16xi8>) -> tensor<?x12xi8>
  return %0 : tensor<?x12xi8>
}
