// RUN: rowq-opt %s --convert-quant-to-rowq --strip-func-quant-types --canonicalize --rowq-fuse \
// RUN:   | FileCheck %s --implicit-check-not=quant.

!rows = !quant.uniform<i8:f32:0, {0.5, 2.0, 4.0}>
!q8 = !quant.uniform<u8:f32, 0.5:128>

// CHECK-LABEL: @bag(
// CHECK-NOT: rowq.dequantize
// CHECK: %[[R:.*]] = rowq.scaled_embedding_bag <sum> %arg0 code <i8> {{.*}} block [1, ?]
// CHECK-SAME: quantize <u8>
// CHECK-NEXT: return %[[R]]
func.func @bag(%q: tensor<?x8x!rows>, %i: tensor<?x?xi32>) -> tensor<?x8x!q8> {
  %t = quant.dcast %q : tensor<?x8x!rows> to tensor<?x8xf32>
  %p = rowq.embedding_bag <sum> %t indices(%i)
      : (tensor<?x8xf32>, tensor<?x?xi32>) -> tensor<?x8xf32>
  %r = quant.qcast %p : tensor<?x8xf32> to tensor<?x8x!q8>
  return %r : tensor<?x8x!q8>
}

// CHECK-LABEL: @mul(
// CHECK: %[[R:.*]] = rowq.mul <u8> %arg0({{.*}}), %arg1(
// CHECK-NEXT: return %[[R]]
func.func @mul(%a: tensor<?x!q8>, %b: tensor<?x!q8>) -> tensor<?x!q8> {
  %x = quant.dcast %a : tensor<?x!q8> to tensor<?xf32>
  %y = quant.dcast %b : tensor<?x!q8> to tensor<?xf32>
  %p = arith.mulf %x, %y : tensor<?xf32>
  %r = quant.qcast %p : tensor<?xf32> to tensor<?x!q8>
  return %r : tensor<?x!q8>
}

// CHECK-LABEL: @round_trip(
// CHECK: rowq.quantize
// CHECK: rowq.dequantize
func.func @round_trip(%x: tensor<?xf32>) -> tensor<?xf32> {
  %q = quant.qcast %x : tensor<?xf32> to tensor<?x!q8>
  %y = quant.dcast %q : tensor<?x!q8> to tensor<?xf32>
  return %y : tensor<?xf32>
}
