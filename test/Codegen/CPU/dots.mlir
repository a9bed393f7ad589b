// DEFINE: %{opt} = rowq-opt %s --rowq-optimize-for-cpu
// RUN: %{opt}=target=cpu:cascadelake | FileCheck %s --check-prefixes=CHECK,VNNI
// RUN: %{opt}=target=cpu:x86-64-v3 | FileCheck %s --check-prefixes=CHECK,AVX2
// RUN: %{opt}=target=cpu:neoverse-n1 | FileCheck %s --check-prefixes=CHECK,SDOT
// RUN: %{opt}=target=cpu:aarch64 | FileCheck %s --implicit-check-not=llvm --implicit-check-not=rowq_kernel

// CHECK-LABEL: @narrow_bytes
// VNNI:        "llvm.x86.avx512.vpdpbusd.256"(%arg2, %arg0, %arg1)
// AVX2:        %[[PAIRS:.*]] = llvm.call_intrinsic "llvm.x86.avx2.pmadd.ub.sw"(%arg0, %arg1)
// AVX2:        "llvm.x86.avx2.pmadd.wd"(%[[PAIRS]],
func.func @narrow_bytes(%c: vector<32xi8>, %q: vector<32xi8>, %s: vector<8xi32>) -> vector<8xi32> {
  %0 = rowq_kernel.dot %c, %q, %s bits 7 : vector<32xi8> into vector<8xi32>
  return %0 : vector<8xi32>
}

// Two products of whole bytes do not fit in 16 bits.
// CHECK-LABEL: @whole_bytes
// VNNI:        vpdpbusd.256
// AVX2-NOT:    pmadd
// AVX2:        arith.extui %arg0
// AVX2:        arith.extsi %arg1
// AVX2-COUNT-4: vector.shuffle
func.func @whole_bytes(%c: vector<32xi8>, %q: vector<32xi8>, %s: vector<8xi32>) -> vector<8xi32> {
  %0 = rowq_kernel.dot %c, %q, %s bits 8 : vector<32xi8> into vector<8xi32>
  return %0 : vector<8xi32>
}

// CHECK-LABEL: @wide_halves
// VNNI:        vpdpwssd.512
// AVX2-COUNT-2: vector.shuffle
func.func @wide_halves(%c: vector<32xi16>, %q: vector<32xi16>, %s: vector<16xi32>) -> vector<16xi32> {
  %0 = rowq_kernel.dot %c, %q, %s bits 8 : vector<32xi16> into vector<16xi32>
  return %0 : vector<16xi32>
}

// CHECK-LABEL: @short_register
// SDOT:        %[[TAKEN:.*]] = llvm.call_intrinsic "llvm.aarch64.neon.sdot"(%{{.*}}, %{{.*}}, %arg1)
// SDOT:        %[[SUMS:.*]] = arith.subi %arg2, %[[TAKEN]]
// SDOT:        %[[SIGNED:.*]] = arith.xori %arg0
// SDOT:        "llvm.aarch64.neon.sdot"(%[[SUMS]], %[[SIGNED]], %arg1)
func.func @short_register(%c: vector<16xi8>, %q: vector<16xi8>, %s: vector<4xi32>) -> vector<4xi32> {
  %0 = rowq_kernel.dot %c, %q, %s bits 8 : vector<16xi8> into vector<4xi32>
  return %0 : vector<4xi32>
}
