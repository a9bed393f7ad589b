// RUN: rowq-opt %s --convert-rowq-to-linalg --canonicalize --cse | FileCheck %s

func.func @f(%x: tensor<64xi8>, %scale: tensor<f32>) -> tensor<64xf32> {
  %y = rowq.dequantize <i8> %x, %scale : (tensor<64xi8>, tensor<f32>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}

// CHECK:      %1 = scf.forall (%arg2) in (8) shared_outs(%arg3 = %0) -> (tensor<64xf32>) {
// CHECK-NEXT:   %2 = arith.muli %arg2, %c8 : index
// CHECK-NEXT:   %extracted = tensor.extract %arg1[] : tensor<f32>
// CHECK-NEXT:   %extracted_slice = tensor.extract_slice %arg0[%2] [8] [1] : tensor<64xi8> to tensor<8xi8>
// CHECK-NEXT:   %3 = tensor.empty() : tensor<8xf32>
// CHECK-NEXT:   %4 = linalg.generic {{.*}} ins(%extracted_slice : tensor<8xi8>) outs(%3 : tensor<8xf32>) {
// CHECK-NEXT:   ^bb0(%in: i8, %out: f32):
// CHECK-NEXT:     %5 = arith.sitofp %in : i8 to f32
// CHECK-NEXT:     %6 = arith.mulf %5, %extracted : f32
// CHECK-NEXT:     linalg.yield %6 : f32
// CHECK-NEXT:   } -> tensor<8xf32>
// CHECK-NEXT:   scf.forall.in_parallel {
// CHECK-NEXT:     tensor.parallel_insert_slice %4 into %arg3[%2] [8] [1] : tensor<8xf32> into tensor<64xf32>
// CHECK-NEXT:   }
// CHECK-NEXT: } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 1>]}
