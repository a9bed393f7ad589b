// RUN: rowq-opt %s --pass-pipeline='builtin.module(gpu.module(rowq-convert-to-nvvm))' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,NVVM --implicit-check-not=__nv_
// RUN: rowq-opt %s --pass-pipeline='builtin.module(gpu.module(rowq-convert-to-rocdl{chip=gfx90a}))' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,ROCDL --implicit-check-not=__ocml_
// RUN: not rowq-opt %s --pass-pipeline='builtin.module(gpu.module(rowq-convert-to-rocdl{chip=sm_90}))' \
// RUN:   2>&1 | FileCheck %s --check-prefix=BAD-CHIP

// BAD-CHIP: expected an AMD chip such as gfx942, got 'sm_90'

// Math becomes LLVM's intrinsics, never calls to a vendor's library.
// CHECK-LABEL: llvm.func @kernel(%{{.*}}: !llvm.ptr, %{{.*}}: !llvm.ptr, %{{.*}}: i64,
// NVVM-SAME:   nvvm.kernel
// ROCDL-SAME:  rocdl.kernel
// NVVM:        nvvm.read.ptx.sreg.tid.x
// ROCDL:       rocdl.workitem.id.x
// CHECK:       llvm.load
// CHECK:       llvm.intr.fma
// CHECK:       llvm.intr.roundeven
// CHECK:       llvm.intr.sqrt
// NVVM:        nvvm.shfl.sync bfly
// ROCDL:       rocdl.ds_bpermute
// CHECK:       llvm.store
gpu.module @kernels {
  gpu.func @kernel(%data: memref<?xf32>, %offset: i32, %width: i32) kernel {
    %thread = gpu.thread_id x
    %x = memref.load %data[%thread] : memref<?xf32>
    %0 = math.fma %x, %x, %x : f32
    %1 = math.roundeven %0 : f32
    %2 = math.sqrt %1 : f32
    %3, %valid = gpu.shuffle xor %2, %offset, %width : f32
    memref.store %3, %data[%thread] : memref<?xf32>
    gpu.return
  }
}
