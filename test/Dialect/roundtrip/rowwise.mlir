// RUN: rowq-opt %s --verify-roundtrip | FileCheck %s
// RUN: rowq-opt %s --mlir-print-op-generic | rowq-opt | FileCheck %s

// CHECK-LABEL: @quantize(
// CHECK-NEXT: rowq.quantize_rowwise <int8, columns = 5> %arg0 :
func.func @quantize(%x: tensor<?x5xf32>) {
  %0:3 = rowq.quantize_rowwise <int8, columns = 5> %x
      : (tensor<?x5xf32>) -> (tensor<?x5xi8>, tensor<?xf32>, tensor<?xf32>)
  return
}

// CHECK-LABEL: @quantize_one_row(
// CHECK-NEXT: rowq.quantize_rowwise <int2, columns = 5> %arg0 :
func.func @quantize_one_row(%x: tensor<5xbf16>) {
  %0:3 = rowq.quantize_rowwise <int2, columns = 5> %x
      : (tensor<5xbf16>) -> (tensor<5xi8>, tensor<f16>, tensor<f16>)
  return
}

// CHECK-LABEL: @quantize_packed(
// CHECK-NEXT: rowq.quantize_rowwise <tbe_int4, columns = 5, align = 16> %arg0 check :
func.func @quantize_packed(%x: tensor<?x5xf16>) {
  %0 = rowq.quantize_rowwise <tbe_int4, columns = 5, align = 16> %x check
      : (tensor<?x5xf16>) -> tensor<?x16xi8>
  return
}

// CHECK-LABEL: @quantize_jagged(
// CHECK-NEXT: rowq.quantize_rowwise <fp8, columns = 5> %arg0 scale_ub(%arg1) valid_rows(%arg2) :
func.func @quantize_jagged(%x: tensor<?x?x5xf32>, %ub: tensor<f32>, %n: tensor<3xi64>) {
  %0:2 = rowq.quantize_rowwise <fp8, columns = 5> %x scale_ub(%ub) valid_rows(%n)
      : (tensor<?x?x5xf32>, tensor<f32>, tensor<3xi64>) -> (tensor<3x?x5xf8E4M3FN>, tensor<3x?xf32>)
  return
}

// CHECK-LABEL: @dequantize(
// CHECK-NEXT: rowq.dequantize_rowwise <int4, columns = 5> %arg0, %arg1, %arg2 :
func.func @dequantize(%c: tensor<?x5xi8>, %s: tensor<7xf16>, %b: tensor<?xf16>) {
  %0 = rowq.dequantize_rowwise <int4, columns = 5> %c, %s, %b
      : (tensor<?x5xi8>, tensor<7xf16>, tensor<?xf16>) -> tensor<7x5xf32>
  return
}

// CHECK-LABEL: @dequantize_fp8(
// CHECK-NEXT: rowq.dequantize_rowwise <code = e5m2, columns = 5, params = f32> %arg0, %arg1 :
func.func @dequantize_fp8(%c: tensor<?x5xf8E5M2>, %s: tensor<?xf32>) {
  %0 = rowq.dequantize_rowwise <code = e5m2, columns = 5, params = f32> %c, %s
      : (tensor<?x5xf8E5M2>, tensor<?xf32>) -> tensor<?x5xbf16>
  return
}

// CHECK-LABEL: @dequantize_packed(
// CHECK-NEXT: rowq.dequantize_rowwise <int2, columns = 5> %arg0 :
func.func @dequantize_packed(%rows: tensor<2x?x6xi8>) {
  %0 = rowq.dequantize_rowwise <int2, columns = 5> %rows : (tensor<2x?x6xi8>) -> tensor<2x?x5xf16>
  return
}

// CHECK-LABEL: @pack(
// CHECK-NEXT: rowq.pack_rows <int8, columns = 5> %arg0, %arg1, %arg2 :
func.func @pack(%c: tensor<?x5xi8>, %s: tensor<?xf32>, %b: tensor<?xf32>) {
  %0 = rowq.pack_rows <int8, columns = 5> %c, %s, %b
      : (tensor<?x5xi8>, tensor<?xf32>, tensor<?xf32>) -> tensor<?x13xi8>
  return
}

// CHECK-LABEL: @pack_codes_alone(
// CHECK-NEXT: rowq.pack_rows <et_int4, columns = 5> %arg0 :
func.func @pack_codes_alone(%c: tensor<?x5xi8>) {
  %0 = rowq.pack_rows <et_int4, columns = 5> %c : (tensor<?x5xi8>) -> tensor<?x3xi8>
  return
}

// CHECK-LABEL: @pack_floats(
// CHECK-NEXT: rowq.pack_rows <float16, columns = 5, align = 4> %arg0 :
func.func @pack_floats(%c: tensor<?x5xf16>) {
  %0 = rowq.pack_rows <float16, columns = 5, align = 4> %c : (tensor<?x5xf16>) -> tensor<?x12xi8>
  return
}

// CHECK-LABEL: @unpack(
// CHECK-NEXT: rowq.unpack_rows <tbe_int8, columns = 5> %arg0 :
func.func @unpack(%rows: tensor<?x9xi8>) {
  %0:3 = rowq.unpack_rows <tbe_int8, columns = 5> %rows
      : (tensor<?x9xi8>) -> (tensor<?x5xi8>, tensor<?xf16>, tensor<?xf16>)
  return
}

// CHECK-LABEL: @unpack_fp8(
// CHECK-NEXT: rowq.unpack_rows <fp8, columns = 5> %arg0 :
func.func @unpack_fp8(%rows: tensor<?x9xi8>) {
  %0:2 = rowq.unpack_rows <fp8, columns = 5> %rows
      : (tensor<?x9xi8>) -> (tensor<?x5xf8E4M3FN>, tensor<?xf32>)
  return
}

// CHECK-LABEL: @unpack_codes_alone(
// CHECK-NEXT: rowq.unpack_rows <et_int2, columns = 5> %arg0 :
func.func @unpack_codes_alone(%rows: tensor<?x2xi8>) {
  %0 = rowq.unpack_rows <et_int2, columns = 5> %rows : (tensor<?x2xi8>) -> tensor<?x5xi8>
  return
}

// CHECK-LABEL: @repack(
// CHECK-NEXT: rowq.repack_rows <int8, columns = 5> %arg0 to <tbe_int8, columns = 5, align = 8>
// CHECK-SAME: check :
func.func @repack(%rows: tensor<?x13xi8>) {
  %0 = rowq.repack_rows <int8, columns = 5> %rows to <tbe_int8, columns = 5, align = 8> check
      : (tensor<?x13xi8>) -> tensor<?x16xi8>
  return
}
