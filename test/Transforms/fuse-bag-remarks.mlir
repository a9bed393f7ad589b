// RUN: rowq-opt %s --rowq-fuse=remarks --verify-diagnostics -o /dev/null

func.func @fused(
    %c: tensor<?x8xi8>, %s: tensor<f32>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf32> {
  %t = rowq.dequantize <i8> %c, %s : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.scaled_embedding_bag}}
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

func.func @float_table(
    %t: tensor<?x8xf32>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf32> {
  // expected-remark @below {{table not fused: the table is not made by a dequantize or a cast}}
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

func.func @table_rounded_twice(
    %c: tensor<?x8xi8>, %s: tensor<f32>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf32> {
  %h = rowq.dequantize <i8> %c, %s : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf16>
  %f = arith.extf %h : tensor<?x8xf16> to tensor<?x8xf32>
  %t = arith.truncf %f : tensor<?x8xf32> to tensor<?x8xbf16>
  // expected-remark @below {{fused into rowq.scaled_embedding_bag}}
  // expected-remark @below {{table not fused: values are rounded to both f16 and bf16}}
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xbf16>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

func.func @table_rounded_down(
    %f: tensor<?x8xf32>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf32> {
  %t = arith.truncf %f downward : tensor<?x8xf32> to tensor<?x8xf16>
  // expected-remark @below {{table not fused: the table is not rounded to nearest even}}
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf16>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

func.func @f64_table(%f: tensor<?x8xf64>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf32> {
  %t = arith.truncf %f : tensor<?x8xf64> to tensor<?x8xf32>
  // expected-remark @below {{table not fused: the table is cast from a type or layout that RowQ does not read}}
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

func.func @dynamic_width(
    %c: tensor<?x?xi8>, %s: tensor<?x2xf32>, %i: tensor<?xi32>, %o: tensor<?xi32>)
    -> tensor<?x8xf32> {
  %t = rowq.dequantize <i8> %c, %s block [1, 4]
      : (tensor<?x?xi8>, tensor<?x2xf32>) -> tensor<?x8xf32>
  // expected-remark @below {{table not fused: the codes have a dynamic width}}
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

func.func @other_scale(
    %rows: tensor<?x8xi8>, %other: tensor<?xf16>, %i: tensor<?xi32>, %o: tensor<?xi32>)
    -> tensor<?x8xf32> {
  %c, %s, %b = rowq.unpack_rows <int4, columns = 8> %rows
      : (tensor<?x8xi8>) -> (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>)
  %t = rowq.dequantize_rowwise <int4, columns = 8> %c, %other, %b
      : (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.scaled_embedding_bag}}
  // expected-remark @below {{table not fused: the unpacked codes are not read with their own parameters}}
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

func.func @other_sign(
    %rows: tensor<?x4xi8>, %s: tensor<f32>, %i: tensor<?xi32>, %o: tensor<?xi32>)
    -> tensor<?x8xf32> {
  %c = rowq.unpack_rows <et_int4, columns = 8> %rows : (tensor<?x4xi8>) -> tensor<?x8xi8>
  %t = rowq.dequantize <u4> %c, %s : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.scaled_embedding_bag}}
  // expected-remark @below {{table not fused: the codes are unpacked and read with different signs}}
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

func.func @dynamic_groups(
    %rows: tensor<?x4xi8>, %s: tensor<?x?xf16>, %i: tensor<?xi32>, %o: tensor<?xi32>)
    -> tensor<?x8xf32> {
  %c = rowq.unpack_rows <et_int4, columns = 8> %rows : (tensor<?x4xi8>) -> tensor<?x8xi8>
  %t = rowq.dequantize <i4> %c, %s block [1, 4]
      : (tensor<?x8xi8>, tensor<?x?xf16>) -> tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.scaled_embedding_bag}}
  // expected-remark @below {{table not fused: the unpacked codes have a dynamic number of groups}}
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

func.func @scales_as_table(
    %rows: tensor<?x8x12xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf32> {
  %c, %t, %b = rowq.unpack_rows <int8, columns = 4> %rows
      : (tensor<?x8x12xi8>) -> (tensor<?x8x4xi8>, tensor<?x8xf32>, tensor<?x8xf32>)
  // expected-remark @below {{table not fused: the table is a parameter of the unpacked rows}}
  %r = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

func.func @result_needed_too(
    %c: tensor<?x8xi8>, %s: tensor<f32>, %i: tensor<?xi32>, %o: tensor<?xi32>, %so: tensor<f32>)
    -> (tensor<?x8xf32>, tensor<?x8xi8>) {
  %t = rowq.dequantize <i8> %c, %s : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.scaled_embedding_bag}}
  // expected-remark @below {{result not fused: the result does not have exactly one use}}
  %p = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = rowq.quantize <i8> %p, %so : (tensor<?x8xf32>, tensor<f32>) -> tensor<?x8xi8>
  return %p, %r : tensor<?x8xf32>, tensor<?x8xi8>
}

func.func @per_token_result(
    %c: tensor<?x8xi8>, %s: tensor<f32>, %i: tensor<?xi32>, %o: tensor<?xi32>,
    %so: tensor<?x1xf32>) -> tensor<?x8xi8> {
  %t = rowq.dequantize <i8> %c, %s : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.scaled_embedding_bag}}
  // expected-remark @below {{result not fused: the result is not quantized per tensor}}
  %p = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = rowq.quantize <i8> %p, %so block [1, ?]
      : (tensor<?x8xf32>, tensor<?x1xf32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

func.func @result_rounded_twice(
    %c: tensor<?x8xi8>, %s: tensor<f32>, %i: tensor<?xi32>, %o: tensor<?xi32>, %so: tensor<f32>)
    -> tensor<?x8xi8> {
  %t = rowq.dequantize <i8> %c, %s : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.scaled_embedding_bag}}
  // expected-remark @below {{result not fused: values are rounded to both f16 and bf16}}
  %p = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf16>
  %f = arith.extf %p : tensor<?x8xf16> to tensor<?x8xf32>
  %h = arith.truncf %f : tensor<?x8xf32> to tensor<?x8xbf16>
  %r = rowq.quantize <i8> %h, %so : (tensor<?x8xbf16>, tensor<f32>) -> tensor<?x8xi8>
  return %r : tensor<?x8xi8>
}

func.func @result_rounded_down(
    %c: tensor<?x8xi8>, %s: tensor<f32>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf16> {
  %t = rowq.dequantize <i8> %c, %s : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.scaled_embedding_bag}}
  // expected-remark @below {{result not fused: the result is not rounded to nearest even}}
  %p = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = arith.truncf %p downward : tensor<?x8xf32> to tensor<?x8xf16>
  return %r : tensor<?x8xf16>
}

func.func @f64_result(
    %c: tensor<?x8xi8>, %s: tensor<f32>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf64> {
  %t = rowq.dequantize <i8> %c, %s : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.scaled_embedding_bag}}
  // expected-remark @below {{result not fused: the result is cast to a type other than f32, f16 and bf16}}
  %p = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = arith.extf %p : tensor<?x8xf32> to tensor<?x8xf64>
  return %r : tensor<?x8xf64>
}

func.func @negated_result(
    %c: tensor<?x8xi8>, %s: tensor<f32>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf32> {
  %t = rowq.dequantize <i8> %c, %s : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.scaled_embedding_bag}}
  // expected-remark @below {{result not fused: the result is not used by a quantize or a cast}}
  %p = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = arith.negf %p : tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

func.func @quantized_in_a_branch(
    %flag: i1, %c: tensor<?x8xi8>, %s: tensor<f32>, %i: tensor<?xi32>, %o: tensor<?xi32>,
    %so: tensor<f32>) -> tensor<?x8xi8> {
  %t = rowq.dequantize <i8> %c, %s : (tensor<?x8xi8>, tensor<f32>) -> tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.scaled_embedding_bag}}
  // expected-remark @below {{result not fused: the result is used in another block}}
  %p = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %y = scf.if %flag -> tensor<?x8xi8> {
    %r = rowq.quantize <i8> %p, %so : (tensor<?x8xf32>, tensor<f32>) -> tensor<?x8xi8>
    scf.yield %r : tensor<?x8xi8>
  } else {
    scf.yield %c : tensor<?x8xi8>
  }
  return %y : tensor<?x8xi8>
}

func.func @quantized_on_both_sides(%c: tensor<?x8xi8>, %s: tensor<f32>, %i: tensor<?xi32>)
    -> tensor<?x8xi8> {
  // expected-remark @below {{table not fused: the table holds codes already}}
  // expected-remark @below {{result not fused: the result is quantized already}}
  %r = rowq.scaled_embedding_bag <none> %c code <i8> indices(%i) quantize <i8> (%s)
      : (tensor<?x8xi8>, tensor<?xi32>, tensor<f32>) -> tensor<?x8xi8>
  %twice = arith.addi %r, %r : tensor<?x8xi8>
  return %twice : tensor<?x8xi8>
}

func.func @fp4_with_a_short_group(
    %c: tensor<?x40xi8>, %s: tensor<?x3xf32>, %i: tensor<?x4xi32>, %k: tensor<f32>) -> tensor<?x40xi8> {
  %t = rowq.dequantize <e2m1> %c, %s block [1, 16] : (tensor<?x40xi8>, tensor<?x3xf32>) -> tensor<?x40xf32>
  // expected-remark @below {{fused into rowq.scaled_embedding_bag}}
  %r = rowq.embedding_bag <sum> %t indices(%i) : (tensor<?x40xf32>, tensor<?x4xi32>) -> tensor<?x40xf32>
  %q = rowq.quantize <e2m1> %r, %k : (tensor<?x40xf32>, tensor<f32>) -> tensor<?x40xi8>
  return %q : tensor<?x40xi8>
}

func.func @short_group_with_a_dynamic_count(
    %c: tensor<?x40xi8>, %s: tensor<?x?xf32>, %i: tensor<?x4xi32>) -> tensor<?x40xf32> {
  %t = rowq.dequantize <i8> %c, %s block [1, 16] : (tensor<?x40xi8>, tensor<?x?xf32>) -> tensor<?x40xf32>
  // expected-remark @below {{table not fused: a short last group is one of a dynamic number}}
  %r = rowq.embedding_bag <sum> %t indices(%i) : (tensor<?x40xf32>, tensor<?x4xi32>) -> tensor<?x40xf32>
  return %r : tensor<?x40xf32>
}
