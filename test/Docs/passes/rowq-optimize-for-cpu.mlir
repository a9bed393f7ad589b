// RUN: rowq-opt %s --rowq-optimize-for-cpu=target=cpu:x86-64-v3 --canonicalize | FileCheck %s

func.func @f(%bytes: vector<8xi32>) -> vector<8xf32> {
  %mask = arith.constant dense<3> : vector<8xi32>
  %codes = arith.andi %bytes, %mask : vector<8xi32>
  %y = arith.uitofp %codes : vector<8xi32> to vector<8xf32>
  return %y : vector<8xf32>
}

// CHECK:      %cst = arith.constant dense<[0.000000e+00, 1.000000e+00, 2.000000e+00, 3.000000e+00, {{.*}}]> : vector<8xf32>
// CHECK-NEXT: %0 = llvm.call_intrinsic "llvm.x86.avx2.permps"(%cst, %arg0) : (vector<8xf32>, vector<8xi32>) -> vector<8xf32>
