// RUN: rowq-opt %s --convert-rowq-to-linalg --canonicalize --cse \
// RUN:   | FileCheck %s --implicit-check-not=rowq.

// The reader picks its loads from where the entries lie, and not by format.

!ids = tensor<?x?xi32>

// The two halves of a block share their bytes, which are loaded once.
// CHECK-LABEL: @shared_bytes
// CHECK:       %[[BYTES:.*]] = tensor.extract_slice %arg0[%{{.*}}, 2] [1, 16]
// CHECK:       linalg.generic {{.*}} ins(%[[BYTES]] :
// CHECK-NOT:     arith.shrui
// CHECK:         linalg.yield
// CHECK-NOT:   tensor.extract_slice %arg0
// CHECK:       linalg.generic {{.*}} ins(%[[BYTES]] :
// CHECK:         arith.shrui %{{.*}}, %c4_i32
func.func @shared_bytes(%t: tensor<?x18xi8>, %i: !ids) -> tensor<?x32xf32> {
  %0 = rowq.scaled_embedding_bag <sum> %t format <q4_0, columns = 32> indices(%i)
      {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 16, unroll = 2>}
      : (tensor<?x18xi8>, !ids) -> tensor<?x32xf32>
  return %0 : tensor<?x32xf32>
}

// Codes that cross bytes come from words that stay inside their three bytes.
// CHECK-LABEL: @windows
// CHECK-DAG:   %[[SHIFTS:.*]] = arith.constant dense<[0, 3, 6, 9, 12, 7, 10, 13]> : tensor<8xi32>
// CHECK:       tensor.extract_slice %arg0[%{{.*}}, 0] [1, 2]
// CHECK:       tensor.extract_slice %arg0[%{{.*}}, 1] [1, 2]
// CHECK:       linalg.generic {{.*}} ins(%{{.*}}, %[[SHIFTS]] :
func.func @windows(%t: tensor<?x3xi8>, %i: !ids) -> tensor<?x8xf32> {
  %0 = rowq.scaled_embedding_bag <sum> %t format <codes = u3 at 0, columns = 8> indices(%i)
      : (tensor<?x3xi8>, !ids) -> tensor<?x8xf32>
  return %0 : tensor<?x8xf32>
}

// The scales of a step's four groups are one load.
// CHECK-LABEL: @scales_at_once
// CHECK:       tensor.extract_slice %arg1[%{{.*}}, 0] [1, 4]
// CHECK-NOT:   tensor.extract %arg1
// CHECK-COUNT-4: math.fma
func.func @scales_at_once(%t: tensor<?x32xi8>, %s: tensor<?x4xf16>, %i: !ids) -> tensor<?x32xf32> {
  %0 = rowq.scaled_embedding_bag <sum> %t code <i8> scale(%s) block [1, 8] indices(%i)
      {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 8, unroll = 4>}
      : (tensor<?x32xi8>, tensor<?x4xf16>, !ids) -> tensor<?x32xf32>
  return %0 : tensor<?x32xf32>
}

// On a GPU each lane takes steps of its own. A list of values is a lookup.
// CHECK-LABEL: @lanes_take_steps
// CHECK:       arith.remui %{{.*}}, %c8_i32
// CHECK:       rowq_kernel.lookup %{{.*}} in [-127, -104,
// CHECK:       tensor.insert_slice {{.*}} [1, 16]
// CHECK:       } {rowq_kernel.across_lanes}
func.func @lanes_take_steps(%t: tensor<?x72xi8>, %i: !ids) -> tensor<?x128xf32> {
  %0 = rowq.scaled_embedding_bag <sum> %t format <iq4_nl, columns = 128> indices(%i)
      {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 16, lanes = 32>}
      : (tensor<?x72xi8>, !ids) -> tensor<?x128xf32>
  return %0 : tensor<?x128xf32>
}

// Two halves are one load only if both are in the row. The factor in a tensor
// of its own has nothing after it.
// CHECK-LABEL: @half_apart
// CHECK-NOT:   tensor.extract_slice %arg1
// CHECK:       tensor.extract %arg1
// CHECK-NOT:   tensor.extract_slice %arg1
func.func @half_apart(%t: tensor<?x12xi8>, %s: tensor<?x1xf16>) -> tensor<?x8xf32> {
  %0 = rowq.dequantize_rowwise
      <codes = u8 at 4, scale = f16 at 0, bias = f16 at 2 * f16 in scale, columns = 8> %t, %s
      : (tensor<?x12xi8>, tensor<?x1xf16>) -> tensor<?x8xf32>
  return %0 : tensor<?x8xf32>
}
