// RUN: rowq-opt %s --rowq-lower-to-gpu=target=cuda:sm_90 \
// RUN:   | FileCheck %s --implicit-check-not=gpu.launch_func
// RUN: rowq-opt %s --rowq-lower-to-gpu='target=cuda:sm_90 entry-points' \
// RUN:   | FileCheck %s --check-prefixes=ENTRY,NVVM --implicit-check-not=gpu.launch_func
// RUN: rowq-opt %s --rowq-lower-to-gpu='target=rocm:gfx942 entry-points' \
// RUN:   | FileCheck %s --check-prefixes=ENTRY,ROCDL --implicit-check-not=gpu.launch_func
// RUN: rowq-opt %s --rowq-lower-to-gpu=target=rocm:gfx942 | FileCheck %s --check-prefixes=CHECK,TRAP
// RUN: not rowq-opt %s --rowq-lower-to-gpu=target=vulkan 2>&1 | FileCheck %s --check-prefix=VULKAN
// RUN: not rowq-opt %s --rowq-lower-to-gpu=target=cpu 2>&1 | FileCheck %s --check-prefix=CPU

// CPU: error: the target 'cpu' is not a GPU; use --rowq-lower-to-cpu

// A batch is one launch, in one of two versions. Other dialects' ops get kernels too.
// CHECK-LABEL: func.func @model
// CHECK:       gpu.launch_func @kernels::@rowq_kernel0_aligned
// CHECK-NEXT:  else
// CHECK-NEXT:  gpu.launch_func @kernels::@rowq_kernel0 blocks
// CHECK:       gpu.launch_func @kernels::@rowq_kernel1_aligned
// CHECK-NEXT:  else
// CHECK-NEXT:  gpu.launch_func @kernels::@rowq_kernel1 blocks
// CHECK-LABEL: gpu.module @kernels
// CHECK:       llvm.func @rowq_kernel0(

// Without entry points, a bad index stops the kernel, which a shader cannot do.
// TRAP:   llvm.intr.trap
// VULKAN: error: a Vulkan kernel can report a fault only {{.*}} add the option 'entry-points'

// ENTRY:         rowq_kernel.kernels = ["rowq_kernel0_aligned", "rowq_kernel0", "rowq_kernel1_aligned", "rowq_kernel1"]
// ENTRY-LABEL:   llvm.func @rowq_shapes_model
// ENTRY-NOT:     llvm.call
// ENTRY-LABEL:   llvm.func @rowq_run_model
// ENTRY-COUNT-4: llvm.call @rowq_launch
// ENTRY:         llvm.func @rowq_kernel0(
// NVVM-SAME:     nvvm.kernel
// ROCDL-SAME:    rocdl.kernel

#a = #rowq.row_format<int8, columns = 8>
#b = #rowq.row_format<int4, columns = 8>

func.func @model(%t: tensor<?x16xi8>, %u: tensor<?x8xi8>, %i: tensor<?xi32>, %o: tensor<8xi32>)
    -> tensor<4x16xf32> {
  %pooled = rowq.batched_embedding_bag <sum> tables(%t, %u) formats [#a, #b] features [0, 1]
      indices(%i) offsets(%o) {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 4, lanes = 2>}
      : (tensor<?x16xi8>, tensor<?x8xi8>, tensor<?xi32>, tensor<8xi32>) -> tensor<4x16xf32>
  %0 = arith.mulf %pooled, %pooled : tensor<4x16xf32>
  return %0 : tensor<4x16xf32>
}
