// RUN: rowq-opt %s --convert-rowq-to-linalg --canonicalize --cse \
// RUN:   | FileCheck %s --implicit-check-not=rowq. \
// RUN:     --implicit-check-not='{{(add|sub|mul|div)f .* fastmath}}' \
// RUN:     --implicit-check-not='scf.forall ('

#tiling = #rowq_kernel.tiling<vector = 8, grain = 1024>

// Extremes are found as integers, in tiles that are reduced once for each block.
// CHECK-LABEL: @asymmetric
// CHECK:       scf.forall (
// CHECK:         scf.for %{{.*}} = %c0 to %c64 step %c8 {{.*}} -> (tensor<8xi32>, tensor<8xi32>)
// CHECK:         linalg.reduce
// CHECK:         linalg.reduce
// CHECK:         tensor.insert %{{.*}} : tensor<?xf32>
// CHECK:         tensor.insert %{{.*}} : tensor<?xi32>
func.func @asymmetric(%x: tensor<?x64xf32>) -> (tensor<?x1xf32>, tensor<?x1xi32>) {
  %0:2 = rowq.choose_qparams <u8> <asymmetric> %x block [1, ?] {rowq_kernel.tiling = #tiling}
      : (tensor<?x64xf32>) -> (tensor<?x1xf32>, tensor<?x1xi32>)
  return %0#0, %0#1 : tensor<?x1xf32>, tensor<?x1xi32>
}

// CHECK-LABEL: @symmetric_needs_only_the_magnitude
// CHECK:       %[[HALF:.*]] = arith.constant 1.275000e+02
// CHECK:       scf.forall (
// CHECK:         scf.for %{{.*}} = %c0 to %c64 step %c8 {{.*}} -> (tensor<8xi32>)
// CHECK-NOT:       arith.minsi
// CHECK:         arith.divf %{{.*}}, %[[HALF]]
func.func @symmetric_needs_only_the_magnitude(%x: tensor<?x64xf32>) -> tensor<?x1xf32> {
  %0:2 = rowq.choose_qparams <i8> <symmetric> %x block [1, ?] {rowq_kernel.tiling = #tiling}
      : (tensor<?x64xf32>) -> (tensor<?x1xf32>, tensor<?x1xi32>)
  return %0#0 : tensor<?x1xf32>
}

// One block would be one task, so its chunks are first summarized in parallel.
// CHECK-LABEL: @per_tensor
// CHECK:       %[[SUMMARY:.*]] = scf.forall ({{.*}} -> (tensor<?x2xf32>)
// CHECK:       tensor.collapse_shape %[[SUMMARY]]
// CHECK:       scf.forall ({{.*}} -> (tensor<1xf32>, tensor<1xi32>)
func.func @per_tensor(%x: tensor<?x64xf32>) -> (tensor<f32>, tensor<i32>) {
  %0:2 = rowq.choose_qparams <u8> <asymmetric> %x {rowq_kernel.tiling = #tiling}
      : (tensor<?x64xf32>) -> (tensor<f32>, tensor<i32>)
  return %0#0, %0#1 : tensor<f32>, tensor<i32>
}

// One kernel chooses for a block and then quantizes it.
// CHECK-LABEL: @dynamic_quantize
// CHECK:       scf.forall ({{.*}} -> (tensor<?xf32>, tensor<?xi32>, tensor<?x64xi8>)
// CHECK:         linalg.reduce
// CHECK:         scf.for %{{.*}} = %c0 to %c64 step %c8
// CHECK:           linalg.generic {{.*}} ins(%{{.*}} : tensor<8xf32>) outs(%{{.*}} : tensor<8xi8>)
func.func @dynamic_quantize(%x: tensor<?x64xf32>)
    -> (tensor<?x64xi8>, tensor<?x1xf32>, tensor<?x1xi32>) {
  %0:3 = rowq.dynamic_quantize <i8> <asymmetric> %x block [1, ?] {rowq_kernel.tiling = #tiling}
      : (tensor<?x64xf32>) -> (tensor<?x64xi8>, tensor<?x1xf32>, tensor<?x1xi32>)
  return %0#0, %0#1, %0#2 : tensor<?x64xi8>, tensor<?x1xf32>, tensor<?x1xi32>
}
