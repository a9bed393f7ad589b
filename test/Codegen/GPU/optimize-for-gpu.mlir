// DEFINE: %{opt} = rowq-opt %s --split-input-file --verify-diagnostics --rowq-optimize-for-gpu
// RUN: %{opt}=target=cuda:sm_90 | FileCheck %s --check-prefixes=CHECK,CUDA,FP8
// RUN: %{opt}=target=cuda:sm_80 | FileCheck %s --check-prefixes=CHECK,CUDA,NO-FP8
// RUN: %{opt}=target=rocm:gfx942 | FileCheck %s --check-prefixes=CHECK,AMD,NO-FP8

// The instruction takes the high half first.
// CHECK-LABEL: @to_fp8
// FP8:         %[[X:.*]]:4 = vector.to_elements
// FP8:         nvvm.convert.f32x2.to.f8x2 %[[X]]#1, %[[X]]#0
// FP8-SAME:    <rn>, sat = #nvvm.sat_mode<satfinite>{{.*}}(f8E4M3FN)
// FP8:         nvvm.convert.f32x2.to.f8x2 %[[X]]#3, %[[X]]#2
// NO-FP8-NEXT: rowq_kernel.to_fp8
func.func @to_fp8(%x: vector<4xf32>) -> vector<4xf8E4M3FN> {
  %0 = rowq_kernel.to_fp8 %x : vector<4xf32> to vector<4xf8E4M3FN>
  return %0 : vector<4xf8E4M3FN>
}

// CHECK-LABEL: @from_fp8
// FP8:         nvvm.convert.f8x2.to.f16x2 %{{.*}}(f8E5M2)
// FP8:         arith.extf %{{.*}} : f16 to f32
// NO-FP8-NEXT: arith.extf %{{.*}} : f8E5M2 to f32
func.func @from_fp8(%x: f8E5M2) -> f32 {
  %0 = arith.extf %x : f8E5M2 to f32
  return %0 : f32
}

// The value plus 2^15 goes into the significand of 2^23.
// CHECK-LABEL: @small_integer
// CUDA-DAG:    %[[BIAS:.*]] = arith.constant 0x4B008000 : f32
// CUDA-DAG:    %[[POWER:.*]] = arith.constant [[#%d,0x4B000000]] : i32
// CUDA:        arith.ori %{{.*}}, %[[POWER]]
// CUDA:        arith.subf %{{.*}}, %[[BIAS]]
// AMD-NEXT:    arith.sitofp
func.func @small_integer(%x: i16) -> f32 {
  %0 = arith.sitofp %x : i16 to f32
  return %0 : f32
}

// CHECK-LABEL: @wide_integer
// CHECK-NEXT:  arith.sitofp
func.func @wide_integer(%x: i32) -> f32 {
  %0 = arith.sitofp %x : i32 to f32
  return %0 : f32
}

// CHECK-LABEL:  @fields_of_bytes
// CUDA:         vector.bitcast %{{.*}} : vector<4xi8> to vector<1xi32>
// CUDA-COUNT-4: llvm.inline_asm "lop3.b32
// CUDA-NOT:     arith.uitofp
// AMD:          arith.uitofp
func.func @fields_of_bytes(%bytes: vector<4xi8>) -> vector<4xf32> {
  %mask = arith.constant dense<15> : vector<4xi32>
  %wide = arith.extui %bytes : vector<4xi8> to vector<4xi32>
  %field = arith.andi %wide, %mask : vector<4xi32>
  %0 = arith.uitofp %field : vector<4xi32> to vector<4xf32>
  return %0 : vector<4xf32>
}

// One permute gathers the nibbles, two look them up, and one chooses.
// CHECK-LABEL:  @lookup
// CUDA-COUNT-4: nvvm.prmt
// CHECK-NOT:    nvvm.prmt
// CHECK-NOT:    rowq_kernel.lookup
func.func @lookup(%codes: vector<4xi8>) -> vector<4xi8> {
  %0 = rowq_kernel.lookup %codes in [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3] : vector<4xi8>
  return %0 : vector<4xi8>
}

// CHECK-LABEL: @math_without_a_library
// CHECK-NOT:   math.exp
// CHECK:       math.fma
// CHECK:       math.sqrt
func.func @math_without_a_library(%x: f32) -> f32 {
  %0 = math.exp %x : f32
  %1 = math.sqrt %0 : f32
  return %1 : f32
}

// -----

func.func @needs_a_library(%x: f64) -> f64 {
  // expected-error @below {{'math.exp' op is not available on GPUs for 'f64'}}
  %0 = math.exp %x : f64
  return %0 : f64
}
