// RUN: rowq-opt %s --rowq-decompose-ops --canonicalize | FileCheck %s

func.func @f(%x: tensor<4xf32>, %zero: f32) -> tensor<6xf32> {
  %y = tensor.pad %x low[1] high[1] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<4xf32> to tensor<6xf32>
  return %y : tensor<6xf32>
}

// CHECK:      %0 = tensor.empty() : tensor<6xf32>
// CHECK-NEXT: %1 = linalg.fill ins(%arg1 : f32) outs(%0 : tensor<6xf32>) -> tensor<6xf32>
// CHECK-NEXT: %inserted_slice = tensor.insert_slice %arg0 into %1[1] [4] [1] : tensor<4xf32> into tensor<6xf32>
