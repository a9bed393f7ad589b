// REQUIRES: spirv-val
// DEFINE: %{target} = vulkan
// DEFINE: %{validate} = rowq-compile %s --target=%{target} --emit=obj -o %t.spv && \
// DEFINE:   spirv-val --target-env vulkan1.2 %t.spv
// RUN: %{validate}
// RUN: spirv-dis %t.spv | FileCheck %s
// REDEFINE: %{target} = vulkan:subgroup1
// RUN: %{validate}
// RUN: spirv-dis %t.spv | FileCheck %s --implicit-check-not=GroupNonUniform
// REDEFINE: %{target} = vulkan:subgroup32+subnormals+half-subnormals+long-loops
// RUN: %{validate}

// CHECK: Version: 1.5
// CHECK-COUNT-8: OpEntryPoint GLCompute

func.func @affine(%x: tensor<?x?xbf16>, %each: tensor<?x1xf32>, %all: tensor<f64>)
    -> tensor<?x?xf16> {
  %0 = rowq.quantize <e4m3> %x, %each block [1, ?]
      : (tensor<?x?xbf16>, tensor<?x1xf32>) -> tensor<?x?xf8E4M3FN>
  %1 = rowq.dequantize <e4m3> %0, %all : (tensor<?x?xf8E4M3FN>, tensor<f64>) -> tensor<?x?xf16>
  return %1 : tensor<?x?xf16>
}

func.func @parameters(%x: tensor<?xf32>) -> (tensor<f32>, tensor<i32>) {
  %scale, %zero = rowq.choose_qparams <i8> <asymmetric> %x
      : (tensor<?xf32>) -> (tensor<f32>, tensor<i32>)
  return %scale, %zero : tensor<f32>, tensor<i32>
}

func.func @rows(%x: tensor<?x64xf32>) -> tensor<?x64xf32> {
  %0 = rowq.quantize_rowwise <int4, columns = 64> %x : (tensor<?x64xf32>) -> tensor<?x36xi8>
  %1 = rowq.dequantize_rowwise <int4, columns = 64> %0 : (tensor<?x36xi8>) -> tensor<?x64xf32>
  return %1 : tensor<?x64xf32>
}

func.func @mul(%a: tensor<?xi8>, %b: tensor<?xi8>, %s: tensor<f32>, %z: tensor<i8>)
    -> tensor<?xi8> {
  %0 = rowq.mul <u8> %a(%s, %z), %b(%s, %z) to (%s, %z) relu
      : (tensor<?xi8>, tensor<f32>, tensor<i8>, tensor<?xi8>, tensor<f32>, tensor<i8>,
         tensor<f32>, tensor<i8>) -> tensor<?xi8>
  return %0 : tensor<?xi8>
}

func.func @bag(%rows: tensor<?x13xi8>, %i: tensor<?xi64>, %o: tensor<?xi32>) -> tensor<?x5xf32> {
  %0 = rowq.scaled_embedding_bag <mean> %rows format <int8, columns = 5> indices(%i) offsets(%o)
      : (tensor<?x13xi8>, tensor<?xi64>, tensor<?xi32>) -> tensor<?x5xf32>
  return %0 : tensor<?x5xf32>
}

func.func @batch(%a: tensor<?x12xi8>, %b: tensor<?x6xi8>, %i: tensor<?xi32>, %o: tensor<?xi32>)
    -> tensor<?x16xf32> {
  %0 = rowq.batched_embedding_bag <sum> tables(%a, %b)
      formats [#rowq.row_format<tbe_int8, columns = 8>, #rowq.row_format<tbe_int2, columns = 8>]
      features [0, 1] indices(%i) offsets(%o)
      : (tensor<?x12xi8>, tensor<?x6xi8>, tensor<?xi32>, tensor<?xi32>) -> tensor<?x16xf32>
  return %0 : tensor<?x16xf32>
}
