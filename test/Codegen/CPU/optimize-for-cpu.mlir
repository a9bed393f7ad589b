// RUN: rowq-opt %s --rowq-optimize-for-cpu=target=cpu:x86-64-v4 --canonicalize \
// RUN:   | FileCheck %s --check-prefixes=CHECK,X86,AVX512
// RUN: rowq-opt %s --rowq-optimize-for-cpu=target=cpu:x86-64-v3 --canonicalize \
// RUN:   | FileCheck %s --check-prefixes=CHECK,X86,PLAIN
// RUN: rowq-opt %s --rowq-optimize-for-cpu=target=cpu:aarch64 --canonicalize \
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

// What is done to a code with shared operands is done to the table.
// CHECK-LABEL: @scaled
// AVX512:      %[[VALUES:.*]] = arith.constant dense<[-8.000000e+00, {{.*}}, 7.000000e+00]>
// AVX512:      %[[TABLE:.*]] = arith.mulf {{.*}}%[[VALUES]]
// AVX512:      %[[PICKED:.*]] = llvm.call_intrinsic "llvm.x86.avx512.permvar.sf.512"(%[[TABLE]], %arg0)
// AVX512:      arith.addf %[[PICKED]], %arg2
func.func @scaled(%x: vector<16xi32>, %scale: f32, %sum: vector<16xf32>) -> vector<16xf32> {
  %mask = arith.constant dense<15> : vector<16xi32>
  %eight = arith.constant dense<8.0> : vector<16xf32>
  %field = arith.andi %x, %mask : vector<16xi32>
  %0 = arith.uitofp %field : vector<16xi32> to vector<16xf32>
  %1 = arith.subf %0, %eight : vector<16xf32>
  %2 = vector.broadcast %scale : f32 to vector<16xf32>
  %3 = arith.mulf %1, %2 : vector<16xf32>
  %4 = arith.addf %3, %sum : vector<16xf32>
  return %4 : vector<16xf32>
}

// CHECK-LABEL: @lookup
// X86:         llvm.call_intrinsic "llvm.x86.ssse3.pshuf.b.128"
// NEON:        llvm.call_intrinsic "llvm.aarch64.neon.tbl1"
// CHECK-NOT:   rowq_kernel.lookup
func.func @lookup(%x: vector<8xi8>) -> vector<8xi8> {
  %0 = rowq_kernel.lookup %x in [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12] : vector<8xi8>
  return %0 : vector<8xi8>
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

// CHECK-LABEL: @prefetches
// CHECK-SAME:  %[[AHEAD:[^:]*]]: i1
// CHECK:       %[[RARE:.*]] = llvm.intr.expect %[[AHEAD]], %false
// CHECK-NEXT:  scf.if %[[RARE]] {
// CHECK:       scf.if %[[AHEAD]] {
func.func @prefetches(%ahead: i1, %rows: memref<?xi8>, %at: index) {
  scf.if %ahead {
    memref.prefetch %rows[%at], read, locality<2>, data : memref<?xi8>
  }
  scf.if %ahead {
    memref.prefetch %rows[%at], read, locality<3>, data : memref<?xi8>
  }
  return
}

// CHECK-LABEL: @high_half
// X86:         %[[BOTH:.*]] = arith.extf %{{.*}} : vector<2xf16> to vector<2xf32>
// X86-NEXT:    vector.extract %[[BOTH]][1]
// NEON:        arith.extf %{{.*}} : f16 to f32
func.func @high_half(%word: i32) -> f32 {
  %c16 = arith.constant 16 : i32
  %high = arith.shrui %word, %c16 : i32
  %bits = arith.trunci %high : i32 to i16
  %half = arith.bitcast %bits : i16 to f16
  %0 = arith.extf %half : f16 to f32
  return %0 : f32
}
