// RUN: rowq-compile %s --target=cuda:sm_90 --emit=asm \
// RUN:   | FileCheck %s --check-prefixes=CHECK,SM90 --implicit-check-not=.local --implicit-check-not=.extern
// RUN: rowq-compile %s --target=cuda:sm_80 --emit=asm \
// RUN:   | FileCheck %s --check-prefixes=CHECK,SM80 --implicit-check-not=.local \
// RUN:     --implicit-check-not=.extern --implicit-check-not=e4m3

// SM90: .target sm_90
// SM80: .target sm_80

// The versions for any address come first. They read a table byte by byte.
// CHECK-LABEL: .entry rowq_kernel0(
// CHECK:       ld.global.nc.b8
// CHECK-NOT:   ld.global{{.*}}.v{{[24]}}.

// Four rows are in flight, and each lane loads 16 bytes of each at once.
// CHECK-LABEL:   .entry rowq_kernel0_aligned(
// CHECK-NOT:     ld.global{{.*}}.b8
// CHECK-COUNT-4: ld.global.nc.{{v4.b32|v2.b64}}
// CHECK-NOT:     ld.global{{.*}}.b8
// CHECK-COUNT-4: st.global.{{v4.b32|v2.b64}}
func.func @bag(%rows: tensor<?x144xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>) -> tensor<?x128xf32> {
  %0 = rowq.scaled_embedding_bag <sum> %rows format <int8, columns = 128, align = 16>
      indices(%i) offsets(%o) {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 16, lanes = 8, rows = 4>}
      : (tensor<?x144xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x128xf32>
  return %0 : tensor<?x128xf32>
}

// 32 lanes find a row's magnitude in five shuffles. Division is exact.
// CHECK-LABEL:   .entry rowq_kernel1_aligned(
// CHECK:         ld.global.nc.{{v4.b32|v2.b64}}
// CHECK-COUNT-5: shfl.sync.bfly
// CHECK-NOT:     shfl
// CHECK:         div.rn.f32
// SM90-COUNT-2:  cvt.rn.satfinite.e4m3x2.f32
// CHECK:         st.global.b32
func.func @quantize_fp8(%x: tensor<?x128xf32>) -> tensor<?x132xi8> {
  %0 = rowq.quantize_rowwise <fp8, columns = 128> %x
      {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 4, lanes = 32>}
      : (tensor<?x128xf32>) -> tensor<?x132xi8>
  return %0 : tensor<?x132xi8>
}

// CHECK-LABEL:  .entry rowq_kernel2_aligned(
// SM90-COUNT-2: cvt.rn.f16x2.e4m3x2
// CHECK:        mul.rn.f32
// CHECK:        st.global.{{v4.b32|v2.b64}}
func.func @dequantize_fp8(%rows: tensor<?x132xi8>) -> tensor<?x128xf32> {
  %0 = rowq.dequantize_rowwise <fp8, columns = 128> %rows
      {rowq_kernel.tiling = #rowq_kernel.tiling<vector = 4, lanes = 32>}
      : (tensor<?x132xi8>) -> tensor<?x128xf32>
  return %0 : tensor<?x128xf32>
}

// Tables at offsets in one buffer are known to be aligned too. The last of their
// four kernels is for the usual team.
// CHECK-LABEL: .entry rowq_kernel6_aligned(
// CHECK-NOT:   ld.global{{.*}}.b8
// CHECK:       ld.global.nc.b32
// CHECK-NOT:   ld.global{{.*}}.b8
#tbe = #rowq.row_format<tbe_int8, columns = 128, align = 16>
func.func @batch(%buffer: tensor<?xi8>, %extents: tensor<2x2xi64>, %i: tensor<?xi32>,
                 %o: tensor<?xi32>) -> tensor<?x256xf32> {
  %0 = rowq.batched_embedding_bag <sum> tables(%buffer) extents(%extents) extent_align 16
      formats [#tbe, #tbe] features [0, 1] indices(%i) offsets(%o)
      : (tensor<?xi8>, tensor<2x2xi64>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x256xf32>
  return %0 : tensor<?x256xf32>
}

// Five bytes are not read as eight.
// CHECK-LABEL: .entry rowq_kernel7_aligned(
// CHECK-NOT:   ld.global{{.*}}{{v2.b32|b64|v4.b16}}
// CHECK:       ret;
func.func @five_bytes(%codes: tensor<5xi8>, %s: tensor<f16>) -> tensor<7xi8> {
  %0 = rowq.pack_rows <tbe_int4, columns = 5> %codes, %s, %s
      : (tensor<5xi8>, tensor<f16>, tensor<f16>) -> tensor<7xi8>
  return %0 : tensor<7xi8>
}
