// DEFINE: %{opt} = rowq-opt %s --rowq-optimize-for-cpu
// RUN: %{opt}=target=cpu:x86-64-v3 --canonicalize --cse | FileCheck %s --check-prefixes=CHECK,X86,AVX2
// RUN: %{opt}=target=cpu:x86-64-v4 --canonicalize --cse | FileCheck %s --check-prefixes=CHECK,X86,AVX512
// RUN: %{opt}=target=cpu:aarch64 | FileCheck %s --implicit-check-not=llvm

// Four registers become one, and only then are its words put in order.
// CHECK-LABEL:  @signed
// AVX2-COUNT-2: "llvm.x86.avx2.packssdw"
// AVX2-NOT:     scf.if
// AVX2:         %[[LOW:.*]] = llvm.intr.sadd.sat
// AVX2:         %[[HIGH:.*]] = llvm.intr.sadd.sat
// AVX2-NEXT:    %[[BYTES:.*]] = llvm.call_intrinsic "llvm.x86.avx2.packsswb"(%[[LOW]], %[[HIGH]])
// AVX2-NEXT:    vector.shuffle %{{.*}}, %[[BYTES]] [32, 33, 34, 35, 48, 49, 50, 51, 36,
// AVX512-COUNT-2: llvm.intr.lrint{{.*}} -> vector<16xi32>
// AVX512-NOT:   llvm.intr.lrint
// AVX512:       "llvm.x86.avx512.packsswb.512"
func.func @signed(%x: vector<32xf32>, %zero: vector<32xi16>) -> vector<32xi8> {
  %0 = rowq_kernel.to_byte %x, %zero : (vector<32xf32>, vector<32xi16>) -> vector<32xi8>
  return %0 : vector<32xi8>
}

// CHECK-LABEL: @unsigned
// AVX2:        "llvm.x86.avx2.packuswb"
// AVX512:      "llvm.x86.avx2.packuswb"
func.func @unsigned(%x: vector<8xf32>, %zero: vector<8xi16>) -> vector<8xi8> {
  %0 = rowq_kernel.to_byte unsigned %x, %zero : (vector<8xf32>, vector<8xi16>) -> vector<8xi8>
  return %0 : vector<8xi8>
}

// Only registers in which a word is the least integer are tested for NaN.
// CHECK-LABEL: @any
// X86-NOT:     arith.cmpf
// X86:         %[[FOUND:.*]] = vector.reduction <or>
// X86:         %[[RARE:.*]] = llvm.intr.expect %[[FOUND]], %false
// X86:         scf.if %[[RARE]]
// X86-NEXT:      arith.cmpf
// X86:           llvm.intr.lrint
// X86:         } else {
// X86-NEXT:      scf.yield
func.func @any(%x: vector<64xf32>, %zero: vector<64xi16>) -> vector<64xi8> {
  %0 = rowq_kernel.to_byte any %x, %zero : (vector<64xf32>, vector<64xi16>) -> vector<64xi8>
  return %0 : vector<64xi8>
}

// CHECK-LABEL: @less_than_a_register
// CHECK-NEXT:  rowq_kernel.to_byte
func.func @less_than_a_register(%x: vector<4xf32>, %zero: vector<4xi16>) -> vector<4xi8> {
  %0 = rowq_kernel.to_byte %x, %zero : (vector<4xf32>, vector<4xi16>) -> vector<4xi8>
  return %0 : vector<4xi8>
}
