// RUN: rowq-compile %s --target=cuda:sm_80 --emit=asm -o %t.ptx
// RUN: FileCheck %s < %t.ptx
// RUN: %if ptxas %{ ptxas -arch=sm_80 %t.ptx -o %t.cubin %}
// RUN: rowq-compile %s --target=cuda:sm_75 --emit=asm | FileCheck %s --check-prefix=NONE
// RUN: rowq-opt %s --rowq-lower-to-linalg=target=cuda:sm_90 | FileCheck %s --check-prefix=NONE
// RUN: not rowq-opt %s --convert-rowq-to-linalg --rowq-expand-kernel-ops 2>&1 | FileCheck %s --check-prefix=REFUSED

// REFUSED: linalg cannot express a product on tensor cores
// NONE-NOT: {{mma|cp.async|rowq_kernel\.}}

#few = #rowq_kernel.tiling<fragments = [#rowq_kernel.fragments<window = 32>]>

// The table comes only through shared memory, a word at a time, and its codes
// become bf16 in pairs. A bf16 query takes one mma for each 16 columns.
// CHECK-LABEL:   .entry rowq_kernel1_aligned(
// CHECK:         cp.async.cg.shared.global.L2::128B
// CHECK:         cp.async.wait_group 1
// CHECK:         bar.sync
// CHECK-NOT:     {{ld.shared.b8|cvt.rn.bf16}}
// CHECK-COUNT-4: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
// CHECK-NOT:     mma.sync
// CHECK-LABEL:   .entry rowq_kernel2_aligned(
func.func @half(%t: tensor<?x100xi8>, %x: tensor<?x192xbf16>) -> tensor<?x?xf32> {
  %0 = rowq.scaled_matmul %t format <int4, columns = 192> query(%x) {rowq_kernel.tiling = #few}
      : (tensor<?x100xi8>, tensor<?x192xbf16>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// An f32 query is three terms.
// CHECK-LABEL:    .entry rowq_kernel3_aligned(
// CHECK-COUNT-12: mma.sync
// CHECK-NOT:      mma.sync
// CHECK-LABEL:    .entry rowq_kernel4_aligned(
func.func @single(%t: tensor<?x100xi8>, %x: tensor<?x192xf32>) -> tensor<?x?xf32> {
  %0 = rowq.scaled_matmul %t format <int4, columns = 192> query(%x) {rowq_kernel.tiling = #few}
      : (tensor<?x100xi8>, tensor<?x192xf32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// bf16 cannot hold an f16, so this takes dots.
// CHECK-NOT: mma.sync
// CHECK-LABEL: .entry rowq_kernel8_aligned(
func.func @dots(%t: tensor<?x64xf16>, %x: tensor<?x64xf32>) -> tensor<?x?xf32> {
  %0 = rowq.scaled_matmul %t code <f16> query(%x) : (tensor<?x64xf16>, tensor<?x64xf32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// Windows of such long blocks do not always fit in shared memory.
func.func @padded(%t: tensor<?x13056xi8>, %x: tensor<?x1024xf32>) -> tensor<?x?xf32> {
  %0 = rowq.scaled_matmul %t format <codes = i8 at 0, scale = f32 at 200, block = 16, columns = 1024> query(%x)
      : (tensor<?x13056xi8>, tensor<?x1024xf32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}
