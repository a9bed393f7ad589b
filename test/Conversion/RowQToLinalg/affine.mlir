// RUN: rowq-opt %s --convert-rowq-to-linalg --canonicalize --cse \
// RUN:   | FileCheck %s --implicit-check-not=rowq. --implicit-check-not=math.fma \
// RUN:     --implicit-check-not='{{(add|sub|mul|div)f .* fastmath}}'

#tiling = #rowq_kernel.tiling<vector = 8, grain = 1024>

// The reciprocal is taken in the scale's type. NaN becomes 0 before the zero
// point is added, and adding 1.5 * 2^23 does the rounding.
// CHECK-LABEL: @reciprocal
// CHECK-DAG:   %[[ONE:.*]] = arith.constant 1.000000e+00 : f64
// CHECK-DAG:   %[[MAGIC:.*]] = arith.constant 0x4B400000 : f32
// CHECK:       scf.forall
// CHECK:         %[[EXACT:.*]] = arith.divf %[[ONE]], %{{.*}} : f64
// CHECK:         %[[FACTOR:.*]] = arith.truncf %[[EXACT]] : f64 to f32
// CHECK:         linalg.generic {{.*}} ins(%{{.*}} : tensor<8xf32>) outs(%{{.*}} : tensor<8xi8>)
// CHECK:           %[[SCALED:.*]] = arith.mulf %in, %[[FACTOR]]
// CHECK:           arith.cmpf {{uno|ord}}, %[[SCALED]], %[[SCALED]]
// CHECK:           arith.addf %{{.*}}, %[[MAGIC]]
// CHECK:           arith.addi
// CHECK:           arith.trunci %{{.*}} : i32 to i8
// CHECK:       mapping = [#rowq_kernel.tasks<lanes = 1,
func.func @reciprocal(%x: tensor<512xf32>, %s: tensor<f64>, %z: tensor<i8>) -> tensor<512xi8> {
  %0 = rowq.quantize <i8> %x, %s, %z {rowq_kernel.tiling = #tiling}
      : (tensor<512xf32>, tensor<f64>, tensor<i8>) -> tensor<512xi8>
  return %0 : tensor<512xi8>
}

// CHECK-LABEL: @divide_into_a_range
// CHECK-DAG:   %[[LEAST:.*]] = arith.constant -7.000000e+00
// CHECK-DAG:   %[[MOST:.*]] = arith.constant 7.000000e+00
// CHECK:       %[[SCALE:.*]] = tensor.extract %arg1[]
// CHECK:       arith.divf %in, %[[SCALE]]
// CHECK:       %[[LEAST]]
// CHECK:       %[[MOST]]
func.func @divide_into_a_range(%x: tensor<512xf32>, %s: tensor<f32>) -> tensor<512xi8> {
  %0 = rowq.quantize <i4> %x, %s range [-7, 7] formula <divide> {rowq_kernel.tiling = #tiling}
      : (tensor<512xf32>, tensor<f32>) -> tensor<512xi8>
  return %0 : tensor<512xi8>
}

// CHECK-LABEL: @zero_point_first
// CHECK:       %[[MAGIC:.*]] = arith.constant 0x4B400000 : f32
// CHECK:       %[[ZERO:.*]] = arith.sitofp
// CHECK:       arith.addf %{{.*}}, %[[ZERO]]
// CHECK:       arith.addf %{{.*}}, %[[MAGIC]]
// CHECK-NOT:   arith.addi
// CHECK:       linalg.yield
func.func @zero_point_first(%x: tensor<512xf32>, %s: tensor<f32>, %z: tensor<i8>) -> tensor<512xi8> {
  %0 = rowq.quantize <i8> %x, %s, %z formula <zero_point_first> {rowq_kernel.tiling = #tiling}
      : (tensor<512xf32>, tensor<f32>, tensor<i8>) -> tensor<512xi8>
  return %0 : tensor<512xi8>
}

// CHECK-LABEL: @fp8
// CHECK:       %[[SCALED:.*]] = arith.mulf %in
// CHECK-NEXT:  rowq_kernel.to_fp8 %[[SCALED]] : f32 to f8E4M3FN
func.func @fp8(%x: tensor<512xf32>, %s: tensor<f32>) -> tensor<512xf8E4M3FN> {
  %0 = rowq.quantize <e4m3> %x, %s {rowq_kernel.tiling = #tiling}
      : (tensor<512xf32>, tensor<f32>) -> tensor<512xf8E4M3FN>
  return %0 : tensor<512xf8E4M3FN>
}

// A zero point in a wider type may be out of range, so a kernel checks it.
// CHECK-LABEL: @wide_zero_point
// CHECK:       arith.cmpi slt, %{{.*}}, %c0_i64
// CHECK:       arith.cmpi sgt, %{{.*}}, %c255_i64
// CHECK:       rowq_kernel.report 4
// CHECK:       linalg.generic
func.func @wide_zero_point(%x: tensor<512xf32>, %s: tensor<f32>, %z: tensor<i32>) -> tensor<512xi8> {
  %0 = rowq.quantize <u8> %x, %s, %z {rowq_kernel.tiling = #tiling}
      : (tensor<512xf32>, tensor<f32>, tensor<i32>) -> tensor<512xi8>
  return %0 : tensor<512xi8>
}

// A group's scale is read once, outside the loop over its columns.
// CHECK-LABEL: @per_group
// CHECK:       %[[SCALE:.*]] = tensor.extract %{{.*}} : tensor<?xf32>
// CHECK:       scf.for %{{.*}} = %c0 to %c32 step %c8
// CHECK:         %[[CODE:.*]] = arith.uitofp %in
// CHECK-NEXT:    %[[VALUE:.*]] = arith.mulf %[[CODE]], %[[SCALE]]
// CHECK-NEXT:    arith.truncf %[[VALUE]] : f32 to f16
func.func @per_group(%x: tensor<?x64xi8>, %s: tensor<?x2xf32>) -> tensor<?x64xf16> {
  %0 = rowq.dequantize <u8> %x, %s block [1, 32] {rowq_kernel.tiling = #tiling}
      : (tensor<?x64xi8>, tensor<?x2xf32>) -> tensor<?x64xf16>
  return %0 : tensor<?x64xf16>
}

// CHECK-LABEL: @per_channel
// CHECK:       linalg.generic {{.*}} ins(%{{.*}} : tensor<8xi8>, tensor<8xf32>)
// CHECK:         arith.sitofp
func.func @per_channel(%x: tensor<?x64xi8>, %s: tensor<1x64xf32>) -> tensor<?x64xf32> {
  %0 = rowq.dequantize <i8> %x, %s block [?, 1] {rowq_kernel.tiling = #tiling}
      : (tensor<?x64xi8>, tensor<1x64xf32>) -> tensor<?x64xf32>
  return %0 : tensor<?x64xf32>
}

// With one scale, any rank is one flat row: whole pieces, then single elements.
// CHECK-LABEL: @dynamic_width
// CHECK:       tensor.collapse_shape %arg0 {{.*}} into tensor<?xi8>
// CHECK:       scf.for %{{.*}} = %c0 to %[[WHOLE:.*]] step %c8
// CHECK:         linalg.generic
// CHECK:       scf.for %{{.*}} = %[[WHOLE]] to %{{.*}} step %c1
// CHECK:         tensor.insert %
func.func @dynamic_width(%x: tensor<?x?x?xi8>, %s: tensor<f32>) -> tensor<?x?x?xf32> {
  %0 = rowq.dequantize <i8> %x, %s {rowq_kernel.tiling = #tiling}
      : (tensor<?x?x?xi8>, tensor<f32>) -> tensor<?x?x?xf32>
  return %0 : tensor<?x?x?xf32>
}

// CHECK-LABEL: @empty
// CHECK-NEXT:  tensor.empty
// CHECK-NEXT:  return
func.func @empty(%x: tensor<0xi8>, %s: tensor<f32>) -> tensor<0xf32> {
  %0 = rowq.dequantize <i8> %x, %s : (tensor<0xi8>, tensor<f32>) -> tensor<0xf32>
  return %0 : tensor<0xf32>
}
