//===- ROCm.cpp - From GPU kernels to ROCDL -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Stages.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "rowq/Codegen/Passes.h"

using namespace mlir;
using namespace mlir::rowq;

void rowq::addROCmLowering(OpPassManager &pm, const Target &target) {
  OpPassManager &device = pm.nest<gpu::GPUModuleOp>();
  // The fp8 types of these chips are not the standard ones.
  device.addPass(createExpandFloatsPass());
  device.addPass(createConvertVectorToLLVMPass());
  device.addPass(createSCFToControlFlowPass());
  device.addPass(createConvertToROCDLPass({target.chip}));
  device.addPass(createReconcileUnrealizedCastsPass());
  pm.addPass(createSpecializeAlignmentPass());
}
