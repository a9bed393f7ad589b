// RUN: rowq-compile %s --target=vulkan --emit=asm | FileCheck %s --implicit-check-not=spirv.UMod

// NVIDIA's driver would read the odd rows for the even ones too, if it could
// see that a row's place in its block is one bit.
// CHECK:      spirv.mlir.addressof @__builtin__NumWorkgroups__
// CHECK:      %[[DEPTH:.*]] = spirv.UConvert
// CHECK-NEXT: spirv.BitwiseAnd %{{.*}}, %[[DEPTH]] : i64
func.func @blocks_of_two_rows(%x: tensor<?x3xf32>, %scale: tensor<?x3xf32>) -> tensor<?x3xi8> {
  %0 = rowq.quantize <i8> %x, %scale block [2, 1]
      : (tensor<?x3xf32>, tensor<?x3xf32>) -> tensor<?x3xi8>
  return %0 : tensor<?x3xi8>
}
