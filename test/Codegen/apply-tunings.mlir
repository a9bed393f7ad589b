// DEFINE: %{tune} = rowq-opt %s --mlir-print-local-scope --rowq-apply-tunings
// DEFINE: %{list} = %{tune}='target=cpu:x86-64-v3 list=true' -o /dev/null 2>&1
// RUN: %{list} | FileCheck %s --check-prefix=LIST
// RUN: %{list} | sed -n 's/.*remark: \([0-9a-f]*\) for sum.*/\1/p' | tr -d '\n' > %t.sum
// RUN: %{list} | sed -n 's/.*remark: \([0-9a-f]*\) for linear.*/\1/p' | tr -d '\n' > %t.linear

// RUN: %{tune}='target=cpu:x86-64-v3 tunings=%{readfile:%t.sum}:grain=65536,%{readfile:%t.linear}:product.panel_rows=8:prefetch=1024' \
// RUN:   | FileCheck %s

// A tuning is ignored on another chip, and if one of its changes is not on offer.
// RUN: %{tune}='target=cpu:x86-64-v4 tunings=%{readfile:%t.sum}:grain=65536' \
// RUN:   | FileCheck %s --check-prefix=IGNORED
// RUN: %{tune}='target=cpu:x86-64-v3 tunings=%{readfile:%t.sum}:grain=65536:rows=2' \
// RUN:   | FileCheck %s --check-prefix=IGNORED
// IGNORED:     @sum
// IGNORED-NOT: grain = 65536

// LIST:        remark: {{[0-9a-f]+}} for sum in int4, columns = 128 may have prefetch=
// CHECK-LABEL: @sum
// CHECK:       grain = 65536
func.func @sum(%rows: tensor<?x68xi8>, %i: tensor<?x?xi32>) -> tensor<?x128xf32> {
  %0 = rowq.scaled_embedding_bag <sum> %rows format <int4, columns = 128> indices(%i)
      : (tensor<?x68xi8>, tensor<?x?xi32>) -> tensor<?x128xf32>
  return %0 : tensor<?x128xf32>
}

// CHECK-LABEL: @other_work
// CHECK-NOT:   grain = 65536
func.func @other_work(%rows: tensor<?x68xi8>, %i: tensor<?x?xi32>) -> tensor<?x128xf32> {
  %0 = rowq.scaled_embedding_bag <max> %rows format <int4, columns = 128> indices(%i)
      : (tensor<?x68xi8>, tensor<?x?xi32>) -> tensor<?x128xf32>
  return %0 : tensor<?x128xf32>
}

// CHECK-LABEL: @tiled_by_hand
// CHECK:       #rowq_kernel.tiling<vector = 2, unroll = 3>
func.func @tiled_by_hand(%rows: tensor<?x68xi8>, %i: tensor<?x?xi32>) -> tensor<?x128xf32> {
  %0 = rowq.scaled_embedding_bag <sum> %rows format <int4, columns = 128> indices(%i)
      {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 2, unroll = 3>}
      : (tensor<?x68xi8>, tensor<?x?xi32>) -> tensor<?x128xf32>
  return %0 : tensor<?x128xf32>
}

// The cut of a row decides the order of a score's sums.
// LIST:        for linear in int4, columns = 128 may have
// LIST-NOT:    {{vector|unroll|sums}}=
// CHECK-LABEL: @linear
// CHECK:       prefetch = 1024
// CHECK-SAME:  panel_rows = 8
func.func @linear(%rows: tensor<?x68xi8>, %x: tensor<?x128xf32>) -> tensor<?x?xf32> {
  %0 = rowq.scaled_matmul %rows format <int4, columns = 128> query(%x)
      : (tensor<?x68xi8>, tensor<?x128xf32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}
