module {
  func.func @affine_per_tensor(%arg0: tensor<?x8xf32>, %arg1: tensor<f64>) {
    %0 = rowq.quantize <i8> %arg0, %arg1 : (tensor<?x8xf32>, tensor<f64>) -> tensor<?x8xi8>
    return
  }
  func.func @affine_scalar(%arg0: tensor<f16>, %arg1: tensor<f16>, %arg2: tensor<i16>) {
    %0 = rowq.quantize <u16> %arg0, %arg1, %arg2 : (tensor<f16>, tensor<f16>, tensor<i16>) -> tensor<i16>
    return
  }
  func.func @affine_per_token(%arg0: tensor<?x8xf32>, %arg1: tensor<?x1xf32>, %arg2: tensor<?x1xi64>) {
    %0 = rowq.quantize <u8> %arg0, %arg1, %arg2 block [1, ?] formula <zero_point_first> : (tensor<?x8xf32>, tensor<?x1xf32>, tensor<?x1xi64>) -> tensor<?x8xi8>
    return
  }
  func.func @affine_per_channel(%arg0: tensor<?x8xbf16>, %arg1: tensor<1x8xbf16>, %arg2: tensor<i32>) {
    %0 = rowq.quantize <i32> %arg0, %arg1, %arg2 block [?, 1] formula <divide> : (tensor<?x8xbf16>, tensor<1x8xbf16>, tensor<i32>) -> tensor<?x8xi32>
    return
  }
  func.func @affine_per_group(%arg0: tensor<?x8xf32>, %arg1: tensor<?x2xf16>) {
    %0 = rowq.quantize <i4> %arg0, %arg1 block [1, 4] range [-7, 7] : (tensor<?x8xf32>, tensor<?x2xf16>) -> tensor<?x8xi8>
    return
  }
  func.func @affine_size_from_scale(%arg0: tensor<?x?xf32>, %arg1: tensor<3x2xf32>) {
    %0 = rowq.quantize <u2> %arg0, %arg1 block [2, 4] : (tensor<?x?xf32>, tensor<3x2xf32>) -> tensor<6x8xi8>
    return
  }
  func.func @affine_default_formula(%arg0: tensor<0xf32>, %arg1: tensor<f32>) {
    %0 = rowq.quantize <e5m2> %arg0, %arg1 : (tensor<0xf32>, tensor<f32>) -> tensor<0xf8E5M2>
    return
  }
  func.func @affine_highest_rank(%arg0: tensor<1x2x3x4x5x6x7x?xf32>, %arg1: tensor<f32>) {
    %0 = rowq.quantize <e4m3> %arg0, %arg1 : (tensor<1x2x3x4x5x6x7x?xf32>, tensor<f32>) -> tensor<1x2x3x4x5x6x7x?xf8E4M3FN>
    return
  }
  func.func @affine_dequantize(%arg0: tensor<?xi32>, %arg1: tensor<f32>, %arg2: tensor<i64>) {
    %0 = rowq.dequantize <u32> %arg0, %arg1, %arg2 : (tensor<?xi32>, tensor<f32>, tensor<i64>) -> tensor<?xf32>
    return
  }
  func.func @affine_float_zero_point(%arg0: tensor<?x8xf8E4M3FN>, %arg1: tensor<?x2xbf16>, %arg2: tensor<?x2xf16>) {
    %0 = rowq.dequantize <e4m3> %arg0, %arg1, %arg2 block [1, 4] : (tensor<?x8xf8E4M3FN>, tensor<?x2xbf16>, tensor<?x2xf16>) -> tensor<?x8xbf16>
    return
  }
  func.func @affine_whole_tensor_block(%arg0: tensor<?x?xi8>, %arg1: tensor<1x1xf32>) {
    %0 = rowq.dequantize <i2> %arg0, %arg1 block [?, ?] : (tensor<?x?xi8>, tensor<1x1xf32>) -> tensor<?x?xf16>
    return
  }
  func.func @affine_choose_per_tensor(%arg0: tensor<?x8xf32>) {
    %scale, %zero_point = rowq.choose_qparams <u8> <min_anchored> %arg0 : (tensor<?x8xf32>) -> (tensor<f32>, tensor<i32>)
    return
  }
  func.func @affine_choose_per_group(%arg0: tensor<?x8xf16>) {
    %scale, %zero_point = rowq.choose_qparams <i4> <symmetric> %arg0 block [1, 4] range [-7, 7] eps 2.500000e-01 : (tensor<?x8xf16>) -> (tensor<?x2xf32>, tensor<?x2xi32>)
    return
  }
  func.func @affine_choose_fp8(%arg0: tensor<?x8xf32>) {
    %scale, %zero_point = rowq.choose_qparams <e4m3> <absmax> %arg0 block [?, 1] : (tensor<?x8xf32>) -> (tensor<1x8xf32>, tensor<1x8xi32>)
    return
  }
  func.func @affine_dynamic_per_token(%arg0: tensor<2x?x?xf32>) {
    %codes, %scale, %zero_point = rowq.dynamic_quantize <i8> <asymmetric> %arg0 block [1, 1, ?] : (tensor<2x?x?xf32>) -> (tensor<2x?x?xi8>, tensor<2x?x1xf32>, tensor<2x?x1xi32>)
    return
  }
  func.func @affine_dynamic_per_group(%arg0: tensor<?x8xf32>) {
    %codes, %scale, %zero_point = rowq.dynamic_quantize <u4> <symmetric> %arg0 block [1, 4] range [1, 15] eps 5.000000e-01 formula <divide> : (tensor<?x8xf32>) -> (tensor<?x8xi8>, tensor<?x2xf32>, tensor<?x2xi32>)
    return
  }
  func.func @rowwise_quantize(%arg0: tensor<?x5xf32>) {
    %data, %params:2 = rowq.quantize_rowwise <int8, columns = 5> %arg0 : (tensor<?x5xf32>) -> (tensor<?x5xi8>, tensor<?xf32>, tensor<?xf32>)
    return
  }
  func.func @rowwise_quantize_one_row(%arg0: tensor<5xbf16>) {
    %data, %params:2 = rowq.quantize_rowwise <int2, columns = 5> %arg0 : (tensor<5xbf16>) -> (tensor<5xi8>, tensor<f16>, tensor<f16>)
    return
  }
  func.func @rowwise_quantize_packed(%arg0: tensor<?x5xf16>) {
    %data = rowq.quantize_rowwise <tbe_int4, columns = 5, align = 16> %arg0 check : (tensor<?x5xf16>) -> tensor<?x16xi8>
    return
  }
  func.func @rowwise_quantize_jagged(%arg0: tensor<?x?x5xf32>, %arg1: tensor<f32>, %arg2: tensor<3xi64>) {
    %data, %params = rowq.quantize_rowwise <fp8, columns = 5> %arg0 scale_ub(%arg1) valid_rows(%arg2) : (tensor<?x?x5xf32>, tensor<f32>, tensor<3xi64>) -> (tensor<3x?x5xf8E4M3FN>, tensor<3x?xf32>)
    return
  }
  func.func @rowwise_dequantize(%arg0: tensor<?x5xi8>, %arg1: tensor<7xf16>, %arg2: tensor<?xf16>) {
    %0 = rowq.dequantize_rowwise <int4, columns = 5> %arg0, %arg1, %arg2 : (tensor<?x5xi8>, tensor<7xf16>, tensor<?xf16>) -> tensor<7x5xf32>
    return
  }
  func.func @rowwise_dequantize_fp8(%arg0: tensor<?x5xf8E5M2>, %arg1: tensor<?xf32>) {
    %0 = rowq.dequantize_rowwise <code = e5m2, columns = 5, params = f32> %arg0, %arg1 : (tensor<?x5xf8E5M2>, tensor<?xf32>) -> tensor<?x5xbf16>
    return
  }
  func.func @rowwise_dequantize_packed(%arg0: tensor<2x?x6xi8>) {
    %0 = rowq.dequantize_rowwise <int2, columns = 5> %arg0 : (tensor<2x?x6xi8>) -> tensor<2x?x5xf16>
    return
  }
  func.func @rowwise_pack(%arg0: tensor<?x5xi8>, %arg1: tensor<?xf32>, %arg2: tensor<?xf32>) {
    %0 = rowq.pack_rows <int8, columns = 5> %arg0, %arg1, %arg2 : (tensor<?x5xi8>, tensor<?xf32>, tensor<?xf32>) -> tensor<?x13xi8>
    return
  }
  func.func @rowwise_pack_codes_alone(%arg0: tensor<?x5xi8>) {
    %0 = rowq.pack_rows <et_int4, columns = 5> %arg0 : (tensor<?x5xi8>) -> tensor<?x3xi8>
    return
  }
  func.func @rowwise_pack_floats(%arg0: tensor<?x5xf16>) {
    %0 = rowq.pack_rows <float16, columns = 5, align = 4> %arg0 : (tensor<?x5xf16>) -> tensor<?x12xi8>
    return
  }
  func.func @rowwise_unpack(%arg0: tensor<?x9xi8>) {
    %codes, %params:2 = rowq.unpack_rows <tbe_int8, columns = 5> %arg0 : (tensor<?x9xi8>) -> (tensor<?x5xi8>, tensor<?xf16>, tensor<?xf16>)
    return
  }
  func.func @rowwise_unpack_fp8(%arg0: tensor<?x9xi8>) {
    %codes, %params = rowq.unpack_rows <fp8, columns = 5> %arg0 : (tensor<?x9xi8>) -> (tensor<?x5xf8E4M3FN>, tensor<?xf32>)
    return
  }
  func.func @rowwise_unpack_codes_alone(%arg0: tensor<?x2xi8>) {
    %codes = rowq.unpack_rows <et_int2, columns = 5> %arg0 : (tensor<?x2xi8>) -> tensor<?x5xi8>
    return
  }
  func.func @rowwise_repack(%arg0: tensor<?x13xi8>) {
    %0 = rowq.repack_rows <int8, columns = 5> %arg0 to <tbe_int8, columns = 5, align = 8> check : (tensor<?x13xi8>) -> tensor<?x16xi8>
    return
  }
  func.func @mul_same_shape(%arg0: tensor<?x8xi8>, %arg1: tensor<f32>, %arg2: tensor<i8>, %arg3: tensor<4x?xi8>) {
    %0 = rowq.mul <i8> %arg0(%arg1, %arg2), %arg3(%arg1, %arg2) to (%arg1, %arg2) : (tensor<?x8xi8>, tensor<f32>, tensor<i8>, tensor<4x?xi8>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<4x8xi8>
    return
  }
  func.func @mul_broadcast_both(%arg0: tensor<?x1xi8>, %arg1: tensor<f32>, %arg2: tensor<i8>, %arg3: tensor<1x8xi8>, %arg4: tensor<f64>, %arg5: tensor<i64>) {
    %0 = rowq.mul <u8> %arg0(%arg1, %arg2), %arg3(%arg1, %arg2) to (%arg4, %arg5) relu : (tensor<?x1xi8>, tensor<f32>, tensor<i8>, tensor<1x8xi8>, tensor<f32>, tensor<i8>, tensor<f64>, tensor<i64>) -> tensor<?x8xi8>
    return
  }
  func.func @mul_lower_rank(%arg0: tensor<i32>, %arg1: tensor<f32>, %arg2: tensor<i32>, %arg3: tensor<2x?xi32>) {
    %0 = rowq.mul <i32> %arg0(%arg1, %arg2), %arg3(%arg1, %arg2) to (%arg1, %arg2) : (tensor<i32>, tensor<f32>, tensor<i32>, tensor<2x?xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i32>) -> tensor<2x?xi32>
    return
  }
  func.func @mul_scalar(%arg0: tensor<?xi16>, %arg1: tensor<f32>, %arg2: tensor<i64>, %arg3: tensor<f64>) {
    %codes, %out_scale, %out_zero_point = rowq.mul_scalar <u16> %arg0(%arg1, %arg2), %arg3 : (tensor<?xi16>, tensor<f32>, tensor<i64>, tensor<f64>) -> (tensor<?xi16>, tensor<f64>, tensor<i16>)
    return
  }
  func.func @mul_scalar_relu(%arg0: tensor<2x?xi8>, %arg1: tensor<f64>, %arg2: tensor<i8>, %arg3: tensor<f32>) {
    %codes, %out_scale, %out_zero_point = rowq.mul_scalar <i8> %arg0(%arg1, %arg2), %arg3 relu : (tensor<2x?xi8>, tensor<f64>, tensor<i8>, tensor<f32>) -> (tensor<2x?xi8>, tensor<f64>, tensor<i8>)
    return
  }
  func.func @bags_sum(%arg0: tensor<?x8xf32>, %arg1: tensor<?xi32>, %arg2: tensor<?xi64>) {
    %0 = rowq.embedding_bag <sum> %arg0 indices(%arg1) offsets(%arg2) : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi64>) -> tensor<?x8xf32>
    return
  }
  func.func @bags_every_option(%arg0: tensor<?x8xbf16>, %arg1: tensor<?xi64>, %arg2: tensor<5xi32>, %arg3: tensor<?xf16>, %arg4: tensor<?xi32>) {
    %0 = rowq.embedding_bag <mean> %arg0 indices(%arg1) offsets(%arg2) weights(%arg3) row_map(%arg4) include_last_offset padding_idx 0 bounds <skip> : (tensor<?x8xbf16>, tensor<?xi64>, tensor<5xi32>, tensor<?xf16>, tensor<?xi32>) -> tensor<4x8xf16>
    return
  }
  func.func @bags_rows_of_indices(%arg0: tensor<?x1xf16>, %arg1: tensor<?x3xi32>) {
    %0 = rowq.embedding_bag <max> %arg0 indices(%arg1) bounds <unchecked> : (tensor<?x1xf16>, tensor<?x3xi32>) -> tensor<?x1xf32>
    return
  }
  func.func @bags_gather(%arg0: tensor<?x8xf32>, %arg1: tensor<2x?x3xi32>) {
    %0 = rowq.embedding_bag <none> %arg0 indices(%arg1) : (tensor<?x8xf32>, tensor<2x?x3xi32>) -> tensor<2x?x3x8xf32>
    return
  }
  func.func @bags_gather_one(%arg0: tensor<?x8xf32>, %arg1: tensor<i64>) {
    %0 = rowq.embedding_bag <none> %arg0 indices(%arg1) : (tensor<?x8xf32>, tensor<i64>) -> tensor<8xf32>
    return
  }
  func.func @bags_widest_table(%arg0: tensor<?x16777216xf32>, %arg1: tensor<?x?xi32>) {
    %0 = rowq.embedding_bag <sum> %arg0 indices(%arg1) : (tensor<?x16777216xf32>, tensor<?x?xi32>) -> tensor<?x16777216xf32>
    return
  }
  func.func @bags_packed(%arg0: tensor<?x8xi8>, %arg1: tensor<?xi32>, %arg2: tensor<?xi32>) {
    %0 = rowq.scaled_embedding_bag <sum> %arg0 format <int4, columns = 8> indices(%arg1) offsets(%arg2) : (tensor<?x8xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
    return
  }
  func.func @bags_packed_groups(%arg0: tensor<?x4xi8>, %arg1: tensor<?x2xf16>, %arg2: tensor<?x2xf16>, %arg3: tensor<?xi64>) {
    %0 = rowq.scaled_embedding_bag <none> %arg0 format <et_int4, columns = 8> scale(%arg1) zero_point(%arg2) block [1, 4] indices(%arg3) : (tensor<?x4xi8>, tensor<?x2xf16>, tensor<?x2xf16>, tensor<?xi64>) -> tensor<?x8xf16>
    return
  }
  func.func @bags_scale_and_bias(%arg0: tensor<?x8xi8>, %arg1: tensor<?xf16>, %arg2: tensor<?xf16>, %arg3: tensor<?x?xi32>) {
    %0 = rowq.scaled_embedding_bag <max> %arg0 code <u4> scale(%arg1) bias(%arg2) indices(%arg3) : (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>, tensor<?x?xi32>) -> tensor<?x8xf32>
    return
  }
  func.func @bags_scale_per_row(%arg0: tensor<?x8xi8>, %arg1: tensor<?xf32>, %arg2: tensor<?xi8>, %arg3: tensor<?x?xi32>) {
    %0 = rowq.scaled_embedding_bag <sum> %arg0 code <u8> scale(%arg1) zero_point(%arg2) indices(%arg3) : (tensor<?x8xi8>, tensor<?xf32>, tensor<?xi8>, tensor<?x?xi32>) -> tensor<?x8xf32>
    return
  }
  func.func @bags_rounded(%arg0: tensor<?x8xf32>, %arg1: tensor<?x?xi32>) {
    %0 = rowq.scaled_embedding_bag <sum> %arg0 code <f32> round_table f16 indices(%arg1) round_result bf16 : (tensor<?x8xf32>, tensor<?x?xi32>) -> tensor<?x8xf32>
    return
  }
  func.func @bags_quantized_result(%arg0: tensor<?x8xf8E4M3FN>, %arg1: tensor<f32>, %arg2: tensor<?xi32>, %arg3: tensor<?xi32>, %arg4: tensor<?xf32>, %arg5: tensor<f64>, %arg6: tensor<i32>) {
    %0 = rowq.scaled_embedding_bag <mean> %arg0 code <e4m3> scale(%arg1) indices(%arg2) offsets(%arg3) weights(%arg4) quantize <i8> (%arg5, %arg6) range [-127, 127] formula <divide> : (tensor<?x8xf8E4M3FN>, tensor<f32>, tensor<?xi32>, tensor<?xi32>, tensor<?xf32>, tensor<f64>, tensor<i32>) -> tensor<?x8xi8>
    return
  }
  func.func @bags_fp8_result(%arg0: tensor<?x8xi8>, %arg1: tensor<?x?xi32>, %arg2: tensor<f32>) {
    %0 = rowq.scaled_embedding_bag <sum> %arg0 code <i8> indices(%arg1) quantize <e5m2> (%arg2) : (tensor<?x8xi8>, tensor<?x?xi32>, tensor<f32>) -> tensor<?x8xf8E5M2>
    return
  }
  func.func @bags_tbe_order(%arg0: tensor<?x16xi8>, %arg1: tensor<?x6xi8>, %arg2: tensor<?xi32>, %arg3: tensor<7xi32>, %arg4: tensor<?xf32>) {
    %0 = rowq.batched_embedding_bag <sum> tables(%arg0, %arg1) formats [#rowq.row_format<int8, columns = 8>, #rowq.row_format<int4, columns = 4>] features [1, 0, 1] indices(%arg2) offsets(%arg3) weights(%arg4) include_last_offset allow_pruned bounds <skip> : (tensor<?x16xi8>, tensor<?x6xi8>, tensor<?xi32>, tensor<7xi32>, tensor<?xf32>) -> tensor<2x16xf16>
    return
  }
  func.func @bags_one_buffer(%arg0: tensor<?xi8>, %arg1: tensor<2x2xi64>, %arg2: tensor<?xi64>, %arg3: tensor<?xi32>) {
    %0 = rowq.batched_embedding_bag <mean> tables(%arg0) extents(%arg1) extent_align 16 formats [#rowq.row_format<int8, columns = 8>, #rowq.row_format<float16, columns = 2>] features [0, 1] indices(%arg2) offsets(%arg3) : (tensor<?xi8>, tensor<2x2xi64>, tensor<?xi64>, tensor<?xi32>) -> tensor<?x10xf32>
    return
  }
  func.func @bags_separate_lists(%arg0: tensor<?x6xi8>, %arg1: tensor<?xi32>, %arg2: tensor<9xi32>, %arg3: tensor<?xi64>, %arg4: tensor<3xi64>) {
    %0 = rowq.batched_embedding_bag <max> tables(%arg0) formats [#rowq.row_format<int4, columns = 4>] features [0, 0] indices(%arg1, %arg2) offsets(%arg3, %arg4) : (tensor<?x6xi8>, tensor<?xi32>, tensor<9xi32>, tensor<?xi64>, tensor<3xi64>) -> tensor<3x8xf32>
    return
  }
}

