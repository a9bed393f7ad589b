// RUN: rowq-opt %s --rowq-copy-strided-operands | FileCheck %s
// DEFINE: %{run} = rowq-run %s --input='dense<[[1, 2, 3, 4], [5, 6, 7, 8]]> : tensor<2x4xi8>' \
// DEFINE:   --input='dense<2.0> : tensor<f32>'
// RUN: %{run} --function=slices | FileCheck %s --check-prefix=SLICES
// RUN: %{run} --function=chosen --input=true | FileCheck %s --check-prefix=CHOSEN
// RUN: rowq-run %s --function=batch --input='dense<[[0, 60], [0, 64], [0, 66]]> : tensor<3x2xi8>' \
// RUN:   --input='dense<[0, 1]> : tensor<2xi32>' | FileCheck %s --check-prefix=BATCH

// CHECK-LABEL: @slices
// CHECK: %[[DENSE:.*]] = tensor.extract_slice
// CHECK: %[[ODD:.*]] = tensor.extract_slice
// CHECK: %[[COLUMN:.*]] = tensor.extract_slice
// CHECK-NEXT: rowq.dequantize <i8> %[[DENSE]],
// CHECK-NEXT: alloc_tensor() copy(%[[ODD]])
// CHECK: alloc_tensor() copy(%[[COLUMN]])
// SLICES: [4, 6], [12, 14]]
// SLICES: [4, 8], [12, 16]]
// SLICES: [6, 14]
func.func @slices(%x: tensor<2x4xi8>, %s: tensor<f32>)
    -> (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2xf32>) {
  %dense = tensor.extract_slice %x[0, 1] [2, 2] [1, 1] : tensor<2x4xi8> to tensor<2x2xi8>
  %odd = tensor.extract_slice %x[0, 1] [2, 2] [1, 2] : tensor<2x4xi8> to tensor<2x2xi8>
  %column = tensor.extract_slice %x[0, 2] [2, 1] [1, 1] : tensor<2x4xi8> to tensor<2xi8>
  %0 = rowq.dequantize <i8> %dense, %s : (tensor<2x2xi8>, tensor<f32>) -> tensor<2x2xf32>
  %1 = rowq.dequantize <i8> %odd, %s : (tensor<2x2xi8>, tensor<f32>) -> tensor<2x2xf32>
  %2 = rowq.dequantize <i8> %column, %s : (tensor<2xi8>, tensor<f32>) -> tensor<2xf32>
  return %0, %1, %2 : tensor<2x2xf32>, tensor<2x2xf32>, tensor<2xf32>
}

// CHECK-LABEL: @chosen
// CHECK: %[[ROW:.*]] = arith.select
// CHECK: alloc_tensor() copy(%[[ROW]])
// CHOSEN: [10, 12, 14, 16]
func.func @chosen(%x: tensor<2x4xi8>, %s: tensor<f32>, %which: i1) -> tensor<4xf32> {
  %first = tensor.extract_slice %x[0, 0] [1, 4] [1, 1] : tensor<2x4xi8> to tensor<4xi8>
  %second = tensor.extract_slice %x[1, 0] [1, 4] [1, 1] : tensor<2x4xi8> to tensor<4xi8>
  %row = arith.select %which, %second, %first : tensor<4xi8>
  %0 = rowq.dequantize <i8> %row, %s : (tensor<4xi8>, tensor<f32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @batch
// CHECK: %[[TAIL:.*]] = tensor.extract_slice
// CHECK: %[[COPY:.*]] = bufferization.alloc_tensor() copy(%[[TAIL]])
// CHECK: tables(%arg0, %[[COPY]])
// BATCH: [1, 3]]
#half = #rowq.row_format<float16, columns = 1>
func.func @batch(%rows: tensor<3x2xi8>, %i: tensor<2xi32>) -> tensor<1x2xf32> {
  %tail = tensor.extract_slice %rows[1, 0] [2, 2] [1, 1] : tensor<3x2xi8> to tensor<2x2xi8>
  %0 = rowq.batched_embedding_bag <sum> tables(%rows, %tail) formats [#half, #half]
      features [0, 1] indices(%i) offsets(%i)
      : (tensor<3x2xi8>, tensor<2x2xi8>, tensor<2xi32>, tensor<2xi32>) -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}
