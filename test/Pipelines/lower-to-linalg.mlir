// RUN: rowq-opt %s --rowq-lower-to-linalg=target=cpu:x86-64-v3 \
// RUN:   | FileCheck %s --check-prefixes=CHECK,FUSED --implicit-check-not=rowq
// RUN: rowq-opt %s --rowq-lower-to-linalg='target=cpu:x86-64-v3 fuse=false' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,UNFUSED --implicit-check-not=rowq
// RUN: rowq-opt %s --rowq-lower-to-linalg \
// RUN:   | FileCheck %s --check-prefix=PORTABLE --implicit-check-not=rowq --implicit-check-not=scf.forall

// PORTABLE-LABEL: @lookup
// PORTABLE:       linalg.generic {{.*}} ["reduction"]
// PORTABLE:       cf.assert %{{.*}}, "offset ? at position ? is out of order
// PORTABLE:       cf.assert %{{.*}}, "index ? at position ? is out of range
// PORTABLE-NEXT:  linalg.generic {{.*}} ["parallel", "parallel"]} outs(%{{.*}} : tensor<?x8xf32>)
// PORTABLE-LABEL: @fp8
// PORTABLE:       cf.assert %{{.*}}, "dimension ? has size ?, expected ?"
// PORTABLE-NOT:   arith.extf {{.*}}f8E4M3FN
// PORTABLE-LABEL: @other_dialects
// PORTABLE-NEXT:  arith.addf %{{.*}} : tensor<?xf32>
// PORTABLE-NEXT:  tensor.cast
// PORTABLE-NEXT:  tensor.cast
// PORTABLE-NEXT:  return

// CHECK-LABEL: @lookup
// FUSED-NOT:   tensor<1000x8xf32>
// UNFUSED:     scf.forall {{.*}} -> (tensor<1000x8xf32>)
// CHECK:       scf.forall {{.*}} -> (tensor<?x8xf32>)
// CHECK:         cf.assert %{{.*}}, "offset ? at position ? is out of order
// CHECK:         linalg.generic
// CHECK:         cf.assert %{{.*}}, "index ? at position ? is out of range
func.func @lookup(%rows: tensor<1000x8xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x8xf32> {
  %table = rowq.dequantize_rowwise <int4, columns = 8> %rows : (tensor<1000x8xi8>) -> tensor<1000x8xf32>
  %0 = rowq.embedding_bag <sum> %table indices(%i) offsets(%o)
      : (tensor<1000x8xf32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x8xf32>
  return %0 : tensor<?x8xf32>
}

// Upstream has no lowering of fp8 conversions, so none is left.
// CHECK-LABEL: @fp8
// CHECK:       cf.assert %{{.*}}, "dimension ? has size ?, expected ?"
// CHECK-NOT:   arith.extf {{.*}}f8E4M3FN
// CHECK:       arith.extf %{{.*}} : f16 to f32
// CHECK-NOT:   arith.extf {{.*}}f8E4M3FN
func.func @fp8(%x: tensor<?x16xf8E4M3FN>, %s: tensor<?x1xf32>) -> tensor<?x16xf32> {
  %0 = rowq.dequantize <e4m3> %x, %s block [1, ?]
      : (tensor<?x16xf8E4M3FN>, tensor<?x1xf32>) -> tensor<?x16xf32>
  return %0 : tensor<?x16xf32>
}

// The host's own ops are neither lowered, checked nor folded.
// CHECK-LABEL: @other_dialects
// CHECK-NEXT:  arith.addf %{{.*}} : tensor<?xf32>
// CHECK-NEXT:  tensor.cast
// CHECK-NEXT:  tensor.cast
// CHECK-NEXT:  return
func.func @other_dialects(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %0 = arith.addf %x, %y : tensor<?xf32>
  %1 = tensor.cast %0 : tensor<?xf32> to tensor<4xf32>
  %2 = tensor.cast %1 : tensor<4xf32> to tensor<?xf32>
  return %2 : tensor<?xf32>
}
