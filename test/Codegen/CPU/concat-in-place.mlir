// RUN: rowq-opt %s --rowq-tile-linalg --rowq-concat-in-place --canonicalize | FileCheck %s
// RUN: rowq-opt %s --rowq-lower-to-vector | FileCheck %s --check-prefix=BUFFERS

!x = tensor<8x32xf32>
!one = tensor<8x1x32xf32>

// CHECK-LABEL: @columns
// CHECK-SAME:  %[[X:[^:]*]]: tensor
// CHECK:       %[[ALL:.*]] = tensor.empty() : tensor<8x64xf32>
// CHECK:       %[[SOME:.*]] = tensor.insert_slice %[[X]] into %[[ALL]][0, 0] [8, 32]
// CHECK:       tensor.extract_slice %[[SOME]][0, 32] [8, 32]
// CHECK:       math.absf
// CHECK:       tensor.insert_slice %{{.*}} into %[[SOME]][0, 32] [8, 32]
// BUFFERS-LABEL: @columns
// BUFFERS:       memref.alloc() {{.*}} : memref<8x64xf32>
// BUFFERS-NOT:   memref.alloc
// BUFFERS:       return
func.func @columns(%x: !x) -> tensor<8x64xf32> {
  %0 = linalg.abs ins(%x : !x) outs(%x : !x) -> !x
  %1 = tensor.concat dim(1) %x, %0 : (!x, !x) -> tensor<8x64xf32>
  return %1 : tensor<8x64xf32>
}

// BUFFERS-LABEL: @stack
// BUFFERS:       memref.alloc() {{.*}} : memref<8x64xf32>
// BUFFERS-NOT:   {{memref.alloc|linalg.copy}}
// BUFFERS:       return
func.func @stack(%x: !x) -> tensor<8x2x32xf32> {
  %0 = linalg.abs ins(%x : !x) outs(%x : !x) -> !x
  %1 = linalg.negf ins(%x : !x) outs(%x : !x) -> !x
  %a = tensor.expand_shape %0 [[0], [1, 2]] output_shape [8, 1, 32] : !x into !one
  %b = tensor.expand_shape %1 [[0], [1, 2]] output_shape [8, 1, 32] : !x into !one
  %2 = tensor.concat dim(1) %a, %b : (!one, !one) -> tensor<8x2x32xf32>
  return %2 : tensor<8x2x32xf32>
}

// CHECK-LABEL: @used_twice
// CHECK:       tensor.concat
func.func @used_twice(%x: !x) -> (tensor<16x32xf32>, !x) {
  %0 = linalg.abs ins(%x : !x) outs(%x : !x) -> !x
  %1 = tensor.concat dim(0) %x, %0 : (!x, !x) -> tensor<16x32xf32>
  return %1, %0 : tensor<16x32xf32>, !x
}
