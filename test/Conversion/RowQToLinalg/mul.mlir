// RUN: rowq-opt %s --convert-rowq-to-linalg --canonicalize --cse \
// RUN:   | FileCheck %s --implicit-check-not=rowq. --implicit-check-not=math.fma \
// RUN:     --implicit-check-not='{{(add|sub|mul|div)f .* fastmath}}'

#tiling = #rowq_kernel.tiling<vector = 8, grain = 1024>
!codes = tensor<512xi8>
!scale = tensor<f32>
!zero = tensor<i8>

// The exact product meets one multiplier: (a * b) * (1 / out).
// CHECK-LABEL: @same_shape
// CHECK:       linalg.generic {{.*}} ins(%{{.*}} : tensor<8xi8>, tensor<8xi8>)
// CHECK-DAG:     %[[SCALES:.*]] = arith.mulf %extracted
// CHECK-DAG:     %[[INVERSE:.*]] = arith.divf
// CHECK:         arith.mulf %[[SCALES]], %[[INVERSE]]
// CHECK:         arith.cmpf uno
// CHECK-COUNT-2: arith.select
// CHECK:         %[[MULTIPLIER:.*]] = arith.select
// CHECK:         arith.sitofp
// CHECK-COUNT-2: arith.subf
// CHECK-NEXT:    %[[PRODUCT:.*]] = arith.mulf
// CHECK-NEXT:    arith.mulf %[[PRODUCT]], %[[MULTIPLIER]]
// CHECK:         %[[CODE:.*]] = arith.trunci %{{.*}} : i32 to i8
// CHECK-NEXT:    linalg.yield %[[CODE]]
func.func @same_shape(%a: !codes, %b: !codes, %s: !scale, %z: !zero) -> !codes {
  %0 = rowq.mul <i8> %a(%s, %z), %b(%s, %z) to (%s, %z) {rowq_kernel.tiling = #tiling}
      : (!codes, !scale, !zero, !codes, !scale, !zero, !scale, !zero) -> !codes
  return %0 : !codes
}

// Neither side is expanded: one is a scalar in each row, and the other a tile.
// CHECK-LABEL: @broadcast_and_relu
// CHECK-DAG:   %[[A:.*]] = tensor.extract %{{.*}} : tensor<?xi8>
// CHECK-DAG:   %[[ZERO:.*]] = tensor.extract %arg3[]
// CHECK:       linalg.generic {{.*}} ins(%{{[^,]*}} : tensor<8xi8>)
// CHECK:         arith.uitofp %[[A]]
// CHECK:         arith.maxui %{{.*}}, %[[ZERO]]
func.func @broadcast_and_relu(%a: tensor<?x1xi8>, %b: tensor<64xi8>, %s: !scale, %z: !zero)
    -> tensor<?x64xi8> {
  %0 = rowq.mul <u8> %a(%s, %z), %b(%s, %z) to (%s, %z) relu {rowq_kernel.tiling = #tiling}
      : (tensor<?x1xi8>, !scale, !zero, tensor<64xi8>, !scale, !zero, !scale, !zero) -> tensor<?x64xi8>
  return %0 : tensor<?x64xi8>
}

// Codes of 32 bits multiply as magnitudes in 64, so nothing wraps.
// CHECK-LABEL: @wide_codes
// CHECK:       linalg.generic
// CHECK:         arith.muli %{{.*}} : i64
// CHECK:         arith.uitofp %{{.*}} : i64 to f32
// CHECK:         math.roundeven
// CHECK:         arith.fptoui %{{.*}} : f32 to i32
func.func @wide_codes(%a: tensor<512xi32>, %s: !scale, %z: tensor<i32>) -> tensor<512xi32> {
  %0 = rowq.mul <i32> %a(%s, %z), %a(%s, %z) to (%s, %z) {rowq_kernel.tiling = #tiling}
      : (tensor<512xi32>, !scale, tensor<i32>, tensor<512xi32>, !scale, tensor<i32>, !scale, tensor<i32>)
      -> tensor<512xi32>
  return %0 : tensor<512xi32>
}

// The codes are at most mirrored, and the scale takes the factor's magnitude.
// CHECK-LABEL: @scalar
// CHECK:       linalg.generic
// CHECK-NOT:     arith.mulf
// CHECK:         arith.subi %c-1_i8, %in
// CHECK-NOT:     arith.mulf
// CHECK:         linalg.yield
// CHECK:       arith.mulf %{{.*}} : f64
func.func @scalar(%a: !codes, %s: !scale, %z: !zero, %k: tensor<f64>) -> (!codes, tensor<f64>, !zero) {
  %0:3 = rowq.mul_scalar <i8> %a(%s, %z), %k {rowq_kernel.tiling = #tiling}
      : (!codes, !scale, !zero, tensor<f64>) -> (!codes, tensor<f64>, !zero)
  return %0#0, %0#1, %0#2 : !codes, tensor<f64>, !zero
}
