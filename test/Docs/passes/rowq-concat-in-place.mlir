// RUN: rowq-opt %s --rowq-tile-linalg=target=cpu:x86-64-v3 --rowq-concat-in-place --canonicalize | FileCheck %s

func.func @f(%x: tensor<64x8xf32>) -> tensor<64x16xf32> {
  %empty = tensor.empty() : tensor<64x8xf32>
  %a = linalg.abs ins(%x : tensor<64x8xf32>) outs(%empty : tensor<64x8xf32>) -> tensor<64x8xf32>
  %y = tensor.concat dim(1) %x, %a : (tensor<64x8xf32>, tensor<64x8xf32>) -> tensor<64x16xf32>
  return %y : tensor<64x16xf32>
}

// CHECK:      %1 = tensor.empty() : tensor<64x16xf32>
// CHECK-NEXT: %inserted_slice = tensor.insert_slice %arg0 into %1[0, 0] [64, 8] [1, 1] : tensor<64x8xf32> into tensor<64x16xf32>
// CHECK-NEXT: %extracted_slice = tensor.extract_slice %inserted_slice[0, 8] [64, 8] [1, 1] : tensor<64x16xf32> to tensor<64x8xf32>
// CHECK-NEXT: %2 = scf.forall (%arg1) in (1) shared_outs(%arg2 = %extracted_slice) -> (tensor<64x8xf32>) {
