// RUN: rowq-opt %s --convert-rowq-to-portable-linalg --canonicalize | FileCheck %s

func.func @f(%x: tensor<64xi8>, %scale: tensor<f32>) -> tensor<64xf32> {
  %y = rowq.dequantize <i8> %x, %scale : (tensor<64xi8>, tensor<f32>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}

// CHECK:      %1 = linalg.generic {{.*}} ins(%arg0, %arg1 : tensor<64xi8>, tensor<f32>) outs(%0 : tensor<64xf32>) {
// CHECK-NEXT: ^bb0(%in: i8, %in_0: f32, %out: f32):
// CHECK-NEXT:   %2 = arith.sitofp %in : i8 to f32
// CHECK-NEXT:   %3 = arith.mulf %2, %in_0 : f32
// CHECK-NEXT:   linalg.yield %3 : f32
// CHECK-NEXT: } -> tensor<64xf32>
