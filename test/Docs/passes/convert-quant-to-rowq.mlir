// RUN: rowq-opt %s --convert-quant-to-rowq | FileCheck %s

!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %q = quant.qcast %x : tensor<4xf32> to tensor<4x!q>
  %y = quant.dcast %q : tensor<4x!q> to tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK:      %cst = arith.constant dense<5.000000e-01> : tensor<f32>
// CHECK-NEXT: %0 = rowq.quantize <i8> %arg0, %cst formula <divide> : (tensor<4xf32>, tensor<f32>) -> tensor<4xi8>
// CHECK-NEXT: %cst_0 = arith.constant dense<5.000000e-01> : tensor<f32>
// CHECK-NEXT: %1 = rowq.dequantize <i8> %0, %cst_0 : (tensor<4xi8>, tensor<f32>) -> tensor<4xf32>
// CHECK-NEXT: return %1 : tensor<4xf32>
