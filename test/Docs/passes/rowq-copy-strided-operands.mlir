// RUN: rowq-opt %s --rowq-copy-strided-operands | FileCheck %s

func.func @f(%all: tensor<16xi8>, %scale: tensor<f32>) -> tensor<8xf32> {
  %even = tensor.extract_slice %all[0] [8] [2] : tensor<16xi8> to tensor<8xi8>
  %y = rowq.dequantize <i8> %even, %scale : (tensor<8xi8>, tensor<f32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK:      %extracted_slice = tensor.extract_slice %arg0[0] [8] [2] : tensor<16xi8> to tensor<8xi8>
// CHECK-NEXT: %0 = bufferization.alloc_tensor() copy(%extracted_slice) : tensor<8xi8>
// CHECK-NEXT: %1 = rowq.dequantize <i8> %0, %arg1 : (tensor<8xi8>, tensor<f32>) -> tensor<8xf32>
