// RUN: rowq-compile %s --target=vulkan --emit=asm | FileCheck %s

// NVIDIA's driver must not see that a row's place in its block is one bit, and
// gets the sums and products of an address in 32 bits.
// CHECK:      spirv.mlir.addressof @__builtin__NumWorkgroups__
// CHECK:      %[[DEPTH:.*]] = spirv.UConvert
// CHECK-NEXT: %[[BIT:.*]] = spirv.BitwiseAnd %{{.*}}, %[[DEPTH]] : i64
// CHECK:      %[[LOW:.*]] = spirv.SConvert %[[BIT]] : i64 to i32
// CHECK:      spirv.IMul %[[LOW]], %{{.*}} : i32
func.func @blocks_of_two_rows(%x: tensor<?x3xf32>, %scale: tensor<?x3xf32>) -> tensor<?x3xi8> {
  %0 = rowq.quantize <i8> %x, %scale block [2, 1]
      : (tensor<?x3xf32>, tensor<?x3xf32>) -> tensor<?x3xi8>
  return %0 : tensor<?x3xi8>
}

// A sum that is kept in a buffer is read afresh each time.
// CHECK: spirv.Load "StorageBuffer" %{{.*}} ["Volatile"]
func.func @sum_rows(%x: tensor<4x5xf32>, %start: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.reduce { arith.addf } ins(%x : tensor<4x5xf32>) outs(%start : tensor<4xf32>)
      dimensions = [1]
  return %0 : tensor<4xf32>
}
