// RUN: rowq-opt %s --rowq-bufferize --canonicalize | FileCheck %s

func.func @f(%x: tensor<?xf32>, %i: index) -> f32 {
  %y = tensor.extract %x[%i] : tensor<?xf32>
  return %y : f32
}

// CHECK:      func.func @f(%arg0: memref<?xf32>, %arg1: index) -> f32 {
// CHECK-NEXT:   %0 = memref.load %arg0[%arg1] : memref<?xf32>
// CHECK-NEXT:   return %0 : f32
// CHECK-NEXT: }
