// RUN: rowq-opt %s --verify-roundtrip | FileCheck %s
// RUN: rowq-opt %s --mlir-print-op-generic | rowq-opt | FileCheck %s

// CHECK-LABEL: @same_shape(
// CHECK-NEXT: rowq.mul <i8> %arg0(%arg1, %arg2), %arg3(%arg1, %arg2) to (%arg1, %arg2) :
func.func @same_shape(%a: tensor<?x8xi8>, %s: tensor<f32>, %z: tensor<i8>, %b: tensor<4x?xi8>) {
  %0 = rowq.mul <i8> %a(%s, %z), %b(%s, %z) to (%s, %z)
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>, tensor<4x?xi8>, tensor<f32>, tensor<i8>,
         tensor<f32>, tensor<i8>) -> tensor<4x8xi8>
  return
}

// CHECK-LABEL: @broadcast_both(
// CHECK-NEXT: rowq.mul <u8> %arg0(%arg1, %arg2), %arg3(%arg1, %arg2) to (%arg4, %arg5) relu :
func.func @broadcast_both(%a: tensor<?x1xi8>, %s: tensor<f32>, %z: tensor<i8>,
    %b: tensor<1x8xi8>, %so: tensor<f64>, %zo: tensor<i64>) {
  %0 = rowq.mul <u8> %a(%s, %z), %b(%s, %z) to (%so, %zo) relu
      : (tensor<?x1xi8>, tensor<f32>, tensor<i8>, tensor<1x8xi8>, tensor<f32>, tensor<i8>,
         tensor<f64>, tensor<i64>) -> tensor<?x8xi8>
  return
}

// CHECK-LABEL: @lower_rank(
// CHECK-NEXT: rowq.mul <i32> %arg0(%arg1, %arg2), %arg3(%arg1, %arg2) to (%arg1, %arg2) :
func.func @lower_rank(%a: tensor<i32>, %s: tensor<f32>, %z: tensor<i32>, %b: tensor<2x?xi32>) {
  %0 = rowq.mul <i32> %a(%s, %z), %b(%s, %z) to (%s, %z)
      : (tensor<i32>, tensor<f32>, tensor<i32>, tensor<2x?xi32>, tensor<f32>, tensor<i32>,
         tensor<f32>, tensor<i32>) -> tensor<2x?xi32>
  return
}

// CHECK-LABEL: @scalar(
// CHECK-NEXT: rowq.mul_scalar <u16> %arg0(%arg1, %arg2), %arg3 :
func.func @scalar(%a: tensor<?xi16>, %s: tensor<f32>, %z: tensor<i64>, %k: tensor<f64>) {
  %0:3 = rowq.mul_scalar <u16> %a(%s, %z), %k
      : (tensor<?xi16>, tensor<f32>, tensor<i64>, tensor<f64>)
      -> (tensor<?xi16>, tensor<f64>, tensor<i16>)
  return
}

// CHECK-LABEL: @scalar_relu(
// CHECK-NEXT: rowq.mul_scalar <i8> %arg0(%arg1, %arg2), %arg3 relu :
func.func @scalar_relu(%a: tensor<2x?xi8>, %s: tensor<f64>, %z: tensor<i8>, %k: tensor<f32>) {
  %0:3 = rowq.mul_scalar <i8> %a(%s, %z), %k relu
      : (tensor<2x?xi8>, tensor<f64>, tensor<i8>, tensor<f32>)
      -> (tensor<2x?xi8>, tensor<f64>, tensor<i8>)
  return
}
