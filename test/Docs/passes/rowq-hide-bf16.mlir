// RUN: rowq-opt %s --rowq-hide-bf16 | FileCheck %s

func.func @f(%x: memref<bf16>) -> bf16 {
  %y = memref.load %x[] : memref<bf16>
  return %y : bf16
}

// CHECK:      func.func @f(%arg0: memref<i16>) -> i16 {
// CHECK-NEXT:   %0 = memref.load %arg0[] : memref<i16>
// CHECK-NEXT:   return %0 : i16
// CHECK-NEXT: }
