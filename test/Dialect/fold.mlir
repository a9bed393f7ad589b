// RUN: rowq-opt %s --canonicalize -o %t && FileCheck %s < %t

// The folded function gives the bits that the interpreter has for the one as written.
// DEFINE: %{inputs} = --function=values \
// DEFINE:   --input='dense<[[0.3, -0.0, 700.0, 0x7FC00000], [-2.5, 1.5, 9.0, -1.0e9]]> : tensor<2x4xf32>' \
// DEFINE:   --input='dense<[[1, 2, 3, 4, 0, 0, 127, 127, 1, 2, 3, 4]]> : tensor<1x12xi8>'
// RUN: rowq-run %s --interpret %{inputs} | cut -d[ -f2- > %t.before
// RUN: rowq-run %t %{inputs} | cut -d[ -f2- | diff %t.before -

// CHECK-LABEL: @values(
// CHECK-SAME:  %[[X:[^:]*]]: {{.*}}, %[[ROWS:[^:]*]]:
// CHECK:       %[[CODES:.*]] = rowq.quantize <u8> %[[X]], %{{[^ ,]*}} formula
// CHECK-NEXT:  %[[TABLE:.*]] = rowq.dequantize <u8> %[[CODES]], %{{[^ ,]*}} :
// CHECK-NEXT:  %[[BAGS:.*]] = rowq.embedding_bag <mean> %[[TABLE]] indices(%{{[^ ]*}}) :
// CHECK-NEXT:  return %[[CODES]], %[[BAGS]], %[[ROWS]]
func.func @values(%x: tensor<2x4xf32>, %rows: tensor<?x12xi8>)
    -> (tensor<2x4xi8>, tensor<1x4xf32>, tensor<?x12xi8>) {
  %scale = arith.constant dense<0.25> : tensor<f64>
  %zero = arith.constant dense<0> : tensor<i8>
  %one = arith.constant dense<1.0> : tensor<f64>
  %indices = arith.constant dense<[[0, 1, 1]]> : tensor<1x3xi32>
  %ones = arith.constant dense<1.0> : tensor<1x3xf32>
  %codes = rowq.quantize <u8> %x, %scale, %zero formula <zero_point_first>
      : (tensor<2x4xf32>, tensor<f64>, tensor<i8>) -> tensor<2x4xi8>
  %same:3 = rowq.mul_scalar <u8> %codes(%scale, %zero), %one
      : (tensor<2x4xi8>, tensor<f64>, tensor<i8>, tensor<f64>) -> (tensor<2x4xi8>, tensor<f64>, tensor<i8>)
  %table = rowq.dequantize <u8> %same#0, %same#1, %same#2
      : (tensor<2x4xi8>, tensor<f64>, tensor<i8>) -> tensor<2x4xf32>
  %bags = rowq.embedding_bag <mean> %table indices(%indices) weights(%ones)
      : (tensor<2x4xf32>, tensor<1x3xi32>, tensor<1x3xf32>) -> tensor<1x4xf32>
  %parts:3 = rowq.unpack_rows <int8, columns = 4> %rows
      : (tensor<?x12xi8>) -> (tensor<?x4xi8>, tensor<?xf32>, tensor<?xf32>)
  %packed = rowq.pack_rows <int8, columns = 4> %parts#0, %parts#1, %parts#2
      : (tensor<?x4xi8>, tensor<?xf32>, tensor<?xf32>) -> tensor<?x12xi8>
  %again = rowq.repack_rows <int8, columns = 4> %packed to <int8, columns = 4>
      : (tensor<?x12xi8>) -> tensor<?x12xi8>
  return %same#0, %bags, %again : tensor<2x4xi8>, tensor<1x4xf32>, tensor<?x12xi8>
}

// CHECK-LABEL: @unpack_bytes(
// CHECK-NEXT: return %arg0, %arg2
func.func @unpack_bytes(%c: tensor<3x4xi8>, %s: tensor<3xf32>, %b: tensor<3xf32>)
    -> (tensor<3x4xi8>, tensor<3xf32>) {
  %rows = rowq.pack_rows <int8, columns = 4> %c, %s, %b
      : (tensor<3x4xi8>, tensor<3xf32>, tensor<3xf32>) -> tensor<3x12xi8>
  %r:3 = rowq.unpack_rows <int8, columns = 4> %rows
      : (tensor<3x12xi8>) -> (tensor<3x4xi8>, tensor<3xf32>, tensor<3xf32>)
  return %r#0, %r#2 : tensor<3x4xi8>, tensor<3xf32>
}

// CHECK-LABEL: @scaled_bag_with_ones(
// CHECK-NEXT: indices(%arg1) :
func.func @scaled_bag_with_ones(%t: tensor<?x4xi8>, %i: tensor<2x3xi32>) -> tensor<2x4xf32> {
  %ones = arith.constant dense<1.0> : tensor<2x3xf16>
  %r = rowq.scaled_embedding_bag <sum> %t code <i8> indices(%i) weights(%ones)
      : (tensor<?x4xi8>, tensor<2x3xi32>, tensor<2x3xf16>) -> tensor<2x4xf32>
  return %r : tensor<2x4xf32>
}

// CHECK-LABEL: @static_sizes(
// CHECK-NEXT: %[[R:.*]], %{{.*}} = rowq.choose_qparams {{.*}} %arg0 {{.*}} -> (tensor<3x2xf32>, tensor<3x2xi32>)
// CHECK-NEXT: tensor.cast %[[R]] :
func.func @static_sizes(%x: tensor<3x8xf32>) -> tensor<?x?xf32> {
  %any = tensor.cast %x : tensor<3x8xf32> to tensor<?x?xf32>
  %r:2 = rowq.choose_qparams <i8> <absmax> %any block [1, 4]
      : (tensor<?x?xf32>) -> (tensor<?x?xf32>, tensor<?x?xi32>)
  return %r#0 : tensor<?x?xf32>
}

// Each of the rest would lose an error or change a value.

// CHECK-LABEL: @negative_zero(
// CHECK: rowq.dequantize <e4m3> %arg0, %arg1, %
func.func @negative_zero(%c: tensor<4xf8E4M3FN>, %s: tensor<f32>) -> tensor<4xf32> {
  %z = arith.constant dense<-0.0> : tensor<f32>
  %r = rowq.dequantize <e4m3> %c, %s, %z : (tensor<4xf8E4M3FN>, tensor<f32>, tensor<f32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @constants_that_fix_a_size(
// CHECK: rowq.dequantize <i8> %arg0, %arg1, %
// CHECK: rowq.embedding_bag {{.*}} weights(
func.func @constants_that_fix_a_size(%c: tensor<?x4xi8>, %s: tensor<?x1xf32>, %i: tensor<1x?xi32>)
    -> tensor<1x4xf32> {
  %z = arith.constant dense<0> : tensor<2x1xi8>
  %ones = arith.constant dense<1.0> : tensor<1x3xf32>
  %t = rowq.dequantize <i8> %c, %s, %z block [1, ?]
      : (tensor<?x4xi8>, tensor<?x1xf32>, tensor<2x1xi8>) -> tensor<2x4xf32>
  %r = rowq.embedding_bag <sum> %t indices(%i) weights(%ones)
      : (tensor<2x4xf32>, tensor<1x?xi32>, tensor<1x3xf32>) -> tensor<1x4xf32>
  return %r : tensor<1x4xf32>
}

// CHECK-LABEL: @zero_point_may_not_fit(
// CHECK: rowq.mul_scalar
func.func @zero_point_may_not_fit(%a: tensor<4xi8>, %s: tensor<f64>, %z: tensor<i8>) -> tensor<4xi8> {
  %one = arith.constant dense<1.0> : tensor<f64>
  %r:3 = rowq.mul_scalar <i4> %a(%s, %z), %one
      : (tensor<4xi8>, tensor<f64>, tensor<i8>, tensor<f64>) -> (tensor<4xi8>, tensor<f64>, tensor<i8>)
  return %r#0 : tensor<4xi8>
}

// CHECK-LABEL: @rows_may_differ(
// CHECK: rowq.unpack_rows
func.func @rows_may_differ(%c: tensor<?x4xi8>, %s: tensor<?xf32>) -> tensor<?x4xi8> {
  %rows = rowq.pack_rows <int8, columns = 4> %c, %s, %s
      : (tensor<?x4xi8>, tensor<?xf32>, tensor<?xf32>) -> tensor<?x12xi8>
  %r:3 = rowq.unpack_rows <int8, columns = 4> %rows
      : (tensor<?x12xi8>) -> (tensor<?x4xi8>, tensor<?xf32>, tensor<?xf32>)
  return %r#0 : tensor<?x4xi8>
}

// CHECK-LABEL: @padding(
// CHECK: rowq.pack_rows
func.func @padding(%rows: tensor<?x16xi8>) -> tensor<?x16xi8> {
  %r:3 = rowq.unpack_rows <int8, columns = 4, align = 16> %rows
      : (tensor<?x16xi8>) -> (tensor<?x4xi8>, tensor<?xf32>, tensor<?xf32>)
  %packed = rowq.pack_rows <int8, columns = 4, align = 16> %r#0, %r#1, %r#2
      : (tensor<?x4xi8>, tensor<?xf32>, tensor<?xf32>) -> tensor<?x16xi8>
  return %packed : tensor<?x16xi8>
}

// A static 1 would broadcast, a static 7 would end in a short group, and the others would not verify.
// CHECK-LABEL: @sizes_that_are_reported(
// CHECK: rowq.mul <i8> %cast
// CHECK: rowq.choose_qparams <i8> <absmax> %cast
// CHECK: rowq.scaled_topk <dot> 3 %cast
// CHECK: rowq.dequantize <i8> %cast
func.func @sizes_that_are_reported(%one: tensor<1xi8>, %four: tensor<4xi8>, %s: tensor<f32>,
    %z: tensor<i8>, %x: tensor<7xf32>, %t: tensor<2x7xi8>)
    -> (tensor<4xi8>, tensor<?xf32>, tensor<3xf32>, tensor<7xf32>) {
  %a = tensor.cast %one : tensor<1xi8> to tensor<?xi8>
  %0 = rowq.mul <i8> %a(%s, %z), %four(%s, %z) to (%s, %z)
      : (tensor<?xi8>, tensor<f32>, tensor<i8>, tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<f32>,
         tensor<i8>) -> tensor<4xi8>
  %b = tensor.cast %x : tensor<7xf32> to tensor<?xf32>
  %1:2 = rowq.choose_qparams <i8> <absmax> %b block [4] : (tensor<?xf32>) -> (tensor<?xf32>, tensor<?xi32>)
  %c = tensor.cast %t : tensor<2x7xi8> to tensor<?x7xi8>
  %2:2 = rowq.scaled_topk <dot> 3 %c code <i8> query(%x)
      : (tensor<?x7xi8>, tensor<7xf32>) -> (tensor<3xf32>, tensor<3xi64>)
  %3 = rowq.dequantize <i8> %a, %x block [1] : (tensor<?xi8>, tensor<7xf32>) -> tensor<7xf32>
  return %0, %1#0, %2#0, %3 : tensor<4xi8>, tensor<?xf32>, tensor<3xf32>, tensor<7xf32>
}
