// RUN: rowq-opt %s --rowq-expand-floats | FileCheck %s --check-prefixes=CHECK,BF16
// RUN: rowq-opt %s --rowq-expand-floats=bf16=false | FileCheck %s --check-prefixes=CHECK,KEEP
// RUN: rowq-opt %s --rowq-expand-floats --inline --canonicalize | FileCheck %s --check-prefix=FOLDED

// CHECK-LABEL: @from_e5m2
// CHECK:       %[[BITS:.*]] = arith.shli %{{.*}} : vector<8xi16>
// CHECK:       %[[HALF:.*]] = arith.bitcast %[[BITS]] : vector<8xi16> to vector<8xf16>
// CHECK:       %[[WIDE:.*]] = arith.extf %[[HALF]] : vector<8xf16> to vector<8xf32>
// CHECK:       return %[[WIDE]]
func.func @from_e5m2(%x: vector<8xf8E5M2>) -> vector<8xf32> {
  %0 = arith.extf %x : vector<8xf8E5M2> to vector<8xf32>
  return %0 : vector<8xf32>
}

// CHECK-LABEL: @from_e4m3
// CHECK:       %[[SMALL:.*]] = arith.extf %{{.*}} : f16 to f32
// CHECK:       %[[SCALE:.*]] = arith.constant 2.560000e+02
// CHECK:       arith.mulf %[[SMALL]], %[[SCALE]]
func.func @from_e4m3(%x: f8E4M3FN) -> f32 {
  %0 = arith.extf %x : f8E4M3FN to f32
  return %0 : f32
}

// CHECK-LABEL: @saturate
// CHECK-NOT:   rowq_kernel.to_fp8
// CHECK:       arith.bitcast %{{.*}} : i8 to f8E4M3FN
func.func @saturate(%x: f32) -> f8E4M3FN {
  %0 = rowq_kernel.to_fp8 %x : f32 to f8E4M3FN
  return %0 : f8E4M3FN
}

// CHECK-LABEL: @truncate
// CHECK-NOT:   arith.truncf
// CHECK:       arith.bitcast %{{.*}} : i8 to f8E4M3FN
func.func @truncate(%x: f32) -> f8E4M3FN {
  %0 = arith.truncf %x : f32 to f8E4M3FN
  return %0 : f8E4M3FN
}

// Folding the expansions shows what they compute: a tie goes to even, and only
// `to_fp8` saturates.
// FOLDED-LABEL: @values
// FOLDED-DAG:   %[[EVEN:.*]] = arith.constant 1.600000e+01 : f8E4M3FN
// FOLDED-DAG:   %[[LEAST:.*]] = arith.constant -4.480000e+02 : f8E4M3FN
// FOLDED-DAG:   %[[NAN:.*]] = arith.constant 0xFF : f8E4M3FN
// FOLDED:       return %[[EVEN]], %[[LEAST]], %[[NAN]]
func.func @values() -> (f8E4M3FN, f8E4M3FN, f8E4M3FN) {
  %tie = arith.constant 17.0 : f32
  %huge = arith.constant -1000.0 : f32
  %0 = call @saturate(%tie) : (f32) -> f8E4M3FN
  %1 = call @saturate(%huge) : (f32) -> f8E4M3FN
  %2 = call @truncate(%huge) : (f32) -> f8E4M3FN
  return %0, %1, %2 : f8E4M3FN, f8E4M3FN, f8E4M3FN
}

// CHECK-LABEL: @declined
// CHECK-NEXT:  arith.truncf %{{.*}} : f64 to f8E5M2
// CHECK-NEXT:  arith.truncf %{{.*}} downward : f32 to f8E5M2
// CHECK-NEXT:  arith.extf %{{.*}} : tensor<4xf8E5M2> to tensor<4xf32>
func.func @declined(%double: f64, %x: f32, %tensor: tensor<4xf8E5M2>)
    -> (f8E5M2, f8E5M2, tensor<4xf32>) {
  %0 = arith.truncf %double : f64 to f8E5M2
  %1 = arith.truncf %x downward : f32 to f8E5M2
  %2 = arith.extf %tensor : tensor<4xf8E5M2> to tensor<4xf32>
  return %0, %1, %2 : f8E5M2, f8E5M2, tensor<4xf32>
}

// CHECK-LABEL: @to_bf16
// KEEP-NEXT:   arith.truncf
// BF16-NOT:    arith.truncf
// BF16:        arith.bitcast %{{.*}} : vector<8xi16> to vector<8xbf16>
func.func @to_bf16(%x: vector<8xf32>) -> vector<8xbf16> {
  %0 = arith.truncf %x : vector<8xf32> to vector<8xbf16>
  return %0 : vector<8xbf16>
}

func.func private @to_byte(%x: f32, %zero: i16) -> i8 {
  %0 = rowq_kernel.to_byte %x, %zero : (f32, i16) -> i8
  return %0 : i8
}

func.func private @any_to_byte(%x: f32, %zero: i16) -> i8 {
  %0 = rowq_kernel.to_byte any %x, %zero : (f32, i16) -> i8
  return %0 : i8
}

// FOLDED-LABEL: @nan_and_infinity
// FOLDED-DAG:   %[[ZERO:.*]] = arith.constant 3 : i8
// FOLDED-DAG:   %[[MOST:.*]] = arith.constant 127 : i8
// FOLDED:       return %[[ZERO]], %[[MOST]]
func.func @nan_and_infinity() -> (i8, i8) {
  %zero = arith.constant 3 : i16
  %nan = arith.constant 0x7FC00000 : f32
  %infinity = arith.constant 0x7F800000 : f32
  %0 = call @any_to_byte(%nan, %zero) : (f32, i16) -> i8
  %1 = call @any_to_byte(%infinity, %zero) : (f32, i16) -> i8
  return %0, %1 : i8, i8
}

// The tie goes to the even integer before the zero point is added.
// FOLDED-LABEL: @bytes
// FOLDED-DAG:   %[[TIE:.*]] = arith.constant 5 : i8
// FOLDED-DAG:   %[[MOST:.*]] = arith.constant 127 : i8
// FOLDED-DAG:   %[[LEAST:.*]] = arith.constant -128 : i8
// FOLDED:       return %[[TIE]], %[[MOST]], %[[LEAST]]
func.func @bytes() -> (i8, i8, i8) {
  %zero = arith.constant 3 : i16
  %tie = arith.constant 2.5 : f32
  %high = arith.constant 125.0 : f32
  %low = arith.constant -1.0e30 : f32
  %0 = call @to_byte(%tie, %zero) : (f32, i16) -> i8
  %1 = call @to_byte(%high, %zero) : (f32, i16) -> i8
  %2 = call @to_byte(%low, %zero) : (f32, i16) -> i8
  return %0, %1, %2 : i8, i8, i8
}
