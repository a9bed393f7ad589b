// RUN: rowq-opt %s --rowq-create-entry-points --split-input-file --verify-diagnostics | FileCheck %s

// The shapes function has all the checks and none of the work.
// CHECK-LABEL: func.func @rowq_shapes_decode
// CHECK-SAME:  %[[SIZES:[^:]*]]: memref<2xi64>) attributes {rowq_kernel.entry}
// CHECK:       rowq_kernel.report 7
// CHECK-NOT:   rowq.dequantize
// CHECK:       memref.store %{{.*}}, %[[SIZES]][%c0]
// CHECK-NEXT:  memref.store %c8_i64, %[[SIZES]][%c1]
// CHECK-NEXT:  return

// CHECK-LABEL: func.func @rowq_run_decode
// CHECK-SAME:  tensor<?x8xi8> {bufferization.writable = false}
// CHECK-SAME:  tensor<?x1xf32> {bufferization.writable = false}
// CHECK-SAME:  -> tensor<?x8xf32> attributes {rowq_kernel.entry}
// CHECK-NEXT:  rowq.dequantize
// CHECK-NEXT:  return
func.func @decode(%x: tensor<?x8xi8>, %s: tensor<?x1xf32>) -> tensor<?x8xf32> {
  %0 = rowq.dequantize <i8> %x, %s block [1, ?]
      : (tensor<?x8xi8>, tensor<?x1xf32>) -> tensor<?x8xf32>
  return %0 : tensor<?x8xf32>
}

// CHECK-NOT: helper
func.func private @helper() {
  return
}

// CHECK-LABEL: func.func @rowq_shapes_scalar(%{{.*}}: f32, %{{.*}}: memref<0xi64>)
// CHECK-LABEL: func.func @rowq_run_scalar(%{{.*}}: f32) -> tensor<f32>
// CHECK-NEXT:  tensor.from_elements
func.func @scalar(%x: f32) -> f32 {
  return %x : f32
}

// CHECK-LABEL: func.func @rowq_hex_shapes_612E62
// CHECK-LABEL: func.func @rowq_hex_run_612E62
func.func @a.b() {
  return
}

// An assertion about elements is left to the run function.
// CHECK-LABEL: func.func @rowq_shapes_asserts
// CHECK-NEXT:  cf.assert %{{.*}}, "a scalar"
// CHECK-NEXT:  return
// CHECK-LABEL: func.func @rowq_run_asserts
// CHECK:       cf.assert %{{.*}}, "an element"
func.func @asserts(%flag: i1, %flags: tensor<i1>) {
  cf.assert %flag, "a scalar"
  %0 = tensor.extract %flags[] : tensor<i1>
  cf.assert %0, "an element"
  return
}

// -----

func.func @size_from_data(%sizes: tensor<index>) -> tensor<?xf32> {
  // expected-error @below {{is needed to work out a size}}
  %size = tensor.extract %sizes[] : tensor<index>
  %0 = tensor.empty(%size) : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

// expected-error @below {{has several blocks}}
func.func @blocks() {
  cf.br ^next
^next:
  return
}

// -----

// expected-error @below {{must return ranked tensors or scalars}}
func.func @unranked(%x: tensor<*xf32>) -> tensor<*xf32> {
  return %x : tensor<*xf32>
}

// -----

func.func @recursive() {
  // expected-error @below {{its callee is recursive or has no body}}
  call @recursive() : () -> ()
  return
}
