// RUN: rowq-compile %s --target=vulkan --emit=description | FileCheck %s
// RUN: not rowq-compile %s --target=cuda:sm_90 --emit=description 2>&1 | FileCheck %s --check-prefix=CUDA
// CUDA: error: only Vulkan kernels have a description, but the target is 'cuda:sm_90'

// CHECK: "features": [
// CHECK-NEXT: "shaderInt64",
// CHECK-NEXT: "shaderRoundingModeRTEFloat32",
// CHECK-NEXT: "shaderSignedZeroInfNanPreserveFloat32"
// CHECK-NEXT: ],

// CHECK: "dispatches": [
// CHECK: "entry_point": "[[KERNEL:[^"]*]]"
// CHECK: "tensors": [
// CHECK: "argument": 0
// CHECK: "result": 0
// CHECK: "name": "negate"
// CHECK: "element": "f32"
// CHECK: "values": [
// CHECK: "op": "size"
func.func @negate(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = arith.negf %x : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// CHECK: "name": "repeat",
// CHECK-NEXT: "needs_host_code": "scf.for"
func.func @repeat(%x: tensor<4xf32>, %n: index) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%y = %x) -> tensor<4xf32> {
    %next = arith.mulf %y, %y : tensor<4xf32>
    scf.yield %next : tensor<4xf32>
  }
  return %0 : tensor<4xf32>
}

// CHECK: "kernels": [
// CHECK: "access": "read",
// CHECK-NEXT: "binding": 0,
// CHECK-NEXT: "holds": "tensor"
// CHECK: "access": "write",
// CHECK-NEXT: "binding": 1,
// CHECK: "entry_point": "[[KERNEL]]",
// CHECK-NEXT: "push_constant_words": [[#WORDS:]],
// CHECK-NEXT: "words": [[#WORDS]],
// CHECK-NEXT: "workgroup_size": 128
// CHECK: "min_subgroup_size": 1,
// CHECK-NEXT: "version": 1
