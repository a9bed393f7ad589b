// RUN: rowq-opt %s --rowq-check-sizes --canonicalize | FileCheck %s

func.func @f(%x: tensor<?xf32>) -> tensor<4xf32> {
  %y = tensor.cast %x : tensor<?xf32> to tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK:      %dim = tensor.dim %arg0, %c0 : tensor<?xf32>
// CHECK-NEXT: %0 = arith.cmpi ne, %dim, %c4 : index
// CHECK-NEXT: scf.if %0 {
// CHECK-NEXT:   %1 = arith.index_cast %dim : index to i64
// CHECK-NEXT:   rowq_kernel.report 7(%c0_i64, %1, %c4_i64)
// CHECK-NEXT: }
// CHECK-NEXT: %cast = tensor.cast %arg0 : tensor<?xf32> to tensor<4xf32>
