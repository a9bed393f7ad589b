// RUN: rowq-opt %s --rowq-create-entry-points | FileCheck %s

func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = tensor.concat dim(0) %x, %x : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK:      func.func @rowq_shapes_f(%arg0: tensor<?xf32>, %arg1: memref<1xi64>) attributes {rowq_kernel.entry} {
// CHECK:        memref.store %6, %arg1[%c0] : memref<1xi64>
// CHECK-NEXT:   return
// CHECK-NEXT: }
// CHECK-NEXT: func.func @rowq_run_f(%arg0: tensor<?xf32> {bufferization.writable = false}) -> tensor<?xf32> attributes {rowq_kernel.entry} {
// CHECK-NEXT:   %concat = tensor.concat dim(0) %arg0, %arg0 : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
// CHECK-NEXT:   return %concat : tensor<?xf32>
// CHECK-NEXT: }
