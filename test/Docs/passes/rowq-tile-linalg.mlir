// RUN: rowq-opt %s --rowq-tile-linalg=target=cpu:x86-64-v3 --canonicalize --cse | FileCheck %s

func.func @f(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %empty = tensor.empty() : tensor<4096xf32>
  %a = linalg.abs ins(%x : tensor<4096xf32>) outs(%empty : tensor<4096xf32>) -> tensor<4096xf32>
  %y = linalg.sqrt ins(%a : tensor<4096xf32>) outs(%empty : tensor<4096xf32>) -> tensor<4096xf32>
  return %y : tensor<4096xf32>
}

// CHECK:      %2 = scf.forall (%arg1) in (1) shared_outs(%arg2 = %1) -> (tensor<1x4096xf32>) {
// CHECK-NEXT:   %3 = scf.for %arg3 = %c0 to %c4096 step %c32 iter_args(%arg4 = %arg2) -> (tensor<1x4096xf32>) {
// CHECK-NEXT:     %4 = vector.transfer_read %arg0[%arg3], %0 {in_bounds = [true]} : tensor<4096xf32>, vector<32xf32>
// CHECK-NEXT:     %5 = math.absf %4 : vector<32xf32>
// CHECK-NEXT:     %6 = math.sqrt %5 : vector<32xf32>
// CHECK-NEXT:     %7 = vector.transfer_write %6, %arg4[%c0, %arg3] {in_bounds = [true]} : vector<32xf32>, tensor<1x4096xf32>
