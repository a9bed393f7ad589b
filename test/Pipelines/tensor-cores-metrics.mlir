// RUN: split-file %s %t
// RUN: rowq-compile %t/cosine.mlir --target=cuda:sm_80 --emit=asm | FileCheck %s --check-prefix=MMA
// RUN: rowq-compile %t/odd.mlir --target=cuda:sm_80 --emit=asm | FileCheck %s --check-prefix=DOTS
// RUN: rowq-compile %t/l2.mlir --target=cuda:sm_80 --emit=asm | FileCheck %s --check-prefix=DOTS

// MMA:      mma.sync
// DOTS-NOT: mma.sync
// DOTS:     fma.rn.f32
// DOTS-NOT: mma.sync

//--- cosine.mlir
func.func @search(%t: tensor<?x72xi8>, %x: tensor<?x64xf32>) -> tensor<?x5xi64> {
  %0:2 = rowq.scaled_topk <cosine> 5 %t format <int8, columns = 64> query(%x)
      : (tensor<?x72xi8>, tensor<?x64xf32>) -> (tensor<?x5xf32>, tensor<?x5xi64>)
  return %0#1 : tensor<?x5xi64>
}

//--- odd.mlir
// Columns that fill up the last block would count towards a row's norm.
func.func @search(%t: tensor<?x68xi8>, %x: tensor<?x60xf32>) -> tensor<?x5xi64> {
  %0:2 = rowq.scaled_topk <cosine> 5 %t format <int8, columns = 60> query(%x)
      : (tensor<?x68xi8>, tensor<?x60xf32>) -> (tensor<?x5xf32>, tensor<?x5xi64>)
  return %0#1 : tensor<?x5xi64>
}

//--- l2.mlir
// From products and norms, a short distance would cancel.
func.func @search(%t: tensor<?x72xi8>, %x: tensor<?x64xf32>) -> tensor<?x5xi64> {
  %0:2 = rowq.scaled_topk <l2> 5 %t format <int8, columns = 64> query(%x)
      : (tensor<?x72xi8>, tensor<?x64xf32>) -> (tensor<?x5xf32>, tensor<?x5xi64>)
  return %0#1 : tensor<?x5xi64>
}
