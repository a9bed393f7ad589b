// DEFINE: %{fast} = rowq-compile %s --target=vulkan:subgroup8+half-subnormals
// RUN: %{fast} --emit=asm | FileCheck %s
// RUN: %{fast} --emit=description | FileCheck %s --check-prefix=FEATURES --implicit-check-not=DenormPreserveFloat32
// RUN: rowq-compile %s --target=vulkan --emit=asm | not grep -e UnpackHalf -e DenormPreserve

// A kernel leaves the widening of f16, and so of fp8, to the device only if it
// also asks it to keep subnormals, infinities and NaN.
// CHECK: spirv.GL.UnpackHalf2x16
// CHECK: spirv.ExecutionMode {{.*}} "DenormPreserve", 16
// CHECK: spirv.ExecutionMode {{.*}} "SignedZeroInfNanPreserve", 16
// FEATURES: "shaderDenormPreserveFloat16"
// FEATURES: "shaderSignedZeroInfNanPreserveFloat16"
func.func @widen(%x: tensor<?xf8E5M2>) -> tensor<?xf32> {
  %0 = arith.extf %x : tensor<?xf8E5M2> to tensor<?xf32>
  return %0 : tensor<?xf32>
}
