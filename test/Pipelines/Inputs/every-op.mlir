// Each rowq op once, with dynamic sizes, and none that fuses with another.

#int4 = #rowq.row_format<int4, columns = 6>
#tbe = #rowq.row_format<tbe_int4, columns = 6>
!floats = tensor<?x6xf32>
!codes = tensor<?x6xi8>
!fp8 = tensor<?x6xf8E4M3FN>
!rows = tensor<?x7xi8>
!halves = tensor<?xf16>
!list = tensor<?xi32>
!scale = tensor<f32>
!zero = tensor<i32>

func.func @affine(%x: !floats, %fp8: !fp8, %s: !scale) -> (!fp8, !floats, tensor<?x1xf32>, !codes) {
  %0 = rowq.quantize <e4m3> %x, %s : (!floats, !scale) -> !fp8
  %1 = rowq.dequantize <e4m3> %fp8, %s : (!fp8, !scale) -> !floats
  %2:2 = rowq.choose_qparams <i8> <symmetric> %x block [1, ?]
      : (!floats) -> (tensor<?x1xf32>, tensor<?x1xi32>)
  %3:3 = rowq.dynamic_quantize <u8> <asymmetric> %x block [1, ?]
      : (!floats) -> (!codes, tensor<?x1xf32>, tensor<?x1xi32>)
  return %0, %1, %2#0, %3#0 : !fp8, !floats, tensor<?x1xf32>, !codes
}

func.func @mul(%a: !codes, %b: !codes, %s: !scale, %z: !zero) -> (!codes, !codes) {
  %0 = rowq.mul <i8> %a(%s, %z), %b(%s, %z) to (%s, %z)
      : (!codes, !scale, !zero, !codes, !scale, !zero, !scale, !zero) -> !codes
  %1:3 = rowq.mul_scalar <i8> %a(%s, %z), %s
      : (!codes, !scale, !zero, !scale) -> (!codes, tensor<f64>, tensor<i8>)
  return %0, %1#0 : !codes, !codes
}

func.func @rowwise(%x: !floats, %rows: !rows, %codes: !codes, %params: !halves)
    -> (!rows, !floats, !rows, !codes, !rows) {
  %0 = rowq.quantize_rowwise #int4 %x check : (!floats) -> !rows
  %1 = rowq.dequantize_rowwise #int4 %rows : (!rows) -> !floats
  %2 = rowq.pack_rows #int4 %codes, %params, %params : (!codes, !halves, !halves) -> !rows
  %3:3 = rowq.unpack_rows #int4 %rows : (!rows) -> (!codes, !halves, !halves)
  %4 = rowq.repack_rows #int4 %rows to #tbe : (!rows) -> !rows
  return %0, %1, %2, %3#0, %4 : !rows, !floats, !rows, !codes, !rows
}

func.func @bags(%x: !floats, %rows: !rows, %i: !list, %o: !list)
    -> (!floats, !floats, tensor<?x12xf32>) {
  %0 = rowq.embedding_bag <max> %x indices(%i) offsets(%o) : (!floats, !list, !list) -> !floats
  %1 = rowq.scaled_embedding_bag <mean> %rows format #int4 indices(%i) offsets(%o)
      : (!rows, !list, !list) -> !floats
  %2 = rowq.batched_embedding_bag <sum> tables(%rows) formats [#int4] features [0, 0]
      indices(%i) offsets(%o) : (!rows, !list, !list) -> tensor<?x12xf32>
  return %0, %1, %2 : !floats, !floats, tensor<?x12xf32>
}
