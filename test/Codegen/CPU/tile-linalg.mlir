// RUN: rowq-opt %s --rowq-select-tiling=target=cpu:x86-64-v3 --convert-rowq-to-linalg \
// RUN:   --rowq-vectorize-tiles --rowq-tile-linalg=target=cpu:x86-64-v3 --cse \
// RUN:   | FileCheck %s --implicit-check-not=linalg. --implicit-check-not=scf.forall{{[^.]}} \
// RUN:     --implicit-check-not=row_loop
// RUN: rowq-opt %s --convert-rowq-to-linalg --rowq-vectorize-tiles \
// RUN:   --rowq-tile-linalg=target=cuda:sm_90 \
// RUN:   | FileCheck %s --check-prefix=GPU --implicit-check-not=row_loop

#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
!x = tensor<?x32xf32>

// CHECK-LABEL: @chain
// CHECK:       scf.forall (
// CHECK:         %[[SUM:.*]] = arith.addf {{.*}} : vector<32xf32>
// CHECK:         %[[Y:.*]] = arith.mulf %[[SUM]], %{{.*}} : vector<32xf32>
// CHECK:         vector.transfer_write %[[Y]]
// CHECK:       mapping = [#rowq_kernel.tasks
// GPU-LABEL:   @chain
// GPU-NEXT:    linalg.add
// GPU-NEXT:    linalg.mul
func.func @chain(%x: !x, %y: !x) -> !x {
  %0 = linalg.add ins(%x, %y : !x, !x) outs(%x : !x) -> !x
  %1 = linalg.mul ins(%0, %y : !x, !x) outs(%0 : !x) -> !x
  return %1 : !x
}

// What has a use outside a group is stored.
// CHECK-LABEL: @kept
// CHECK:       %[[SUM:.*]] = scf.forall (
// CHECK:       scf.forall (
// CHECK:         vector.transfer_read %[[SUM]]
func.func @kept(%x: !x, %y: !x) -> (!x, !x) {
  %0 = linalg.add ins(%x, %y : !x, !x) outs(%x : !x) -> !x
  %1 = linalg.mul ins(%0, %y : !x, !x) outs(%0 : !x) -> !x
  return %0, %1 : !x, !x
}

// The transpose is never stored: a panel is shuffled from the weights' rows.
// CHECK-LABEL: @layer
// CHECK-SAME:  %[[W:[^:]*]]: tensor<16x32xf32>
// CHECK:       scf.forall (
// CHECK:         scf.if
// CHECK:           vector.transfer_read %[[W]]{{.*}} vector<32xf32>
// CHECK:         } else {
// CHECK:           vector.transfer_read %[[W]]{{.*}} vector<8xf32>
// CHECK:           vector.shuffle
// CHECK-COUNT-12:  math.fma {{.*}} : vector<8xf32>
// CHECK:           math.absf {{.*}} : vector<8xf32>
func.func @layer(%x: !x, %w: tensor<16x32xf32>, %start: tensor<?x16xf32>) -> tensor<?x16xf32> {
  %empty = tensor.empty() : tensor<32x16xf32>
  %t = linalg.transpose ins(%w : tensor<16x32xf32>) outs(%empty : tensor<32x16xf32>)
      permutation = [1, 0]
  %0 = linalg.matmul ins(%x, %t : !x, tensor<32x16xf32>) outs(%start : tensor<?x16xf32>)
      -> tensor<?x16xf32>
  %1 = linalg.abs ins(%0 : tensor<?x16xf32>) outs(%0 : tensor<?x16xf32>) -> tensor<?x16xf32>
  return %1 : tensor<?x16xf32>
}

// A row is summed once, and divided in the kernel that pooled it.
// CHECK-LABEL: @norm_of_bag
// CHECK:       %[[Y:.*]] = scf.forall (
// CHECK:         %[[SUM:.*]] = vector.extract %{{.*}}[1] : f32 from vector<2xf32>
// CHECK:         arith.divf {{.*}} : vector<32xf32>
// CHECK:       return %[[Y]]
func.func @norm_of_bag(%table: !x, %ids: tensor<?x3xi32>, %start: tensor<?xf32>) -> !x {
  %x = rowq.embedding_bag <sum> %table indices(%ids) : (!x, tensor<?x3xi32>) -> !x
  %sums = linalg.reduce { arith.addf } ins(%x : !x) outs(%start : tensor<?xf32>) dimensions = [1]
  %y = linalg.generic {indexing_maps = [#row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%sums : tensor<?xf32>) outs(%x : !x) {
  ^bb0(%sum: f32, %element: f32):
    %share = arith.divf %element, %sum : f32
    linalg.yield %share : f32
  } -> !x
  return %y : !x
}

// The bag's rows are returned too, so they must not be overwritten.
// CHECK-LABEL: @bag_is_kept
// CHECK:       %[[X:.*]] = scf.forall (
// CHECK:       %[[Y:.*]] = scf.forall (
// CHECK:       return %[[X]], %[[Y]]
func.func @bag_is_kept(%table: !x, %ids: tensor<?x3xi32>) -> (!x, !x) {
  %x = rowq.embedding_bag <sum> %table indices(%ids) : (!x, tensor<?x3xi32>) -> !x
  %y = linalg.abs ins(%x : !x) outs(%x : !x) -> !x
  return %x, %y : !x, !x
}

// One is too small for a kernel, and the other is not indexed by plain loops.
// CHECK-LABEL: @left_alone
// CHECK-NEXT:  linalg.abs
// CHECK-NEXT:  linalg.conv_1d
func.func @left_alone(%small: tensor<4xf32>, %x: tensor<67xf32>, %start: tensor<64xf32>)
    -> tensor<64xf32> {
  %0 = linalg.abs ins(%small : tensor<4xf32>) outs(%small : tensor<4xf32>) -> tensor<4xf32>
  %1 = linalg.conv_1d ins(%x, %0 : tensor<67xf32>, tensor<4xf32>) outs(%start : tensor<64xf32>)
      -> tensor<64xf32>
  return %1 : tensor<64xf32>
}
