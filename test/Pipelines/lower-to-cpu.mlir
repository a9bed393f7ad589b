// RUN: rowq-opt %s --rowq-lower-to-cpu=target=cpu:x86-64-v3 | FileCheck %s --check-prefix=PLAIN
// RUN: rowq-opt %s --rowq-lower-to-cpu='target=cpu:x86-64-v3 entry-points' \
// RUN:   | FileCheck %s --check-prefix=JIT --implicit-check-not=abort --implicit-check-not=malloc
// RUN: rowq-opt %s --rowq-lower-to-cpu='target=cpu:x86-64-v3 entry-points standalone threads=false' \
// RUN:   | FileCheck %s --check-prefix=ALONE --implicit-check-not=abort --implicit-check-not=omp \
// RUN:     --implicit-check-not=_mlir_
// RUN: not rowq-opt %s --rowq-lower-to-cpu=target=cpu:z80 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: not rowq-opt %s --rowq-lower-to-cpu=target=cuda:sm_90 2>&1 | FileCheck %s --check-prefix=GPU

// Without entry points, the convention is upstream's and bad input aborts.
// PLAIN-LABEL: llvm.func @lookup({{.*}}) -> !llvm.struct<(ptr, ptr, i64, array<2 x i64>, array<2 x i64>)>
// PLAIN:       llvm.call @malloc
// PLAIN:       omp.parallel
// PLAIN-DAG:     llvm.intr.prefetch
// PLAIN-DAG:     llvm.intr.fma{{.*}} -> vector<8xf32>
// PLAIN-DAG:     llvm.call @abort

// The temporary between the two ops comes from the runtime, or from the C library.
// JIT-LABEL:   llvm.func @rowq_shapes_lookup(%{{[^:]*}}: !llvm.ptr) {
// JIT-NOT:     llvm.call
// JIT-LABEL:   llvm.func @rowq_run_lookup(%{{[^:]*}}: !llvm.ptr) {
// JIT:         llvm.call @_mlir_memref_to_llvm_alloc
// JIT:         omp.parallel
// JIT:         llvm.call @_mlir_memref_to_llvm_free

// ALONE-LABEL: llvm.func @rowq_run_lookup
// ALONE:       llvm.call @malloc
// ALONE:       llvm.call @free

// UNKNOWN: unknown target 'cpu:z80': expected a 64-bit CPU
// GPU:     error: the target 'cuda:sm_90' is not a CPU; use --rowq-lower-to-gpu

func.func @lookup(%rows: tensor<?x16xi8>, %i: tensor<?x?xi32>) -> tensor<?x16xi8> {
  %pooled = rowq.scaled_embedding_bag <sum> %rows format <int8, columns = 8> indices(%i)
      {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 8, prefetch = 16>}
      : (tensor<?x16xi8>, tensor<?x?xi32>) -> tensor<?x8xf32>
  %0 = rowq.quantize_rowwise <int8, columns = 8> %pooled : (tensor<?x8xf32>) -> tensor<?x16xi8>
  return %0 : tensor<?x16xi8>
}
