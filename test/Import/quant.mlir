// RUN: rowq-opt %s --convert-quant-to-rowq | FileCheck %s

!q8 = !quant.uniform<i8:f32, 0.5:-3>
!u8 = !quant.uniform<u8<1:255>:f16, 2.0:200>
!q4 = !quant.uniform<i4:f32, 0.5>
!u3 = !quant.uniform<u3:f32, 0.5>
!u32 = !quant.uniform<u32:bf16, 0.5:4000000000>
!axis = !quant.uniform<i8:f32:1, {0.5:1, 2.0:-1}>
!groups = !quant.uniform<u8:f32:{0:1, 1:2}, {{1.0:0, 2.0:130}, {3.0:0, 4.0:1}}>
!columns = !quant.uniform<i8:f32:{1:2}, {{1.0, 2.0}}>

// CHECK-LABEL: @qcast(
// CHECK-NEXT: %[[S:.*]] = arith.constant dense<5.000000e-01> : tensor<f32>
// CHECK-NEXT: %[[Z:.*]] = arith.constant dense<-3> : tensor<i8>
// CHECK-NEXT: %[[C:.*]] = rowq.quantize <i8> %arg0, %[[S]], %[[Z]] formula <divide> :
// CHECK-NEXT: return %[[C]]
func.func @qcast(%x: tensor<?xf32>) -> tensor<?xi8> {
  %q = quant.qcast %x : tensor<?xf32> to tensor<?x!q8>
  %c = quant.scast %q : tensor<?x!q8> to tensor<?xi8>
  return %c : tensor<?xi8>
}

// CHECK-LABEL: @dcast(
// CHECK-NEXT: %[[S:.*]] = arith.constant dense<2.000000e+00> : tensor<f16>
// CHECK-NEXT: %[[Z:.*]] = arith.constant dense<-56> : tensor<i8>
// CHECK-NEXT: %[[X:.*]] = rowq.dequantize <u8> %arg0, %[[S]], %[[Z]] : {{.*}} -> tensor<?xf16>
// CHECK-NEXT: return %[[X]]
func.func @dcast(%c: tensor<?xi8>) -> tensor<?xf16> {
  %q = quant.scast %c : tensor<?xi8> to tensor<?x!u8>
  %x = quant.dcast %q : tensor<?x!u8> to tensor<?xf16>
  return %x : tensor<?xf16>
}

// CHECK-LABEL: @narrowed_range_in_signature(
// CHECK: %[[C:.*]] = rowq.quantize <u8> {{.*}} range [1, 255]
// CHECK-NEXT: %[[Q:.*]] = quant.scast %[[C]]
// CHECK-NEXT: return %[[Q]]
func.func @narrowed_range_in_signature(%x: tensor<4xf16>) -> tensor<4x!u8> {
  %q = quant.qcast %x : tensor<4xf16> to tensor<4x!u8>
  return %q : tensor<4x!u8>
}

// CHECK-LABEL: @wide_zero_point(
// CHECK: arith.constant dense<-294967296> : tensor<i32>
// CHECK: rowq.dequantize <u32>
func.func @wide_zero_point(%q: tensor<4x!u32>) -> tensor<4xbf16> {
  %x = quant.dcast %q : tensor<4x!u32> to tensor<4xbf16>
  return %x : tensor<4xbf16>
}

// CHECK-LABEL: @round_trip_keeps_rounding(
// CHECK: %[[C:.*]] = rowq.quantize <i4>
// CHECK-NOT: arith.{{trunci|extsi}}
// CHECK: rowq.dequantize <i4> %[[C]],
func.func @round_trip_keeps_rounding(%x: tensor<?xf32>) -> tensor<?xf32> {
  %q = quant.qcast %x : tensor<?xf32> to tensor<?x!q4>
  %y = quant.dcast %q : tensor<?x!q4> to tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: @reread_with_other_sign(
// CHECK: rowq.quantize <u4> {{.*}} range [0, 7]
// CHECK-NEXT: arith.trunci {{.*}} to tensor<?xi3>
// CHECK: %[[C:.*]] = arith.extsi
// CHECK-NEXT: rowq.dequantize <i4> %[[C]],
func.func @reread_with_other_sign(%x: tensor<?xf32>) -> tensor<?xf32> {
  %q = quant.qcast %x : tensor<?xf32> to tensor<?x!u3>
  %c = quant.scast %q : tensor<?x!u3> to tensor<?xi3>
  %r = quant.scast %c : tensor<?xi3> to tensor<?x!quant.uniform<i3:f32, 0.5>>
  %y = quant.dcast %r : tensor<?x!quant.uniform<i3:f32, 0.5>> to tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: @scalar(
// CHECK: %[[X:.*]] = tensor.from_elements %arg0
// CHECK-NEXT: %[[C:.*]] = rowq.quantize <i8> %[[X]],
// CHECK-NEXT: %[[E:.*]] = tensor.extract %[[C]][]
// CHECK-NEXT: return %[[E]]
func.func @scalar(%x: f32) -> i8 {
  %q = quant.qcast %x : f32 to !q8
  %c = quant.scast %q : !q8 to i8
  return %c : i8
}

// The scales give the axis a static size.
// CHECK-LABEL: @per_axis(
// CHECK-NEXT: %[[S:.*]] = arith.constant dense<{{..}}5.000000e-01, 2.000000e+00]]> : tensor<1x2xf32>
// CHECK-NEXT: %[[Z:.*]] = arith.constant dense<{{..}}1, -1]]> : tensor<1x2xi8>
// CHECK-NEXT: %[[C:.*]] = rowq.quantize <i8> %arg0, %[[S]], %[[Z]] block [?, 1]
// CHECK-NEXT: tensor.cast %[[C]] : tensor<?x2xi8> to tensor<?x?xi8>
func.func @per_axis(%x: tensor<?x?xf32>) -> tensor<?x?x!axis> {
  %q = quant.qcast %x : tensor<?x?xf32> to tensor<?x?x!axis>
  return %q : tensor<?x?x!axis>
}

// CHECK-LABEL: @sub_channel(
// CHECK-NEXT: %[[S:.*]] = arith.constant {{.*}} [3.000000e+00, 4.000000e+00]]> : tensor<2x2xf32>
// CHECK-NEXT: %[[Z:.*]] = arith.constant dense<{{..}}0, -126], [0, 1]]> : tensor<2x2xi8>
// CHECK: rowq.dequantize <u8> %{{.*}}, %[[S]], %[[Z]] block [1, 2]
func.func @sub_channel(%q: tensor<2x4x!groups>) -> tensor<2x4xf32> {
  %x = quant.dcast %q : tensor<2x4x!groups> to tensor<2x4xf32>
  return %x : tensor<2x4xf32>
}

// CHECK-LABEL: @sub_channel_along_one_axis(
// CHECK: rowq.quantize <i8> %arg0, %{{[a-z]*}} block [?, 2]
func.func @sub_channel_along_one_axis(%x: tensor<?x4xf32>) -> tensor<?x4x!columns> {
  %q = quant.qcast %x : tensor<?x4xf32> to tensor<?x4x!columns>
  return %q : tensor<?x4x!columns>
}

// CHECK-LABEL: @unsupported(
// CHECK-COUNT-4: quant.qcast
// CHECK-NOT: rowq.
func.func @unsupported(%a: tensor<*xf32>, %b: f64, %c: tensor<4xf32, "tiled">, %d: f32)
    -> (tensor<*x!q8>, !quant.uniform<i8:f64, 0.5>, tensor<4x!q8, "tiled">,
        !quant.uniform<i8:f32, 0.5:200>) {
  %0 = quant.qcast %a : tensor<*xf32> to tensor<*x!q8>
  %1 = quant.qcast %b : f64 to !quant.uniform<i8:f64, 0.5>
  %2 = quant.qcast %c : tensor<4xf32, "tiled"> to tensor<4x!q8, "tiled">
  %3 = quant.qcast %d : f32 to !quant.uniform<i8:f32, 0.5:200>
  return %0, %1, %2, %3 : tensor<*x!q8>, !quant.uniform<i8:f64, 0.5>, tensor<4x!q8, "tiled">,
                          !quant.uniform<i8:f32, 0.5:200>
}
