// RUN: rowq-opt %s --rowq-place-buffers | FileCheck %s

func.func @f(%x: f32) -> memref<8xf32> attributes {rowq_kernel.entry} {
  %y = memref.alloc() : memref<8xf32>
  linalg.fill ins(%x : f32) outs(%y : memref<8xf32>)
  return %y : memref<8xf32>
}

// CHECK:      func.func @f(%arg0: f32, %arg1: memref<8xf32>) attributes {rowq_kernel.entry} {
// CHECK-NEXT:   linalg.fill ins(%arg0 : f32) outs(%arg1 : memref<8xf32>)
// CHECK-NEXT:   return
// CHECK-NEXT: }
