//===- CPU.cpp - From vectors to the LLVM dialect -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Stages.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/IndexToLLVM/IndexToLLVM.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/OpenMPToLLVM/ConvertOpenMPToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "rowq/Codegen/Passes.h"

using namespace mlir;
using namespace mlir::rowq;

/// Has other dialects' ops on bf16 and fp8 compute in f32.
static void addNarrowFloatEmulation(OpPassManager &pm) {
  pm.addPass(math::createMathExtendToSupportedTypes());
  pm.addPass(arith::createArithEmulateUnsupportedFloats(
      {{"bf16", "f8E4M3FN", "f8E5M2"}, "f32"}));
}

void rowq::addHostLowering(OpPassManager &pm, const LoweringOptions &options) {
  pm.addPass(createExpandMathPass());
  addNarrowFloatEmulation(pm);
  pm.addPass(createExpandFloatsPass());
  if (options.entryPoints)
    pm.addPass(createHideBFloat16Pass());
  pm.addPass(createConvertVectorToLLVMPass());
  pm.addPass(createSCFToControlFlowPass());
  if (options.entryPoints)
    pm.addPass(createLowerToRuntimePass({options.standalone}));
  FinalizeMemRefToLLVMConversionPassOptions memrefs;
  memrefs.useGenericFunctions = options.entryPoints && !options.standalone;
  pm.addPass(createFinalizeMemRefToLLVMConversionPass(memrefs));
  pm.addPass(createConvertMathToLLVMPass());
  pm.addPass(createArithToLLVMConversionPass());
  pm.addPass(createConvertIndexToLLVMPass());
  pm.addPass(createUBToLLVMConversionPass());
  pm.addPass(createConvertFuncToLLVMPass());
  pm.addPass(createConvertControlFlowToLLVMPass());
  pm.addPass(createConvertOpenMPToLLVMPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
}

void rowq::buildLowerToCPUPipeline(OpPassManager &pm,
                                   const LoweringOptions &options) {
  std::string target =
      options.target.empty() ? "cpu" : options.target.getValue();
  pm.addPass(createCheckTargetPass({target, /*gpu=*/false}));
  addVectorStage(pm, options, target);
  pm.addPass(createConvertLinalgToLoopsPass());
  pm.addPass(createLowerReportsPass({target}));
  pm.addPass(createOptimizeForCPUPass({target}));
  addAddressLowering(pm);
  pm.addPass(createDistributeToThreadsPass({options.threads}));
  addHostLowering(pm, options);
}
