// RUN: rowq-opt %s --rowq-expand-kernel-ops | FileCheck %s --implicit-check-not=rowq_kernel

// CHECK-LABEL: @interleave
// CHECK-SAME:  %[[EVEN:.*]]: tensor<4xf32>, %[[ODD:.*]]: tensor<4xf32>
// CHECK:       linalg.generic {{.*}} outs(%{{.*}} : tensor<8xf32>)
// CHECK:         %[[X:.*]] = tensor.extract %[[EVEN]][%[[HALF:.*]]]
// CHECK:         %[[Y:.*]] = tensor.extract %[[ODD]][%[[HALF]]]
// CHECK:         arith.select %{{.*}}, %[[X]], %[[Y]]
func.func @interleave(%even: tensor<4xf32>, %odd: tensor<4xf32>) -> tensor<8xf32> {
  %0 = rowq_kernel.interleave %even, %odd : tensor<4xf32> to tensor<8xf32>
  return %0 : tensor<8xf32>
}

// The second byte is the high one.
// CHECK-LABEL: @bytes_to_words
// CHECK:       linalg.generic {{.*}} outs(%{{.*}} : tensor<4xi16>)
// CHECK:         %[[LOW:.*]] = arith.extui %{{.*}} : i8 to i16
// CHECK:         %[[SECOND:.*]] = arith.extui %{{.*}} : i8 to i16
// CHECK:         %[[HIGH:.*]] = arith.shli %[[SECOND]], %c8_i16
// CHECK:         arith.ori %[[LOW]], %[[HIGH]]
func.func @bytes_to_words(%x: tensor<8xi8>) -> tensor<4xi16> {
  %0 = rowq_kernel.reinterpret %x : tensor<8xi8> to tensor<4xi16>
  return %0 : tensor<4xi16>
}

// CHECK-LABEL: @words_to_bytes
// CHECK:       linalg.generic {{.*}} outs(%{{.*}} : tensor<8xi8>)
// CHECK:         %[[SHIFTED:.*]] = arith.shrui %{{.*}} : i32
// CHECK:         arith.trunci %[[SHIFTED]] : i32 to i8
func.func @words_to_bytes(%x: tensor<2xi32>) -> tensor<8xi8> {
  %0 = rowq_kernel.reinterpret %x : tensor<2xi32> to tensor<8xi8>
  return %0 : tensor<8xi8>
}

// CHECK-LABEL: @kernel
// CHECK-NEXT:  scf.forall
// CHECK-NEXT:    %[[FALSE:.*]] = arith.constant false
// CHECK-NEXT:    cf.assert %[[FALSE]], "index ? at position ? is out of range for ? rows"
// CHECK-NEXT:  }{{$}}
func.func @kernel(%x: tensor<?xf32>, %tasks: index, %detail: i64) {
  scf.forall (%task) in (%tasks) {
    rowq_kernel.prefetch %x[%task] : tensor<?xf32>
    rowq_kernel.report 1(%detail, %detail, %detail)
  } {mapping = [#rowq_kernel.tasks<lanes = 1, per_thread = 2>]}
  return
}

// CHECK-LABEL: @other_mappings_stay
// CHECK:       mapping = [#gpu.block<x>]
func.func @other_mappings_stay(%tasks: index) {
  scf.forall (%task) in (%tasks) {
  } {mapping = [#gpu.block<x>]}
  return
}
