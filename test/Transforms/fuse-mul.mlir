// RUN: rowq-opt %s --rowq-fuse | FileCheck %s
// RUN: rowq-opt %s --rowq-fuse=remarks --verify-diagnostics -o /dev/null

// CHECK-LABEL: @product(
// CHECK-NEXT: rowq.mul <u8> %arg0(%arg1, %arg2), %arg3(%arg4, %arg5) to (%arg6, %arg7) :
// CHECK-NEXT: return
func.func @product(
    %ca: tensor<?x8xi8>, %sa: tensor<f32>, %za: tensor<i8>, %cb: tensor<?x8xi8>, %sb: tensor<f32>,
    %zb: tensor<i8>, %so: tensor<f32>, %zo: tensor<i32>) -> tensor<?x8xi8> {
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %p = arith.mulf %a, %b : tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.mul}}
  %r = rowq.quantize <u8> %p, %so, %zo
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @relu(
// CHECK-NEXT: arith.constant
// CHECK-NEXT: rowq.mul {{.*}} relu :
// CHECK-NEXT: return
func.func @relu(
    %ca: tensor<4x8xi8>, %sa: tensor<f32>, %za: tensor<i8>, %cb: tensor<4x8xi8>, %sb: tensor<f32>,
    %zb: tensor<i8>, %zo: tensor<i32>) -> tensor<4x8xi8> {
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<4x8xi8>, tensor<f32>, tensor<i8>) -> tensor<4x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<4x8xi8>, tensor<f32>, tensor<i8>) -> tensor<4x8xf32>
  %p = arith.mulf %a, %b : tensor<4x8xf32>
  %so = arith.constant dense<0.5> : tensor<f32>
  %zero = arith.constant dense<0.0> : tensor<4x8xf32>
  %q = arith.maximumf %zero, %p : tensor<4x8xf32>
  // expected-remark @below {{fused into rowq.mul}}
  %r = rowq.quantize <u8> %q, %so, %zo
      : (tensor<4x8xf32>, tensor<f32>, tensor<i32>) -> tensor<4x8xi8>
  return %r : tensor<4x8xi8>
}

// CHECK-LABEL: @absent_zero_point(
// CHECK-NEXT: %[[Z:.*]] = arith.constant dense<0> : tensor<i32>
// CHECK-NEXT: rowq.mul <u8> %arg0(%arg1, %[[Z]]),
func.func @absent_zero_point(
    %ca: tensor<?x8xi8>, %sa: tensor<f32>, %cb: tensor<?x8xi8>, %sb: tensor<f32>, %zb: tensor<i8>,
    %so: tensor<f32>, %zo: tensor<i32>) -> tensor<?x8xi8> {
  %a = rowq.dequantize <u8> %ca, %sa : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %p = arith.mulf %a, %b : tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.mul}}
  %r = rowq.quantize <u8> %p, %so, %zo
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @constant_zero_point(
// CHECK: rowq.mul
func.func @constant_zero_point(
    %ca: tensor<?x8xi8>, %sa: tensor<f32>, %cb: tensor<?x8xi8>, %sb: tensor<f32>, %zb: tensor<i8>,
    %so: tensor<f32>, %zo: tensor<i32>) -> tensor<?x8xi8> {
  %za = arith.constant dense<255> : tensor<i64>
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<?x8xi8>, tensor<f32>, tensor<i64>) -> tensor<?x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %p = arith.mulf %a, %b : tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.mul}}
  %r = rowq.quantize <u8> %p, %so, %zo
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @zero_point_checked_by_quantize(
// CHECK-NEXT: rowq.quantize
// CHECK-NEXT: rowq.mul
// CHECK-NEXT: return
func.func @zero_point_checked_by_quantize(
    %x: tensor<?x8xf32>, %sa: tensor<f32>, %za: tensor<i32>, %cb: tensor<?x8xi8>, %sb: tensor<f32>,
    %zb: tensor<i8>, %so: tensor<f32>, %zo: tensor<i32>) -> tensor<?x8xi8> {
  %ca = rowq.quantize <u8> %x, %sa, %za
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<?x8xi8>, tensor<f32>, tensor<i32>) -> tensor<?x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %p = arith.mulf %a, %b : tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.mul}}
  %r = rowq.quantize <u8> %p, %so, %zo
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @chosen_zero_point(
// CHECK-NEXT: rowq.choose_qparams
// CHECK-NEXT: rowq.mul
// CHECK-NEXT: return
func.func @chosen_zero_point(
    %x: tensor<?xf32>, %ca: tensor<?x8xi8>, %cb: tensor<?x8xi8>, %sb: tensor<f32>, %zb: tensor<i8>,
    %so: tensor<f32>, %zo: tensor<i32>) -> tensor<?x8xi8> {
  %sa, %za = rowq.choose_qparams <u8> <asymmetric> %x
      : (tensor<?xf32>) -> (tensor<f32>, tensor<i32>)
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<?x8xi8>, tensor<f32>, tensor<i32>) -> tensor<?x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %p = arith.mulf %a, %b : tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.mul}}
  %r = rowq.quantize <u8> %p, %so, %zo
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @generic_with_broadcasts(
// CHECK-NEXT: rowq.mul <u8> %arg1(%arg2, %arg3), %arg4(%arg5, %arg6)
// CHECK-NEXT: return
func.func @generic_with_broadcasts(
    %init: tensor<?x8xf32>, %ca: tensor<?x1xi8>, %sa: tensor<f32>, %za: tensor<i8>,
    %cb: tensor<8xi8>, %sb: tensor<f32>, %zb: tensor<i8>, %so: tensor<f32>, %zo: tensor<i32>)
    -> tensor<?x8xi8> {
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<?x1xi8>, tensor<f32>, tensor<i8>) -> tensor<?x1xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<8xi8>, tensor<f32>, tensor<i8>) -> tensor<8xf32>
  %p = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, 0)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%a, %b : tensor<?x1xf32>, tensor<8xf32>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%x: f32, %y: f32, %out: f32):
    %m = arith.mulf %x, %y : f32
    linalg.yield %m : f32
  } -> tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.mul}}
  %r = rowq.quantize <u8> %p, %so, %zo
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @generic_with_relu(
// CHECK-NEXT: arith.constant
// CHECK-NEXT: rowq.mul {{.*}} relu :
// CHECK-NEXT: return
func.func @generic_with_relu(
    %init: tensor<?x8xf32>, %ca: tensor<?x8xi8>, %sa: tensor<f32>, %za: tensor<i8>,
    %cb: tensor<?x8xi8>, %sb: tensor<f32>, %zb: tensor<i8>, %zo: tensor<i32>) -> tensor<?x8xi8> {
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %so = arith.constant dense<0.5> : tensor<f32>
  %p = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%a, %b : tensor<?x8xf32>, tensor<?x8xf32>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%x: f32, %y: f32, %out: f32):
    %m = arith.mulf %x, %y : f32
    %zero = arith.constant 0.0 : f32
    %test = arith.cmpf ugt, %m, %zero : f32
    %q = arith.select %test, %m, %zero : f32
    linalg.yield %q : f32
  } -> tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.mul}}
  %r = rowq.quantize <u8> %p, %so, %zo
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @named_ops(
// CHECK-NEXT: rowq.mul <u8> %arg1(%arg2, %arg3), %arg4(%arg5, %arg6)
// CHECK-NEXT: return
func.func @named_ops(
    %init: tensor<?x8xf32>, %ca: tensor<?x8xi8>, %sa: tensor<f32>, %za: tensor<i8>,
    %cv: tensor<8xi8>, %sv: tensor<f32>, %zv: tensor<i8>, %so: tensor<f32>, %zo: tensor<i32>)
    -> tensor<?x8xi8> {
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %v = rowq.dequantize <u8> %cv, %sv, %zv
      : (tensor<8xi8>, tensor<f32>, tensor<i8>) -> tensor<8xf32>
  %b = linalg.broadcast ins(%v : tensor<8xf32>) outs(%init : tensor<?x8xf32>) dimensions = [0]
  %p = linalg.mul ins(%a, %b : tensor<?x8xf32>, tensor<?x8xf32>) outs(%init : tensor<?x8xf32>) -> tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.mul}}
  %r = rowq.quantize <u8> %p, %so, %zo
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @transposed(
// CHECK-NOT: rowq.mul
// CHECK: rowq.quantize <
func.func @transposed(
    %init: tensor<?x8xf32>, %ca: tensor<?x8xi8>, %sa: tensor<f32>, %za: tensor<i8>,
    %cb: tensor<8x?xi8>, %sb: tensor<f32>, %zb: tensor<i8>, %so: tensor<f32>, %zo: tensor<i32>)
    -> tensor<?x8xi8> {
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<8x?xi8>, tensor<f32>, tensor<i8>) -> tensor<8x?xf32>
  %p = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%a, %b : tensor<?x8xf32>, tensor<8x?xf32>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%x: f32, %y: f32, %out: f32):
    %m = arith.mulf %x, %y : f32
    linalg.yield %m : f32
  } -> tensor<?x8xf32>
  // expected-remark @below {{product not fused: a factor is not a dequantize, broadcast as in NumPy}}
  %r = rowq.quantize <u8> %p, %so, %zo
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @shape_from_init(
// CHECK-NOT: rowq.mul
// CHECK: rowq.quantize <
func.func @shape_from_init(
    %init: tensor<?x8xf32>, %ca: tensor<8xi8>, %sa: tensor<f32>, %za: tensor<i8>,
    %cb: tensor<8xi8>, %sb: tensor<f32>, %zb: tensor<i8>, %so: tensor<f32>, %zo: tensor<i32>)
    -> tensor<?x8xi8> {
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<8xi8>, tensor<f32>, tensor<i8>) -> tensor<8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<8xi8>, tensor<f32>, tensor<i8>) -> tensor<8xf32>
  %p = linalg.generic {indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%a, %b : tensor<8xf32>, tensor<8xf32>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%x: f32, %y: f32, %out: f32):
    %m = arith.mulf %x, %y : f32
    linalg.yield %m : f32
  } -> tensor<?x8xf32>
  // expected-remark @below {{product not fused: the factors do not determine the result's shape}}
  %r = rowq.quantize <u8> %p, %so, %zo
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @minimum(
// CHECK-NOT: rowq.mul
// CHECK: rowq.quantize <
func.func @minimum(
    %init: tensor<?x8xf32>, %ca: tensor<?x8xi8>, %sa: tensor<f32>, %za: tensor<i8>,
    %cb: tensor<?x8xi8>, %sb: tensor<f32>, %zb: tensor<i8>, %zo: tensor<i32>) -> tensor<?x8xi8> {
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %so = arith.constant dense<0.5> : tensor<f32>
  %p = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%a, %b : tensor<?x8xf32>, tensor<?x8xf32>) outs(%init : tensor<?x8xf32>) {
  ^bb0(%x: f32, %y: f32, %out: f32):
    %m = arith.mulf %x, %y : f32
    %zero = arith.constant 0.0 : f32
    %test = arith.cmpf ult, %m, %zero : f32
    %q = arith.select %test, %m, %zero : f32
    linalg.yield %q : f32
  } -> tensor<?x8xf32>
  %r = rowq.quantize <u8> %p, %so, %zo
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @maximum_with_one(
// CHECK-NOT: rowq.mul
// CHECK: rowq.quantize <
func.func @maximum_with_one(
    %ca: tensor<4x8xi8>, %sa: tensor<f32>, %za: tensor<i8>, %cb: tensor<4x8xi8>, %sb: tensor<f32>,
    %zb: tensor<i8>, %zo: tensor<i32>) -> tensor<4x8xi8> {
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<4x8xi8>, tensor<f32>, tensor<i8>) -> tensor<4x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<4x8xi8>, tensor<f32>, tensor<i8>) -> tensor<4x8xf32>
  %p = arith.mulf %a, %b : tensor<4x8xf32>
  %so = arith.constant dense<0.5> : tensor<f32>
  %zero = arith.constant dense<1.0> : tensor<4x8xf32>
  %q = arith.maximumf %zero, %p : tensor<4x8xf32>
  %r = rowq.quantize <u8> %q, %so, %zo
      : (tensor<4x8xf32>, tensor<f32>, tensor<i32>) -> tensor<4x8xi8>
  return %r : tensor<4x8xi8>
}

// CHECK-LABEL: @relu_with_unknown_scale(
// CHECK-NOT: rowq.mul
// CHECK: rowq.quantize <
func.func @relu_with_unknown_scale(
    %ca: tensor<4x8xi8>, %sa: tensor<f32>, %za: tensor<i8>, %cb: tensor<4x8xi8>, %sb: tensor<f32>,
    %zb: tensor<i8>, %so: tensor<f32>, %zo: tensor<i32>) -> tensor<4x8xi8> {
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<4x8xi8>, tensor<f32>, tensor<i8>) -> tensor<4x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<4x8xi8>, tensor<f32>, tensor<i8>) -> tensor<4x8xf32>
  %p = arith.mulf %a, %b : tensor<4x8xf32>
  %zero = arith.constant dense<0.0> : tensor<4x8xf32>
  %q = arith.maximumf %zero, %p : tensor<4x8xf32>
  // expected-remark @below {{product not fused: the scale after a ReLU may be negative}}
  %r = rowq.quantize <u8> %q, %so, %zo
      : (tensor<4x8xf32>, tensor<f32>, tensor<i32>) -> tensor<4x8xi8>
  return %r : tensor<4x8xi8>
}

// CHECK-LABEL: @relu_with_negative_scale(
// CHECK-NOT: rowq.mul
// CHECK: rowq.quantize <
func.func @relu_with_negative_scale(
    %ca: tensor<4x8xi8>, %sa: tensor<f32>, %za: tensor<i8>, %cb: tensor<4x8xi8>, %sb: tensor<f32>,
    %zb: tensor<i8>, %zo: tensor<i32>) -> tensor<4x8xi8> {
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<4x8xi8>, tensor<f32>, tensor<i8>) -> tensor<4x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<4x8xi8>, tensor<f32>, tensor<i8>) -> tensor<4x8xf32>
  %p = arith.mulf %a, %b : tensor<4x8xf32>
  %so = arith.constant dense<-0.5> : tensor<f32>
  %zero = arith.constant dense<0.0> : tensor<4x8xf32>
  %q = arith.maximumf %zero, %p : tensor<4x8xf32>
  // expected-remark @below {{product not fused: the scale after a ReLU may be negative}}
  %r = rowq.quantize <u8> %q, %so, %zo
      : (tensor<4x8xf32>, tensor<f32>, tensor<i32>) -> tensor<4x8xi8>
  return %r : tensor<4x8xi8>
}

// CHECK-LABEL: @unknown_zero_point(
// CHECK-NOT: rowq.mul
// CHECK: rowq.quantize <
func.func @unknown_zero_point(
    %ca: tensor<?x8xi8>, %sa: tensor<f32>, %za: tensor<i32>, %cb: tensor<?x8xi8>, %sb: tensor<f32>,
    %zb: tensor<i8>, %so: tensor<f32>, %zo: tensor<i32>) -> tensor<?x8xi8> {
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<?x8xi8>, tensor<f32>, tensor<i32>) -> tensor<?x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %p = arith.mulf %a, %b : tensor<?x8xf32>
  // expected-remark @below {{product not fused: a zero point may lie outside the range of the codes}}
  %r = rowq.quantize <u8> %p, %so, %zo
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @zero_point_out_of_range(
// CHECK-NOT: rowq.mul
// CHECK: rowq.quantize <
func.func @zero_point_out_of_range(
    %ca: tensor<?x8xi8>, %sa: tensor<f32>, %cb: tensor<?x8xi8>, %sb: tensor<f32>, %zb: tensor<i8>,
    %so: tensor<f32>, %zo: tensor<i32>) -> tensor<?x8xi8> {
  %za = arith.constant dense<256> : tensor<i64>
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<?x8xi8>, tensor<f32>, tensor<i64>) -> tensor<?x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %p = arith.mulf %a, %b : tensor<?x8xf32>
  // expected-remark @below {{product not fused: a zero point may lie outside the range of the codes}}
  %r = rowq.quantize <u8> %p, %so, %zo
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @float_zero_point(
// CHECK-NOT: rowq.mul
// CHECK: rowq.quantize <
func.func @float_zero_point(
    %ca: tensor<?x8xi8>, %sa: tensor<f32>, %za: tensor<f32>, %cb: tensor<?x8xi8>, %sb: tensor<f32>,
    %zb: tensor<i8>, %so: tensor<f32>, %zo: tensor<i32>) -> tensor<?x8xi8> {
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<?x8xi8>, tensor<f32>, tensor<f32>) -> tensor<?x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %p = arith.mulf %a, %b : tensor<?x8xf32>
  // expected-remark @below {{product not fused: a zero point may lie outside the range of the codes}}
  %r = rowq.quantize <u8> %p, %so, %zo
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @mixed_codes(
// CHECK-NOT: rowq.mul
// CHECK: rowq.quantize <
func.func @mixed_codes(
    %ca: tensor<?x8xi8>, %sa: tensor<f32>, %za: tensor<i8>, %cb: tensor<?x8xi8>, %sb: tensor<f32>,
    %zb: tensor<i8>, %so: tensor<f32>, %zo: tensor<i32>) -> tensor<?x8xi8> {
  %a = rowq.dequantize <i8> %ca, %sa, %za
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %p = arith.mulf %a, %b : tensor<?x8xf32>
  // expected-remark @below {{product not fused: the tensors have different code types}}
  %r = rowq.quantize <u8> %p, %so, %zo
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @half_product(
// CHECK-NOT: rowq.mul
// CHECK: rowq.quantize <
func.func @half_product(
    %ca: tensor<?x8xi8>, %sa: tensor<f32>, %za: tensor<i8>, %cb: tensor<?x8xi8>, %sb: tensor<f32>,
    %zb: tensor<i8>, %so: tensor<f32>, %zo: tensor<i32>) -> tensor<?x8xi8> {
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf16>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf16>
  %p = arith.mulf %a, %b : tensor<?x8xf16>
  // expected-remark @below {{product not fused: the input is not a product in f32}}
  %r = rowq.quantize <u8> %p, %so, %zo
      : (tensor<?x8xf16>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @half_scale(
// CHECK-NOT: rowq.mul
// CHECK: rowq.quantize <
func.func @half_scale(
    %ca: tensor<?x8xi8>, %sa: tensor<f32>, %za: tensor<i8>, %cb: tensor<?x8xi8>, %sb: tensor<f32>,
    %zb: tensor<i8>, %so: tensor<f16>, %zo: tensor<i32>) -> tensor<?x8xi8> {
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %p = arith.mulf %a, %b : tensor<?x8xf32>
  // expected-remark @below {{product not fused: a scale is narrower than f32}}
  %r = rowq.quantize <u8> %p, %so, %zo
      : (tensor<?x8xf32>, tensor<f16>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @narrowed_range(
// CHECK-NOT: rowq.mul
// CHECK: rowq.quantize <
func.func @narrowed_range(
    %ca: tensor<?x8xi8>, %sa: tensor<f32>, %za: tensor<i8>, %cb: tensor<?x8xi8>, %sb: tensor<f32>,
    %zb: tensor<i8>, %so: tensor<f32>, %zo: tensor<i32>) -> tensor<?x8xi8> {
  %a = rowq.dequantize <u8> %ca, %sa, %za
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %p = arith.mulf %a, %b : tensor<?x8xf32>
  // expected-remark @below {{product not fused: the result has a narrowed range}}
  %r = rowq.quantize <u8> %p, %so, %zo range [0, 127]
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

// CHECK-LABEL: @wide_codes(
// CHECK-NOT: rowq.mul
// CHECK: rowq.quantize <
func.func @wide_codes(
    %ca: tensor<?x8xi32>, %sa: tensor<f32>, %za: tensor<i32>, %cb: tensor<?x8xi32>,
    %sb: tensor<f32>, %zb: tensor<i32>, %so: tensor<f32>, %zo: tensor<i32>) -> tensor<?x8xi32> {
  %a = rowq.dequantize <i32> %ca, %sa, %za
      : (tensor<?x8xi32>, tensor<f32>, tensor<i32>) -> tensor<?x8xf32>
  %b = rowq.dequantize <i32> %cb, %sb, %zb
      : (tensor<?x8xi32>, tensor<f32>, tensor<i32>) -> tensor<?x8xf32>
  %p = arith.mulf %a, %b : tensor<?x8xf32>
  // expected-remark @below {{product not fused: only integer codes of up to 16 bits stay within one code}}
  %r = rowq.quantize <i32> %p, %so, %zo
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi32>
  return %r : tensor<?x8xi32>
}

// CHECK-LABEL: @per_token(
// CHECK-NOT: rowq.mul
// CHECK: rowq.quantize <
func.func @per_token(
    %ca: tensor<?x8xi8>, %sa: tensor<?x1xf32>, %cb: tensor<?x8xi8>, %sb: tensor<f32>,
    %zb: tensor<i8>, %so: tensor<f32>, %zo: tensor<i32>) -> tensor<?x8xi8> {
  %a = rowq.dequantize <u8> %ca, %sa block [1, ?]
      : (tensor<?x8xi8>, tensor<?x1xf32>) -> tensor<?x8xf32>
  %b = rowq.dequantize <u8> %cb, %sb, %zb
      : (tensor<?x8xi8>, tensor<f32>, tensor<i8>) -> tensor<?x8xf32>
  %p = arith.mulf %a, %b : tensor<?x8xf32>
  // expected-remark @below {{product not fused: a tensor is not quantized per tensor}}
  %r = rowq.quantize <u8> %p, %so, %zo
      : (tensor<?x8xf32>, tensor<f32>, tensor<i32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}
