// Whichever kernel the number of queries picks, it writes in place and allocates nothing.

// RUN: rowq-opt %s --rowq-lower-to-vector='target=cpu:cascadelake entry-points' \
// RUN:   | FileCheck %s --implicit-check-not=memref.copy --implicit-check-not=linalg
// RUN: rowq-opt %s --rowq-lower-to-cpu=target=cpu:cascadelake | FileCheck %s --check-prefix=LLVM
// RUN: rowq-opt %s --rowq-lower-to-linalg=target=cuda:sm_90 | mlir-opt \
// RUN:   | FileCheck %s --check-prefix=LINALG --implicit-check-not=rowq

// CHECK-LABEL: @rowq_run_head
// CHECK-NOT:   memref.alloc({{.*}}) {{.*}} : memref<?x?xf32>
// CHECK:       memref.alloca() {{.*}} : memref<48x64xf32>
// CHECK-NOT:   memref.alloc(
// CHECK:       mapping = [#rowq_kernel.tasks

// A task gives its stack back, however many a thread runs.
// LLVM:        llvm.intr.stacksave
// LLVM:        llvm.alloca
// LLVM:        llvm.intr.stackrestore

// LINALG:      func.func @head
func.func @head(%t: tensor<?x72xi8>, %x: tensor<?x128xf32>) -> tensor<?x?xf32> {
  %0 = rowq.scaled_matmul %t format <q4_0, columns = 128> query(%x)
      : (tensor<?x72xi8>, tensor<?x128xf32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}
