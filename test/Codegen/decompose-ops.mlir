// RUN: rowq-opt %s --rowq-decompose-ops --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @reshape
// CHECK-SAME:  %[[ROWS:[^:]*]]: index
// CHECK:       %[[FLAT:.*]] = tensor.collapse_shape {{.*}} into tensor<24xf32>
// CHECK:       %[[ANY:.*]] = tensor.cast %[[FLAT]] {{.*}} to tensor<?xf32>
// CHECK:       tensor.expand_shape %[[ANY]] {{.*}} output_shape [%[[ROWS]], 3]
func.func @reshape(%x: tensor<4x6xf32>, %rows: index) -> tensor<?x3xf32> {
  %c3 = arith.constant 3 : index
  %shape = tensor.from_elements %rows, %c3 : tensor<2xindex>
  %0 = tensor.reshape %x(%shape) : (tensor<4x6xf32>, tensor<2xindex>) -> tensor<?x3xf32>
  return %0 : tensor<?x3xf32>
}

// -----

func.func @dynamic_tile(%x: tensor<?xf32>, %tiles: tensor<?x?xf32>, %n: index) -> tensor<?x?xf32> {
  // expected-error @below {{'linalg.pack' op cannot be compiled}}
  %0 = linalg.pack %x inner_dims_pos = [0] inner_tiles = [%n] into %tiles
      : tensor<?xf32> -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}
