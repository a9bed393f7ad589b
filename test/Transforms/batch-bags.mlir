// RUN: rowq-opt %s --rowq-fuse | FileCheck %s

// CHECK-LABEL: @shared_and_mixed_tables(
// CHECK-NEXT: rowq.batched_embedding_bag <mean> tables(%arg0, %arg4)
// CHECK-SAME: formats [#rowq.row_format<int8, columns = 8>, #rowq.row_format<tbe_int4, columns = 8>]
// CHECK-SAME: features [0, 1, 0] indices(%arg1, %arg5, %arg8) offsets(%arg2, %arg6, %arg9)
// CHECK-SAME: weights(%arg3, %arg7, %arg10) include_last_offset bounds <skip> :
// CHECK-NEXT: return
func.func @shared_and_mixed_tables(
    %t: tensor<?x16xi8>, %ia: tensor<?xi32>, %oa: tensor<?xi32>, %wa: tensor<?xf32>,
    %u: tensor<?x8xi8>, %ib: tensor<?xi32>, %ob: tensor<?xi32>, %wb: tensor<?xf32>,
    %ic: tensor<?xi32>, %oc: tensor<?xi32>, %wc: tensor<?xf32>) -> tensor<?x24xf32> {
  %a = rowq.scaled_embedding_bag <mean> %t format <int8, columns = 8> indices(%ia) offsets(%oa) weights(%wa) include_last_offset bounds <skip>
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>, tensor<?xf32>) -> tensor<?x8xf32>
  %b = rowq.scaled_embedding_bag <mean> %u format <tbe_int4, columns = 8> indices(%ib) offsets(%ob) weights(%wb) include_last_offset bounds <skip>
      : (tensor<?x8xi8>, tensor<?xi32>, tensor<?xi32>, tensor<?xf32>) -> tensor<?x8xf32>
  %c = rowq.scaled_embedding_bag <mean> %t format <int8, columns = 8> indices(%ic) offsets(%oc) weights(%wc) include_last_offset bounds <skip>
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>, tensor<?xf32>) -> tensor<?x8xf32>
  %r = tensor.concat dim(1) %a, %b, %c
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x24xf32>
  return %r : tensor<?x24xf32>
}

// CHECK-LABEL: @from_unfused(
// CHECK-NEXT: rowq.batched_embedding_bag <sum> tables(%arg0)
// CHECK-SAME: features [0, 0] indices(%arg1, %arg3) offsets(%arg2, %arg2)
// CHECK-NEXT: return
func.func @from_unfused(
    %rows: tensor<?x8xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>, %j: tensor<?xi32>)
    -> tensor<?x16xf32> {
  %c, %s, %b = rowq.unpack_rows <int4, columns = 8> %rows
      : (tensor<?x8xi8>) -> (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>)
  %t = rowq.dequantize_rowwise <int4, columns = 8> %c, %s, %b
      : (tensor<?x8xi8>, tensor<?xf16>, tensor<?xf16>) -> tensor<?x8xf32>
  %p = rowq.embedding_bag <sum> %t indices(%i) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %q = rowq.embedding_bag <sum> %t indices(%j) offsets(%o)
      : (tensor<?x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = tensor.concat dim(1) %p, %q : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x16xf32>
  return %r : tensor<?x16xf32>
}

// CHECK-LABEL: @runs_of_neighbours(
// CHECK-NEXT: %[[SUM:.*]] = rowq.batched_embedding_bag <sum>
// CHECK-NEXT: %[[MAX:.*]] = rowq.batched_embedding_bag <max>
// CHECK-NEXT: tensor.concat dim(1) %arg9, %[[SUM]], %[[MAX]] :
func.func @runs_of_neighbours(
    %t: tensor<?x16xi8>, %ia: tensor<?xi32>, %oa: tensor<?xi32>, %ib: tensor<?xi32>,
    %ob: tensor<?xi32>, %ic: tensor<?xi32>, %oc: tensor<?xi32>, %id: tensor<?xi32>,
    %od: tensor<?xi32>, %dense: tensor<?x8xf32>) -> tensor<?x40xf32> {
  %a = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%ia) offsets(%oa)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %b = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%ib) offsets(%ob)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %c = rowq.scaled_embedding_bag <max> %t format <int8, columns = 8> indices(%ic) offsets(%oc)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %d = rowq.scaled_embedding_bag <max> %t format <int8, columns = 8> indices(%id) offsets(%od)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = tensor.concat dim(1) %dense, %a, %b, %c, %d
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x8xf32>)
      -> tensor<?x40xf32>
  return %r : tensor<?x40xf32>
}

// CHECK-LABEL: @more_static_concat(
// CHECK-NEXT: rowq.batched_embedding_bag
// CHECK-NEXT: tensor.cast {{.*}} : tensor<?x16xf32> to tensor<4x16xf32>
func.func @more_static_concat(
    %t: tensor<?x16xi8>, %ia: tensor<?xi32>, %oa: tensor<?xi32>, %ib: tensor<?xi32>,
    %ob: tensor<?xi32>) -> tensor<4x16xf32> {
  %a = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%ia) offsets(%oa)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %b = rowq.scaled_embedding_bag <sum> %t format <int8, columns = 8> indices(%ib) offsets(%ob)
      : (tensor<?x16xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  %r = tensor.concat dim(1) %a, %b : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<4x16xf32>
  return %r : tensor<4x16xf32>
}
