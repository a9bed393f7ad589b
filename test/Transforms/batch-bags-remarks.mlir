// RUN: rowq-opt %s --rowq-fuse=remarks --verify-diagnostics -o /dev/null

func.func @batched(
    %t: tensor<?x16xi8>, %ia: tensor<?xi32>, %oa: tensor<?xi32>, %ib: tensor<?xi32>,
    %ob: tensor<?xi32>) -> tensor<?x16xf32> {
  // expected-remark @below {{fused into rowq.batched_embedding_bag}}
  %a = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%ia) offsets(%oa)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  // expected-remark @below {{fused into rowq.batched_embedding_bag}}
  %b = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%ib) offsets(%ob)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = tensor.concat dim(1) %a, %b : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x16xf32>
  return %r : tensor<?x16xf32>
}

func.func @other_mode(
    %t: tensor<?x16xi8>, %ia: tensor<?xi32>, %oa: tensor<?xi32>, %u: tensor<?x16xi8>,
    %ib: tensor<?xi32>, %ob: tensor<?xi32>) -> tensor<?x16xf32> {
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: no neighbour in the concatenation is a bag with the same mode, options and operand types}}
  %a = rowq.scaled_embedding_bag <max> %t format <int8, columns = 8> indices(%ia) offsets(%oa)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: no neighbour in the concatenation is a bag with the same mode, options and operand types}}
  %b = rowq.scaled_embedding_bag <sum> %u format <int8, columns = 8> indices(%ib) offsets(%ob)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = tensor.concat dim(1) %a, %b : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x16xf32>
  return %r : tensor<?x16xf32>
}

func.func @other_index_type(
    %t: tensor<?x16xi8>, %ia: tensor<?xi64>, %oa: tensor<?xi32>, %u: tensor<?x16xi8>,
    %ib: tensor<?xi32>, %ob: tensor<?xi32>) -> tensor<?x16xf32> {
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: no neighbour in the concatenation is a bag with the same mode, options and operand types}}
  %a = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%ia) offsets(%oa)
      : (tensor<?x16xi8>, tensor<?xi64>, tensor<?xi32>) -> tensor<?x8xf32>
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: no neighbour in the concatenation is a bag with the same mode, options and operand types}}
  %b = rowq.scaled_embedding_bag <sum> %u format <int8, columns = 8> indices(%ib) offsets(%ob)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = tensor.concat dim(1) %a, %b : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x16xf32>
  return %r : tensor<?x16xf32>
}

func.func @other_bounds(
    %t: tensor<?x16xi8>, %ia: tensor<?xi32>, %oa: tensor<?xi32>, %u: tensor<?x16xi8>,
    %ib: tensor<?xi32>, %ob: tensor<?xi32>) -> tensor<?x16xf32> {
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: no neighbour in the concatenation is a bag with the same mode, options and operand types}}
  %a = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%ia) offsets(%oa) bounds <skip>
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: no neighbour in the concatenation is a bag with the same mode, options and operand types}}
  %b = rowq.scaled_embedding_bag <sum> %u format <int8, columns = 8> indices(%ib) offsets(%ob)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = tensor.concat dim(1) %a, %b : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x16xf32>
  return %r : tensor<?x16xf32>
}

func.func @other_offset_convention(
    %t: tensor<?x16xi8>, %ia: tensor<?xi32>, %oa: tensor<?xi32>, %u: tensor<?x16xi8>,
    %ib: tensor<?xi32>, %ob: tensor<?xi32>) -> tensor<?x16xf32> {
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: no neighbour in the concatenation is a bag with the same mode, options and operand types}}
  %a = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%ia) offsets(%oa) include_last_offset
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: no neighbour in the concatenation is a bag with the same mode, options and operand types}}
  %b = rowq.scaled_embedding_bag <sum> %u format <int8, columns = 8> indices(%ib) offsets(%ob)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = tensor.concat dim(1) %a, %b : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x16xf32>
  return %r : tensor<?x16xf32>
}

func.func @one_with_weights(
    %t: tensor<?x16xi8>, %ia: tensor<?xi32>, %oa: tensor<?xi32>, %w: tensor<?xf32>,
    %u: tensor<?x16xi8>, %ib: tensor<?xi32>, %ob: tensor<?xi32>) -> tensor<?x16xf32> {
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: no neighbour in the concatenation is a bag with the same mode, options and operand types}}
  %a = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%ia) offsets(%oa) weights(%w)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>, tensor<?xf32>) -> tensor<?x8xf32>
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: no neighbour in the concatenation is a bag with the same mode, options and operand types}}
  %b = rowq.scaled_embedding_bag <sum> %u format <int8, columns = 8> indices(%ib) offsets(%ob)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = tensor.concat dim(1) %a, %b : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x16xf32>
  return %r : tensor<?x16xf32>
}

func.func @padding(
    %t: tensor<?x16xi8>, %ia: tensor<?xi32>, %oa: tensor<?xi32>, %u: tensor<?x16xi8>,
    %ib: tensor<?xi32>, %ob: tensor<?xi32>) -> tensor<?x16xf32> {
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: it has a row map or a padding index}}
  %a = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%ia) offsets(%oa) padding_idx 0
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: no neighbour in the concatenation is a bag with the same mode, options and operand types}}
  %b = rowq.scaled_embedding_bag <sum> %u format <int8, columns = 8> indices(%ib) offsets(%ob)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = tensor.concat dim(1) %a, %b : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x16xf32>
  return %r : tensor<?x16xf32>
}

func.func @row_map(
    %t: tensor<?x16xi8>, %ia: tensor<?xi32>, %oa: tensor<?xi32>, %m: tensor<?xi32>,
    %u: tensor<?x16xi8>, %ib: tensor<?xi32>, %ob: tensor<?xi32>) -> tensor<?x16xf32> {
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: it has a row map or a padding index}}
  %a = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%ia) offsets(%oa) row_map(%m)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: no neighbour in the concatenation is a bag with the same mode, options and operand types}}
  %b = rowq.scaled_embedding_bag <sum> %u format <int8, columns = 8> indices(%ib) offsets(%ob)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = tensor.concat dim(1) %a, %b : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x16xf32>
  return %r : tensor<?x16xf32>
}

func.func @rounding(
    %t: tensor<?x16xi8>, %ia: tensor<?xi32>, %oa: tensor<?xi32>, %u: tensor<?x16xi8>,
    %ib: tensor<?xi32>, %ob: tensor<?xi32>) -> tensor<?x16xf32> {
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: it rounds or quantizes on the way}}
  %a = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%ia) offsets(%oa) round_result f16
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: no neighbour in the concatenation is a bag with the same mode, options and operand types}}
  %b = rowq.scaled_embedding_bag <sum> %u format <int8, columns = 8> indices(%ib) offsets(%ob)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = tensor.concat dim(1) %a, %b : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x16xf32>
  return %r : tensor<?x16xf32>
}

func.func @no_parameters(
    %t: tensor<?x4xi8>, %ia: tensor<?xi32>, %oa: tensor<?xi32>, %u: tensor<?x16xi8>,
    %ib: tensor<?xi32>, %ob: tensor<?xi32>) -> tensor<?x16xf32> {
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: the table is not packed with its parameters}}
  %a = rowq.scaled_embedding_bag <sum> %t format <et_int4, columns = 8> indices(%ia) offsets(%oa)
      : (tensor<?x4xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: no neighbour in the concatenation is a bag with the same mode, options and operand types}}
  %b = rowq.scaled_embedding_bag <sum> %u format <int8, columns = 8> indices(%ib) offsets(%ob)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = tensor.concat dim(1) %a, %b : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x16xf32>
  return %r : tensor<?x16xf32>
}

func.func @needed_too(
    %t: tensor<?x16xi8>, %ia: tensor<?xi32>, %oa: tensor<?xi32>, %u: tensor<?x16xi8>,
    %ib: tensor<?xi32>, %ob: tensor<?xi32>) -> (tensor<?x8xf32>, tensor<?x16xf32>) {
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: the result does not have exactly one use}}
  %a = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%ia) offsets(%oa)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: no neighbour in the concatenation is a bag with the same mode, options and operand types}}
  %b = rowq.scaled_embedding_bag <sum> %u format <int8, columns = 8> indices(%ib) offsets(%ob)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = tensor.concat dim(1) %a, %b : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x16xf32>
  return %a, %r : tensor<?x8xf32>, tensor<?x16xf32>
}

func.func @no_offsets(
    %t: tensor<?x16xi8>, %i: tensor<?x3xi32>, %u: tensor<?x16xi8>, %ib: tensor<?xi32>,
    %ob: tensor<?xi32>) -> tensor<?x16xf32> {
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: it has no offsets}}
  %a = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%i)
      : (tensor<?x16xi8>, tensor<?x3xi32>) -> tensor<?x8xf32>
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: no neighbour in the concatenation is a bag with the same mode, options and operand types}}
  %b = rowq.scaled_embedding_bag <sum> %u format <int8, columns = 8> indices(%ib) offsets(%ob)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = tensor.concat dim(1) %a, %b : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x16xf32>
  return %r : tensor<?x16xf32>
}

func.func @along_rows(
    %t: tensor<?x16xi8>, %ia: tensor<?xi32>, %oa: tensor<?xi32>, %dense: tensor<?x8xf32>)
    -> tensor<?x8xf32> {
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: the concatenation is not along the columns}}
  %a = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%ia) offsets(%oa)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = tensor.concat dim(0) %a, %dense : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
  return %r : tensor<?x8xf32>
}

func.func @in_a_region(
    %t: tensor<?x16xi8>, %ia: tensor<?xi32>, %oa: tensor<?xi32>, %dense: tensor<?x8xf32>)
    -> tensor<?x16xf32> {
  // expected-remark @below {{table not fused: the table is packed already}}
  // expected-remark @below {{not batched: the result is used in another block}}
  %a = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%ia) offsets(%oa)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %y = scf.execute_region -> tensor<?x16xf32> {
    %r = tensor.concat dim(1) %a, %dense : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x16xf32>
    scf.yield %r : tensor<?x16xf32>
  }
  return %y : tensor<?x16xf32>
}
