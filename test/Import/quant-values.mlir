// RUN: rowq-opt %s --convert-quant-to-rowq --canonicalize -o %t
// DEFINE: %{input} = --input='dense<[2.7, -2.7, 3.5, 300.0]> : tensor<4xf32>'
// RUN: rowq-run %t --check --function=round_and_saturate %{input} | FileCheck %s
// RUN: rowq-run %t --check --function=blocks %{input} | FileCheck %s --check-prefix=BLOCKS

// The compiler imports the casts by itself.
// RUN: rowq-run %s --function=round_and_saturate %{input} | FileCheck %s
// RUN: rowq-run %s --function=round_and_saturate %{input} --no-fuse | FileCheck %s

!q8 = !quant.uniform<i8:f32, 1.0>

// CHECK: int8[4] [3, -3, 4, 127]
// CHECK-NEXT: float32[4] [3, -3, 4, 127]
func.func @round_and_saturate(%x: tensor<4xf32>) -> (tensor<4xi8>, tensor<4xf32>) {
  %q = quant.qcast %x : tensor<4xf32> to tensor<4x!q8>
  %c = quant.scast %q : tensor<4x!q8> to tensor<4xi8>
  %y = quant.dcast %q : tensor<4x!q8> to tensor<4xf32>
  return %c, %y : tensor<4xi8>, tensor<4xf32>
}

!axis = !quant.uniform<u8:f32:0, {0.5:200, 0.25:4, 1.0:0, 2.0:130}>
!groups = !quant.uniform<i4:f32:{0:2}, {0.5:-1, 2.0:3}>

// BLOCKS: float32[4] [2.5, -1, 4, 250]
// BLOCKS-NEXT: float32[4] [2.5, -2.5, 4, 8]
func.func @blocks(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %a = quant.qcast %x : tensor<4xf32> to tensor<4x!axis>
  %y = quant.dcast %a : tensor<4x!axis> to tensor<4xf32>
  %g = quant.qcast %x : tensor<4xf32> to tensor<4x!groups>
  %z = quant.dcast %g : tensor<4x!groups> to tensor<4xf32>
  return %y, %z : tensor<4xf32>, tensor<4xf32>
}
