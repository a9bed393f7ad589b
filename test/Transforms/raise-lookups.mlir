// RUN: rowq-opt %s --rowq-fuse=remarks --verify-diagnostics | FileCheck %s

!codes = tensor<50x8xi8>
!table = tensor<50x8xf32>
!scale = tensor<50x1xf32>
!ids = tensor<3x5xi32>
!rows = tensor<3x5x8xf32>
!bags = tensor<3x8xf32>
#all = affine_map<(b, l, c) -> (b, l, c)>
#entry = affine_map<(b, l, c) -> (b, l)>
#bag = affine_map<(b, l, c) -> (b, c)>
#gather = {indexing_maps = [#entry, #all], iterator_types = ["parallel", "parallel", "parallel"]}
#pool = {indexing_maps = [#all, #entry, #bag], iterator_types = ["parallel", "reduction", "parallel"]}

// CHECK-LABEL: @weighted_sum
// CHECK-NEXT: rowq.scaled_embedding_bag <sum> %arg0 code <i8> scale(%arg1) block [1, ?] indices(%arg2) weights(%arg3)
// CHECK-NEXT: return
func.func @weighted_sum(%codes: !codes, %scale: !scale, %ids: !ids, %weights: tensor<3x5xf32>) -> !bags {
  %table = rowq.dequantize <i8> %codes, %scale block [1, ?] : (!codes, !scale) -> !table
  %empty = tensor.empty() : !rows
  // expected-remark @below {{fused into rowq.scaled_embedding_bag}}
  %rows = linalg.generic #gather ins(%ids : !ids) outs(%empty : !rows) {
  ^bb0(%id: i32, %out: f32):
    %row = arith.index_cast %id : i32 to index
    %column = linalg.index 2 : index
    %x = tensor.extract %table[%row, %column] : !table
    linalg.yield %x : f32
  } -> !rows
  %zeros = arith.constant dense<0.0> : !bags
  %sum = linalg.generic #pool ins(%rows, %weights : !rows, tensor<3x5xf32>) outs(%zeros : !bags) {
  ^bb0(%x: f32, %weight: f32, %before: f32):
    %term = arith.mulf %weight, %x : f32
    %after = arith.addf %term, %before : f32
    linalg.yield %after : f32
  } -> !bags
  return %sum : !bags
}

// CHECK-LABEL: @dequantized_late
// CHECK-NEXT: rowq.scaled_embedding_bag <none> %arg0 code <i8> scale(%arg1) block [1, ?] indices(%arg2)
// CHECK-NEXT: return
func.func @dequantized_late(%codes: !codes, %scale: !scale, %ids: !ids) -> !rows {
  %empty = tensor.empty() : tensor<3x5x8xi8>
  %picked = linalg.generic #gather ins(%ids : !ids) outs(%empty : tensor<3x5x8xi8>) {
  ^bb0(%id: i32, %out: i8):
    %row = arith.index_cast %id : i32 to index
    %column = linalg.index 2 : index
    %code = tensor.extract %codes[%row, %column] : !codes
    linalg.yield %code : i8
  } -> tensor<3x5x8xi8>
  %scales = rowq.embedding_bag <none> %scale indices(%ids) : (!scale, !ids) -> tensor<3x5x1xf32>
  // expected-remark @below {{fused into rowq.scaled_embedding_bag}}
  %rows = rowq.dequantize <i8> %picked, %scales block [1, 1, ?] : (tensor<3x5x8xi8>, tensor<3x5x1xf32>) -> !rows
  return %rows : !rows
}

// CHECK-LABEL: @scales_of_other_rows
// CHECK: tensor.extract
// CHECK: rowq.dequantize
func.func @scales_of_other_rows(%codes: !codes, %scale: !scale, %ids: !ids, %others: !ids) -> !rows {
  %empty = tensor.empty() : tensor<3x5x8xi8>
  %picked = linalg.generic #gather ins(%ids : !ids) outs(%empty : tensor<3x5x8xi8>) {
  ^bb0(%id: i32, %out: i8):
    %row = arith.index_cast %id : i32 to index
    %column = linalg.index 2 : index
    %code = tensor.extract %codes[%row, %column] : !codes
    linalg.yield %code : i8
  } -> tensor<3x5x8xi8>
  // expected-remark @below {{table not fused}}
  %scales = rowq.embedding_bag <none> %scale indices(%others) : (!scale, !ids) -> tensor<3x5x1xf32>
  // expected-remark @below {{gather not fused: a parameter is not gathered with the same indices as the codes}}
  %rows = rowq.dequantize <i8> %picked, %scales block [1, 1, ?] : (tensor<3x5x8xi8>, tensor<3x5x1xf32>) -> !rows
  return %rows : !rows
}

// CHECK-LABEL: @other_reductions
// CHECK: rowq.scaled_embedding_bag <none>
// CHECK-COUNT-3: linalg.reduce
func.func @other_reductions(%codes: !codes, %scale: !scale, %ids: !ids) -> (!bags, !bags, !bags) {
  %table = rowq.dequantize <i8> %codes, %scale block [1, ?] : (!codes, !scale) -> !table
  // expected-remark @below {{fused into rowq.scaled_embedding_bag}}
  %rows = rowq.embedding_bag <none> %table indices(%ids) : (!table, !ids) -> !rows
  %ones = arith.constant dense<1.0> : !bags
  // expected-remark @below {{pooling not fused: the sum does not start from a zero in f32}}
  %sum = linalg.reduce { arith.addf } ins(%rows : !rows) outs(%ones : !bags) dimensions = [1]
  // expected-remark @below {{pooling not fused: the maximum does not start from minus infinity}}
  %max = linalg.reduce { arith.maximumf } ins(%rows : !rows) outs(%ones : !bags) dimensions = [1]
  // expected-remark @below {{pooling not fused: the rows are neither summed nor is their maximum taken}}
  %product = linalg.reduce { arith.mulf } ins(%rows : !rows) outs(%ones : !bags) dimensions = [1]
  return %sum, %max, %product : !bags, !bags, !bags
}
