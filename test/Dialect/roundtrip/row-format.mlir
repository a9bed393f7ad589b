// RUN: rowq-opt %s --verify-roundtrip | FileCheck %s

// The types pin each format's row size. A format that has a preset prints as it.

// CHECK-LABEL: @int8(
// CHECK-NEXT: rowq.repack_rows <int8, columns = 1> %arg0
func.func @int8(%rows: tensor<9xi8>) {
  %0 = rowq.repack_rows <int8, columns = 1> %rows to <int8, columns = 1>
      : (tensor<9xi8>) -> tensor<9xi8>
  return
}

// CHECK-LABEL: @int4(
// CHECK-NEXT: rowq.repack_rows <int4, columns = 7> %arg0
func.func @int4(%rows: tensor<8xi8>) {
  %0 = rowq.repack_rows <int4, columns = 7> %rows to <int4, columns = 7>
      : (tensor<8xi8>) -> tensor<8xi8>
  return
}

// CHECK-LABEL: @int2(
// CHECK-NEXT: rowq.repack_rows <int2, columns = 9> %arg0
func.func @int2(%rows: tensor<7xi8>) {
  %0 = rowq.repack_rows <int2, columns = 9> %rows to <int2, columns = 9>
      : (tensor<7xi8>) -> tensor<7xi8>
  return
}

// CHECK-LABEL: @tbe_int8(
// CHECK-NEXT: rowq.repack_rows <tbe_int8, columns = 128, align = 16> %arg0
func.func @tbe_int8(%rows: tensor<144xi8>) {
  %0 = rowq.repack_rows <tbe_int8, columns = 128, align = 16> %rows to <tbe_int8, columns = 128,
      align = 16>
      : (tensor<144xi8>) -> tensor<144xi8>
  return
}

// CHECK-LABEL: @tbe_int4(
// CHECK-NEXT: rowq.repack_rows <tbe_int4, columns = 128, align = 4> %arg0
func.func @tbe_int4(%rows: tensor<68xi8>) {
  %0 = rowq.repack_rows <tbe_int4, columns = 128, align = 4> %rows to <tbe_int4, columns = 128,
      align = 4>
      : (tensor<68xi8>) -> tensor<68xi8>
  return
}

// CHECK-LABEL: @tbe_int2(
// CHECK-NEXT: rowq.repack_rows <tbe_int2, columns = 1, align = 4096> %arg0
func.func @tbe_int2(%rows: tensor<4096xi8>) {
  %0 = rowq.repack_rows <tbe_int2, columns = 1, align = 4096> %rows to <tbe_int2, columns = 1, align
      = 4096>
      : (tensor<4096xi8>) -> tensor<4096xi8>
  return
}

// CHECK-LABEL: @fp8(
// CHECK-NEXT: rowq.repack_rows <fp8, columns = 16777216> %arg0
func.func @fp8(%rows: tensor<16777220xi8>) {
  %0 = rowq.repack_rows <fp8, columns = 16777216> %rows to <fp8, columns = 16777216>
      : (tensor<16777220xi8>) -> tensor<16777220xi8>
  return
}

// CHECK-LABEL: @et_int4(
// CHECK-NEXT: rowq.repack_rows <et_int4, columns = 7> %arg0
func.func @et_int4(%rows: tensor<4xi8>) {
  %0 = rowq.repack_rows <et_int4, columns = 7> %rows to <et_int4, columns = 7>
      : (tensor<4xi8>) -> tensor<4xi8>
  return
}

// CHECK-LABEL: @et_int2(
// CHECK-NEXT: rowq.repack_rows <et_int2, columns = 7> %arg0
func.func @et_int2(%rows: tensor<2xi8>) {
  %0 = rowq.repack_rows <et_int2, columns = 7> %rows to <et_int2, columns = 7>
      : (tensor<2xi8>) -> tensor<2xi8>
  return
}

// CHECK-LABEL: @float32(
// CHECK-NEXT: rowq.repack_rows <float32, columns = 3> %arg0
func.func @float32(%rows: tensor<12xi8>) {
  %0 = rowq.repack_rows <float32, columns = 3> %rows to <float32, columns = 3>
      : (tensor<12xi8>) -> tensor<12xi8>
  return
}

// CHECK-LABEL: @float16(
// CHECK-NEXT: rowq.repack_rows <float16, columns = 3> %arg0
func.func @float16(%rows: tensor<6xi8>) {
  %0 = rowq.repack_rows <float16, columns = 3> %rows to <float16, columns = 3>
      : (tensor<6xi8>) -> tensor<6xi8>
  return
}

// CHECK-LABEL: @bfloat16(
// CHECK-NEXT: rowq.repack_rows <bfloat16, columns = 3, align = 8> %arg0
func.func @bfloat16(%rows: tensor<8xi8>) {
  %0 = rowq.repack_rows <bfloat16, columns = 3, align = 8> %rows to <bfloat16, columns = 3, align =
      8>
      : (tensor<8xi8>) -> tensor<8xi8>
  return
}

// CHECK-LABEL: @i8_in_full(
// CHECK-NEXT: rowq.repack_rows <code = i8, columns = 3> %arg0
func.func @i8_in_full(%rows: tensor<3xi8>) {
  %0 = rowq.repack_rows <code = i8, columns = 3> %rows to <code = i8, columns = 3>
      : (tensor<3xi8>) -> tensor<3xi8>
  return
}

// CHECK-LABEL: @u4_in_full(
// CHECK-NEXT: rowq.repack_rows <code = u4, columns = 8, params = f16, params_first, high_first, align = 2> %arg0
func.func @u4_in_full(%rows: tensor<8xi8>) {
  %0 = rowq.repack_rows <code = u4, columns = 8, params = f16, params_first, high_first, align = 2>
      %rows to <code = u4, columns = 8, params = f16, params_first, high_first, align = 2>
      : (tensor<8xi8>) -> tensor<8xi8>
  return
}

// CHECK-LABEL: @u4_spelled_out(
// CHECK-NEXT: rowq.repack_rows <int4, columns = 8> %arg0
func.func @u4_spelled_out(%rows: tensor<8xi8>) {
  %0 = rowq.repack_rows <code = u4, params = f16, align = 1, columns = 8> %rows to <code = u4,
      params = f16, align = 1, columns = 8>
      : (tensor<8xi8>) -> tensor<8xi8>
  return
}

// CHECK-LABEL: @i4_spelled_out(
// CHECK-NEXT: rowq.repack_rows <et_int4, columns = 8> %arg0
func.func @i4_spelled_out(%rows: tensor<4xi8>) {
  %0 = rowq.repack_rows <code = i4, high_first, columns = 8> %rows to <code = i4, high_first,
      columns = 8>
      : (tensor<4xi8>) -> tensor<4xi8>
  return
}
