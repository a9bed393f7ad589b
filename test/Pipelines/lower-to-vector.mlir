// RUN: rowq-opt %s --rowq-lower-to-vector=target=cpu:x86-64-v3 \
// RUN:   | FileCheck %s --implicit-check-not=memref.alloc --implicit-check-not=linalg \
// RUN:     --implicit-check-not=vector.load --implicit-check-not=vector.store

// Every allocation and vector access is listed. Each function allocates its
// result, and nothing inside its kernel. A bag loads in two loops, of which the
// second is for long bags.

!list = tensor<?xi32>

// The sums are values that the loop carries, and are stored once for each bag.
// CHECK-LABEL:   @accumulators
// CHECK:         %[[OUT:.*]] = memref.alloc
// CHECK-NOT:     memref.store
// CHECK:         scf.forall
// CHECK:           %[[SUMS:.*]]:{{.}} = scf.for {{.*}} -> ({{[^<]*}}vector<8xf32>, vector<8xf32>)
// CHECK-DAG:         vector.load %arg0[%{{.*}}, %c8] : memref<?x12xi8>, vector<4xi8>
// CHECK-DAG:         vector.load %arg0[%{{.*}}, %c0] : memref<?x12xi8>, vector<8xi8>
// CHECK-COUNT-2:     math.fma {{.*}} : vector<8xf32>
// CHECK:           vector.interleave %[[SUMS]]#{{.}}, %[[SUMS]]#
// CHECK:           scf.for {{.*}} step %c256
// CHECK-COUNT-2:     vector.load
// CHECK:           vector.store {{.*}} vector<16xf32>
// CHECK:         return %[[OUT]]
func.func @accumulators(%rows: tensor<?x12xi8>, %i: !list, %o: !list) -> tensor<?x16xf32> {
  %0 = rowq.scaled_embedding_bag <sum> %rows format <int4, columns = 16> indices(%i) offsets(%o)
      {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 16>}
      : (tensor<?x12xi8>, !list, !list) -> tensor<?x16xf32>
  return %0 : tensor<?x16xf32>
}

// The look ahead stops at the last of all indices, not at the end of the bag.
// Rows this short are prefetched only from a large table.
// CHECK-LABEL: @prefetch
// CHECK:       memref.alloc
// CHECK:       %[[COUNT:.*]] = memref.dim %arg1, %c0
// CHECK:       scf.for %[[AT:[^ ]*]] = {{.*}}vector<8xf32>)
// CHECK:         arith.select %{{.*}}, %[[COUNT]], %c0
// CHECK:         scf.if
// CHECK:           arith.addi %[[AT]], %c48
// CHECK:           memref.prefetch {{.*}} locality<2>
// CHECK:         %[[END:.*]] = arith.subi %{{.*}}, %c24
// CHECK:         %[[HAS_LATER:.*]] = arith.cmpi slt, %[[AT]], %[[END]]
// CHECK:         scf.if %[[HAS_LATER]]
// CHECK:           %[[LATER:.*]] = arith.addi %[[AT]], %c24
// CHECK:           %[[INDEX:.*]] = memref.load %arg1[%[[LATER]]]
// CHECK:           %[[ROW:.*]] = arith.index_cast{{.*}} %[[INDEX]]
// CHECK:           memref.prefetch %arg0[%[[ROW]], %c0], read, locality<3>
// CHECK:         vector.load
// CHECK:       scf.for {{.*}} step %c256
// CHECK:         vector.load
// CHECK:       vector.store
func.func @prefetch(%table: tensor<?x8xf32>, %i: !list, %o: !list) -> tensor<?x8xf32> {
  %0 = rowq.embedding_bag <sum> %table indices(%i) offsets(%o)
      {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 8, prefetch = 24, far_prefetch = 48,
                                                cached = 2097152, short_row = 320>}
      : (tensor<?x8xf32>, !list, !list) -> tensor<?x8xf32>
  return %0 : tensor<?x8xf32>
}

// With one scale, codes are summed as integers and scaled once for each bag.
// CHECK-LABEL: @one_scale
// CHECK:       memref.alloc
// CHECK:       scf.for {{.*}}vector<16xf32>, vector<16xi16>)
// CHECK:         vector.load
// CHECK:         arith.addi {{.*}} : vector<16xi16>
// CHECK-NOT:     math.fma
// CHECK:       arith.mulf {{.*}} : vector<16xf32>
// CHECK:       scf.for {{.*}} step %c256
// CHECK:         vector.load
// CHECK:       vector.store
func.func @one_scale(%codes: tensor<?x16xi8>, %scale: tensor<f32>, %i: !list, %o: !list)
    -> tensor<?x16xf32> {
  %0 = rowq.scaled_embedding_bag <sum> %codes code <i8> scale(%scale) indices(%i) offsets(%o)
      {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 16, narrow_sums = true>}
      : (tensor<?x16xi8>, tensor<f32>, !list, !list) -> tensor<?x16xf32>
  return %0 : tensor<?x16xf32>
}

// 13 columns are 8 + 4 + 1, all in one loop over the indices and with no mask.
// CHECK-LABEL: @odd_width
// CHECK:       memref.alloc
// CHECK:       scf.for {{.*}} -> ({{[^<]*}}vector<8xf32>, vector<4xf32>, f32)
// CHECK:         vector.load %arg0[%[[ROW:.*]], %c0] : memref<?x13xf32>, vector<8xf32>
// CHECK:         vector.load %arg0[%[[ROW]], %c8] : memref<?x13xf32>, vector<4xf32>
// CHECK:         memref.load %arg0[%[[ROW]], %c12]
// CHECK:       scf.for {{.*}} step %c256
// CHECK-COUNT-2: vector.load
// CHECK:       vector.store {{.*}}, %c0] {{.*}} vector<8xf32>
// CHECK:       vector.store {{.*}}, %c8] {{.*}} vector<4xf32>
// CHECK:       memref.store {{.*}}, %c12]
func.func @odd_width(%table: tensor<?x13xf32>, %i: !list, %o: !list) -> tensor<?x13xf32> {
  %0 = rowq.embedding_bag <sum> %table indices(%i) offsets(%o)
      {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 8, unroll = 2>}
      : (tensor<?x13xf32>, !list, !list) -> tensor<?x13xf32>
  return %0 : tensor<?x13xf32>
}

// With overlap they are 8 + 8, and the second piece ends where the row does.
// CHECK-LABEL: @overlapping_tail
// CHECK:       memref.alloc
// CHECK:       scf.for {{.*}} -> ({{[^<]*}}vector<8xf32>, vector<8xf32>)
// CHECK:         vector.load %arg0[%[[ROW:.*]], %c0] : memref<?x13xf32>, vector<8xf32>
// CHECK:         vector.load %arg0[%[[ROW]], %c5] : memref<?x13xf32>, vector<8xf32>
// CHECK:       scf.for {{.*}} step %c256
// CHECK-COUNT-2: vector.load
// CHECK:       vector.store {{.*}}, %c0] {{.*}} vector<8xf32>
// CHECK:       vector.store {{.*}}, %c5] {{.*}} vector<8xf32>
func.func @overlapping_tail(%table: tensor<?x13xf32>, %i: !list, %o: !list) -> tensor<?x13xf32> {
  %0 = rowq.embedding_bag <sum> %table indices(%i) offsets(%o)
      {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 8, unroll = 2, overlap = true>}
      : (tensor<?x13xf32>, !list, !list) -> tensor<?x13xf32>
  return %0 : tensor<?x13xf32>
}

// Quantizing to packed rows is one kernel, with no buffer for the codes.
// CHECK-LABEL:   @packed_quantize
// CHECK:         memref.alloc{{.*}} : memref<?x72xi8>
// CHECK:         scf.forall
// CHECK-NOT:     scf.forall
// CHECK:           vector.load %arg0
// CHECK:           vector.reduction
// CHECK:           vector.load %arg0
// CHECK-COUNT-3:   vector.store
// CHECK-NOT:     scf.forall
func.func @packed_quantize(%x: tensor<?x64xf32>) -> tensor<?x72xi8> {
  %0 = rowq.quantize_rowwise <int8, columns = 64> %x {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 16>}
      : (tensor<?x64xf32>) -> tensor<?x72xi8>
  return %0 : tensor<?x72xi8>
}
