// RUN: rowq-opt %s --rowq-fuse | FileCheck %s

// CHECK-LABEL: @blocks(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 format <q4_k, columns = 256> round_table f16 indices(%arg1)
// CHECK-NEXT: return
func.func @blocks(%rows: tensor<?x144xi8>, %i: tensor<?x4xi32>) -> tensor<?x256xf16> {
  %t = rowq.dequantize_rowwise <q4_k, columns = 256> %rows
      : (tensor<?x144xi8>) -> tensor<?x256xf16>
  %r = rowq.embedding_bag <sum> %t indices(%i)
      : (tensor<?x256xf16>, tensor<?x4xi32>) -> tensor<?x256xf16>
  return %r : tensor<?x256xf16>
}

// CHECK-LABEL: @every_separate_tensor(
// CHECK-NEXT: rowq.scaled_embedding_bag <none> %arg0 format
// CHECK-SAME: scale(%arg1, %arg2) zero_point(%arg3) bias(%arg4) indices(%arg5)
// CHECK-NEXT: return
#apart = #rowq.row_format<codes = u8 at 0, scale = f32 in tensor_scale * f32 in scale,
                          bias = f32 in bias * f32 in zero_point, columns = 8>
!param = tensor<?x1xf32>
func.func @every_separate_tensor(
    %rows: tensor<?x8xi8>, %s: !param, %g: !param, %z: !param, %b: !param, %i: tensor<?xi32>)
    -> tensor<?x8xf32> {
  %t = rowq.dequantize_rowwise #apart %rows, %s, %g, %z, %b
      : (tensor<?x8xi8>, !param, !param, !param, !param) -> tensor<?x8xf32>
  %r = rowq.embedding_bag <none> %t indices(%i)
      : (tensor<?x8xf32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// CHECK-LABEL: @tensor_scale_alone(
// CHECK-NEXT: rowq.scaled_embedding_bag <max> %arg0 format <nvfp4, columns = 64, tensor_scale> scale(%arg1) indices
// CHECK-NEXT: return
func.func @tensor_scale_alone(%rows: tensor<?x36xi8>, %g: tensor<f32>, %i: tensor<?x4xi32>)
    -> tensor<?x64xf32> {
  %t = rowq.dequantize_rowwise <nvfp4, columns = 64, tensor_scale> %rows, %g
      : (tensor<?x36xi8>, tensor<f32>) -> tensor<?x64xf32>
  %r = rowq.embedding_bag <max> %t indices(%i)
      : (tensor<?x64xf32>, tensor<?x4xi32>) -> tensor<?x64xf32>
  return %r : tensor<?x64xf32>
}

// CHECK-LABEL: @unpacked_e2m1(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 format <code = e2m1, columns = 8> scale(%arg1) block [1, 4] indices
// CHECK-NEXT: return
func.func @unpacked_e2m1(%rows: tensor<?x4xi8>, %s: tensor<?x2xf32>, %i: tensor<?x4xi32>)
    -> tensor<?x8xf32> {
  %c = rowq.unpack_rows <code = e2m1, columns = 8> %rows : (tensor<?x4xi8>) -> tensor<?x8xi8>
  %r = rowq.scaled_embedding_bag <sum> %c code <e2m1> scale(%s) block [1, 4] indices(%i)
      : (tensor<?x8xi8>, tensor<?x2xf32>, tensor<?x4xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// CHECK-LABEL: @e2m1_read_as_integers(
// CHECK-NEXT: rowq.unpack_rows
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %codes code <u4>
func.func @e2m1_read_as_integers(%rows: tensor<?x4xi8>, %i: tensor<?x4xi32>) -> tensor<?x8xf32> {
  %c = rowq.unpack_rows <code = e2m1, columns = 8> %rows : (tensor<?x4xi8>) -> tensor<?x8xi8>
  %r = rowq.scaled_embedding_bag <sum> %c code <u4> indices(%i)
      : (tensor<?x8xi8>, tensor<?x4xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

// A table with a separate tensor can join a batch only in one buffer, which would be a copy.
// CHECK-LABEL: @batch(
// CHECK-DAG: rowq.scaled_embedding_bag <sum> %arg2 format <mxfp4, columns = 32, scale>
// CHECK-DAG: rowq.batched_embedding_bag <sum> tables(%arg0, %arg1) formats [#rowq.row_format<q4_0, columns = 32>, #rowq.row_format<q8_0, columns = 32>]
// CHECK: tensor.concat
func.func @batch(
    %t: tensor<?x18xi8>, %u: tensor<?x34xi8>, %v: tensor<?x16xi8>, %s: tensor<?x1xi8>,
    %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x96xf32> {
  %a = rowq.scaled_embedding_bag <sum> %t format <q4_0, columns = 32> indices(%i) offsets(%o)
      : (tensor<?x18xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x32xf32>
  %b = rowq.scaled_embedding_bag <sum> %u format <q8_0, columns = 32> indices(%i) offsets(%o)
      : (tensor<?x34xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x32xf32>
  %c = rowq.scaled_embedding_bag <sum> %v format <mxfp4, columns = 32, scale> scale(%s)
      indices(%i) offsets(%o)
      : (tensor<?x16xi8>, tensor<?x1xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x32xf32>
  %r = tensor.concat dim(1) %a, %b, %c
      : (tensor<?x32xf32>, tensor<?x32xf32>, tensor<?x32xf32>) -> tensor<?x96xf32>
  return %r : tensor<?x96xf32>
}

// CHECK-LABEL: @then_pack_keeps_min_max(
// CHECK-NEXT: rowq.quantize_rowwise <int4, columns = 8> %arg0 min_max(%arg1) :
// CHECK-NEXT: return
func.func @then_pack_keeps_min_max(%x: tensor<?x8xf32>, %m: tensor<?x2xf32>) -> tensor<?x8xi8> {
  %c, %s, %b = rowq.quantize_rowwise <int4, columns = 8> %x min_max(%m)
      : (tensor<?x8xf32>, tensor<?x2xf32>) -> (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>)
  %r = rowq.pack_rows <int4, columns = 8> %c, %s, %b
      : (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}
