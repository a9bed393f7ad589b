// RUN: rowq-opt %s --rowq-resolve-weights | FileCheck %s

ml_program.global private @w(dense<[1.0, 2.0]> : tensor<2xf32>) : tensor<2xf32>
func.func @f() -> tensor<2xf32> {
  %w = ml_program.global_load_const @w : tensor<2xf32>
  return %w : tensor<2xf32>
}

// CHECK:      func.func @f() -> tensor<2xf32> {
// CHECK-NEXT:   %cst = arith.constant dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32>
// CHECK-NEXT:   return %cst : tensor<2xf32>
// CHECK-NEXT: }
