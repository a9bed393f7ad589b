// RUN: rowq-opt %s --verify-roundtrip | FileCheck %s
// RUN: rowq-opt %s --mlir-print-op-generic | rowq-opt | FileCheck %s

// CHECK-LABEL: @sum(
// CHECK-NEXT: rowq.embedding_bag <sum> %arg0 indices(%arg1) offsets(%arg2) :
func.func @sum(%t: tensor<?x8xf32>, %i: tensor<?xi32>, %o: tensor<?xi64>) {
  %0 = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi64>) -> tensor<?x8xf32>
  return
}

// CHECK-LABEL: @every_option(
// CHECK-NEXT: rowq.embedding_bag <mean> %arg0 indices(%arg1) offsets(%arg2) weights(%arg3)
// CHECK-SAME: row_map(%arg4) include_last_offset padding_idx 0 bounds <skip> :
func.func @every_option(%t: tensor<?x8xbf16>, %i: tensor<?xi64>, %o: tensor<5xi32>,
    %w: tensor<?xf16>, %m: tensor<?xi32>) {
  %0 = rowq.embedding_bag <mean> %t indices(%i) offsets(%o) weights(%w) row_map(%m)
      include_last_offset padding_idx 0 bounds <skip>
      : (tensor<?x8xbf16>, tensor<?xi64>, tensor<5xi32>, tensor<?xf16>, tensor<?xi32>)
      -> tensor<4x8xf16>
  return
}

// CHECK-LABEL: @rows_of_indices(
// CHECK-NEXT: rowq.embedding_bag <max> %arg0 indices(%arg1) bounds <unchecked> :
func.func @rows_of_indices(%t: tensor<?x1xf16>, %i: tensor<?x3xi32>) {
  %0 = rowq.embedding_bag <max> %t indices(%i) bounds <unchecked>
      : (tensor<?x1xf16>, tensor<?x3xi32>) -> tensor<?x1xf32>
  return
}

// CHECK-LABEL: @gather(
// CHECK-NEXT: rowq.embedding_bag <none> %arg0 indices(%arg1) :
func.func @gather(%t: tensor<?x8xf32>, %i: tensor<2x?x3xi32>) {
  %0 = rowq.embedding_bag <none> %t indices(%i)
      : (tensor<?x8xf32>, tensor<2x?x3xi32>) -> tensor<2x?x3x8xf32>
  return
}

// CHECK-LABEL: @gather_one(
// CHECK-NEXT: rowq.embedding_bag <none> %arg0 indices(%arg1) :
func.func @gather_one(%t: tensor<?x8xf32>, %i: tensor<i64>) {
  %0 = rowq.embedding_bag <none> %t indices(%i) bounds <error>
      : (tensor<?x8xf32>, tensor<i64>) -> tensor<8xf32>
  return
}

// CHECK-LABEL: @widest_table(
// CHECK-NEXT: rowq.embedding_bag <sum> %arg0 indices(%arg1) :
func.func @widest_table(%t: tensor<?x16777216xf32>, %i: tensor<?x?xi32>) {
  %0 = rowq.embedding_bag <sum> %t indices(%i)
      : (tensor<?x16777216xf32>, tensor<?x?xi32>) -> tensor<?x16777216xf32>
  return
}

// CHECK-LABEL: @packed(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 format <int4, columns = 8> indices(%arg1)
// CHECK-SAME: offsets(%arg2) :
func.func @packed(%t: tensor<?x8xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) {
  %0 = rowq.scaled_embedding_bag <sum> %t format <int4, columns = 8> indices(%i) offsets(%o)
      : (tensor<?x8xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return
}

// CHECK-LABEL: @packed_groups(
// CHECK-NEXT: rowq.scaled_embedding_bag <none> %arg0 format <et_int4, columns = 8> scale(%arg1)
// CHECK-SAME: zero_point(%arg2) block [1, 4] indices(%arg3) :
func.func @packed_groups(%t: tensor<?x4xi8>, %s: tensor<?x2xf16>, %z: tensor<?x2xf16>,
    %i: tensor<?xi64>) {
  %0 = rowq.scaled_embedding_bag <none> %t format <et_int4, columns = 8> scale(%s) zero_point(%z)
      block [1, 4] indices(%i)
      : (tensor<?x4xi8>, tensor<?x2xf16>, tensor<?x2xf16>, tensor<?xi64>) -> tensor<?x8xf16>
  return
}

// CHECK-LABEL: @scale_and_bias(
// CHECK-NEXT: rowq.scaled_embedding_bag <max> %arg0 code <u4> scale(%arg1) bias(%arg2)
// CHECK-SAME: indices(%arg3) :
func.func @scale_and_bias(%t: tensor<?x8xi8>, %s: tensor<?xf16>, %b: tensor<?xf16>,
    %i: tensor<?x?xi32>) {
  %0 = rowq.scaled_embedding_bag <max> %t code <u4> scale(%s) bias(%b) indices(%i)
      : (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>, tensor<?x?xi32>) -> tensor<?x8xf32>
  return
}

// CHECK-LABEL: @scale_per_row(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 code <u8> scale(%arg1) zero_point(%arg2)
// CHECK-SAME: indices(%arg3) :
func.func @scale_per_row(%t: tensor<?x8xi8>, %s: tensor<?xf32>, %z: tensor<?xi8>,
    %i: tensor<?x?xi32>) {
  %0 = rowq.scaled_embedding_bag <sum> %t code <u8> scale(%s) zero_point(%z) indices(%i)
      : (tensor<?x8xi8>, tensor<?xf32>, tensor<?xi8>, tensor<?x?xi32>) -> tensor<?x8xf32>
  return
}

// CHECK-LABEL: @rounded(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 code <f32> round_table f16 indices(%arg1)
// CHECK-SAME: round_result bf16 :
func.func @rounded(%t: tensor<?x8xf32>, %i: tensor<?x?xi32>) {
  %0 = rowq.scaled_embedding_bag <sum> %t code <f32> round_table f16 indices(%i) round_result bf16
      : (tensor<?x8xf32>, tensor<?x?xi32>) -> tensor<?x8xf32>
  return
}

// CHECK-LABEL: @quantized_result(
// CHECK-NEXT: rowq.scaled_embedding_bag <mean> %arg0 code <e4m3> scale(%arg1) indices(%arg2)
// CHECK-SAME: offsets(%arg3) weights(%arg4) quantize <i8> (%arg5, %arg6) range [-127, 127] formula
// CHECK-SAME: <divide> :
func.func @quantized_result(%t: tensor<?x8xf8E4M3FN>, %s: tensor<f32>, %i: tensor<?xi32>,
    %o: tensor<?xi32>, %w: tensor<?xf32>, %so: tensor<f64>, %zo: tensor<i32>) {
  %0 = rowq.scaled_embedding_bag <mean> %t code <e4m3> scale(%s) indices(%i) offsets(%o) weights(%w)
      quantize <i8> (%so, %zo) range [-127, 127] formula <divide>
      : (tensor<?x8xf8E4M3FN>, tensor<f32>, tensor<?xi32>, tensor<?xi32>, tensor<?xf32>,
         tensor<f64>, tensor<i32>) -> tensor<?x8xi8>
  return
}

// CHECK-LABEL: @fp8_result(
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 code <i8> indices(%arg1) quantize <e5m2>
// CHECK-SAME: (%arg2) :
func.func @fp8_result(%t: tensor<?x8xi8>, %i: tensor<?x?xi32>, %so: tensor<f32>) {
  %0 = rowq.scaled_embedding_bag <sum> %t code <i8> indices(%i) quantize <e5m2> (%so)
      : (tensor<?x8xi8>, tensor<?x?xi32>, tensor<f32>) -> tensor<?x8xf8E5M2>
  return
}

// CHECK-LABEL: @tbe_order(
// CHECK-NEXT: rowq.batched_embedding_bag <sum> tables(%arg0, %arg1) formats
// CHECK-SAME: [#rowq.row_format<int8, columns = 8>, #rowq.row_format<int4, columns = 4>] features
// CHECK-SAME: [1, 0, 1] indices(%arg2) offsets(%arg3) weights(%arg4) include_last_offset
// CHECK-SAME: allow_pruned bounds <skip> :
func.func @tbe_order(%a: tensor<?x16xi8>, %b: tensor<?x6xi8>, %i: tensor<?xi32>,
    %o: tensor<7xi32>, %w: tensor<?xf32>) {
  %0 = rowq.batched_embedding_bag <sum> tables(%a, %b) formats [#rowq.row_format<int8, columns = 8>,
      #rowq.row_format<int4, columns = 4>] features [1, 0, 1] indices(%i) offsets(%o) weights(%w)
      include_last_offset allow_pruned bounds <skip>
      : (tensor<?x16xi8>, tensor<?x6xi8>, tensor<?xi32>, tensor<7xi32>, tensor<?xf32>)
      -> tensor<2x16xf16>
  return
}

// CHECK-LABEL: @one_buffer(
// CHECK-NEXT: rowq.batched_embedding_bag <mean> tables(%arg0) extents(%arg1) extent_align 16
// CHECK-SAME: formats [#rowq.row_format<int8, columns = 8>, #rowq.row_format<float16, columns =
// CHECK-SAME: 2>] features [0, 1] indices(%arg2) offsets(%arg3) :
func.func @one_buffer(%a: tensor<?xi8>, %e: tensor<2x2xi64>, %i: tensor<?xi64>,
    %o: tensor<?xi32>) {
  %0 = rowq.batched_embedding_bag <mean> tables(%a) extents(%e) extent_align 16 formats
      [#rowq.row_format<int8, columns = 8>, #rowq.row_format<float16, columns = 2>] features [0, 1]
      indices(%i) offsets(%o)
      : (tensor<?xi8>, tensor<2x2xi64>, tensor<?xi64>, tensor<?xi32>) -> tensor<?x10xf32>
  return
}

// CHECK-LABEL: @separate_lists(
// CHECK-NEXT: rowq.batched_embedding_bag <max> tables(%arg0) formats [#rowq.row_format<int4,
// CHECK-SAME: columns = 4>] features [0, 0] indices(%arg1, %arg2) offsets(%arg3, %arg4) :
func.func @separate_lists(%a: tensor<?x6xi8>, %i: tensor<?xi32>, %j: tensor<9xi32>,
    %o: tensor<?xi64>, %p: tensor<3xi64>) {
  %0 = rowq.batched_embedding_bag <max> tables(%a) formats [#rowq.row_format<int4, columns = 4>]
      features [0, 0] indices(%i, %j) offsets(%o, %p)
      : (tensor<?x6xi8>, tensor<?xi32>, tensor<9xi32>, tensor<?xi64>, tensor<3xi64>)
      -> tensor<3x8xf32>
  return
}
