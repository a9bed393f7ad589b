// RUN: rowq-opt %s --rowq-select-tiling=target=cpu:x86-64-v3 | FileCheck %s

func.func @f(%x: tensor<64xi8>, %scale: tensor<f32>) -> tensor<64xf32> {
  %y = rowq.dequantize <i8> %x, %scale : (tensor<64xi8>, tensor<f32>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}

// CHECK:      %0 = rowq.dequantize <i8> %arg0, %arg1 {rowq_kernel.tiling = #rowq_kernel.tiling<vector = {{.*}}>}{{.*}}
