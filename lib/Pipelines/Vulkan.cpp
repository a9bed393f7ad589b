//===- Vulkan.cpp - From GPU kernels to SPIR-V ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Stages.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/SCF/Transforms/Passes.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Codegen/SPIRV/Passes.h"

using namespace mlir;
using namespace mlir::rowq;

void rowq::addVulkanLowering(OpPassManager &pm, const Target &target) {
  pm.addPass(createBindBuffersPass());
  pm.addPass(memref::createExpandStridedMetadataPass());

  OpPassManager &device = pm.nest<gpu::GPUModuleOp>();
  device.addPass(math::createMathExtendToSupportedTypes());
  device.addPass(arith::createArithEmulateUnsupportedFloats(
      {{"f16", "bf16", "f8E4M3FN", "f8E5M2"}, "f32"}));
  device.addPass(createExpandFloatsPass());
  device.addPass(createMakeFloatsExactPass());
  device.addPass(createScalarizeVectorsPass());
  addCleanup(device);
  // Upstream's conversion of `scf.for` leaves the results of a loop that never
  // runs undefined.
  device.addPass(createForToWhileLoopPass());
  device.addPass(createConvertToSPIRVPass(
      {target.subgroupSize, target.hasFeature("subnormals")}));

  pm.addPass(createDescribeKernelsPass());
}
