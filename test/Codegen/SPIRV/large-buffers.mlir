// RUN: rowq-compile %s --target=vulkan --emit=asm | FileCheck %s

// SPIR-V takes an index as signed. That of a byte is extended with zeros, since
// a buffer can pass 2 GiB. That of a wider word is below 2^31 already.
// CHECK:      spirv.AccessChain %{{.*}}rtarray<i16{{.*}}, i32, i32 ->
// CHECK:      %[[BYTE:.*]] = spirv.UConvert %{{.*}} : i32 to i64
// CHECK:      spirv.AccessChain %{{.*}}[%{{.*}}, %[[BYTE]]] {{.*}}rtarray<i8{{.*}}, i32, i64 ->
func.func @narrow(%x: tensor<?xi16>) -> tensor<?xi8> {
  %0 = arith.trunci %x : tensor<?xi16> to tensor<?xi8>
  return %0 : tensor<?xi8>
}
