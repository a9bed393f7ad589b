// RUN: rowq-opt %s --rowq-optimize-for-cpu=target=cpu:x86-64-v4 \
// RUN:   | FileCheck %s --check-prefixes=CHECK,X86,AVX512
// RUN: rowq-opt %s --rowq-optimize-for-cpu=target=cpu:x86-64-v3 \
// RUN:   | FileCheck %s --check-prefixes=CHECK,X86,PLAIN
// RUN: rowq-opt %s --rowq-optimize-for-cpu=target=cpu:aarch64 \
// RUN:   | FileCheck %s --check-prefixes=CHECK,NEON,PLAIN

// CHECK-LABEL: @four_bits
// CHECK-SAME:  %[[X:.*]]: vector<16xi32>
// AVX512:      %[[TABLE:.*]] = arith.constant dense<[0.000000e+00, 1.000000e+00, {{.*}}, 1.500000e+01]>
// AVX512-NEXT: llvm.call_intrinsic "llvm.x86.avx512.permvar.sf.512"(%[[TABLE]], %[[X]])
// PLAIN:       arith.uitofp
func.func @four_bits(%x: vector<16xi32>) -> vector<16xf32> {
  %mask = arith.constant dense<15> : vector<16xi32>
  %field = arith.andi %x, %mask : vector<16xi32>
  %0 = arith.uitofp %field : vector<16xi32> to vector<16xf32>
  return %0 : vector<16xf32>
}

// The permute reads three bits, so the table repeats.
// CHECK-LABEL: @two_bits
// X86:         arith.constant dense<[[[FOUR:0.000000e\+00, 1.000000e\+00, 2.000000e\+00, 3.000000e\+00]], [[FOUR]]]>
// X86-NEXT:    llvm.call_intrinsic "llvm.x86.avx2.permps"
// NEON:        arith.uitofp
func.func @two_bits(%x: vector<8xi32>) -> vector<8xf32> {
  %mask = arith.constant dense<3> : vector<8xi32>
  %field = arith.andi %x, %mask : vector<8xi32>
  %0 = arith.uitofp %field : vector<8xi32> to vector<8xf32>
  return %0 : vector<8xf32>
}

// CHECK-LABEL: @more_values_than_lanes
// CHECK:       arith.uitofp
func.func @more_values_than_lanes(%x: vector<8xi32>) -> vector<8xf32> {
  %mask = arith.constant dense<15> : vector<8xi32>
  %field = arith.andi %x, %mask : vector<8xi32>
  %0 = arith.uitofp %field : vector<8xi32> to vector<8xf32>
  return %0 : vector<8xf32>
}

// CHECK-LABEL: @branches
// CHECK-SAME:  %[[VALID:[^:]*]]: i1
// CHECK:       %[[LIKELY:.*]] = llvm.intr.expect %[[VALID]], %true
// CHECK-NEXT:  scf.if %[[LIKELY]] -> (vector<8xf32>)
// CHECK:       scf.if %[[VALID]] {
func.func @branches(%valid: i1, %x: vector<8xf32>, %detail: i64) -> vector<8xf32> {
  %0 = scf.if %valid -> vector<8xf32> {
    %sum = arith.addf %x, %x : vector<8xf32>
    scf.yield %sum : vector<8xf32>
  } else {
    scf.yield %x : vector<8xf32>
  }
  scf.if %valid {
    rowq_kernel.report 5(%detail)
  }
  return %0 : vector<8xf32>
}
