//===- GPU.cpp - From vectors to GPU kernels ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Stages.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Codegen/SPIRV/Passes.h"
#include "rowq/Kernel/ScalarBuilder.h"

using namespace mlir;
using namespace mlir::rowq;

namespace {
/// Without entry points a kernel has no fault record, so it asserts. Only CUDA
/// has assertions: an AMD kernel traps instead, and a shader cannot stop.
struct LowerKernelAsserts
    : PassWrapper<LowerKernelAsserts, OperationPass<gpu::GPUModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerKernelAsserts)

  explicit LowerKernelAsserts(bool canTrap) : canTrap(canTrap) {}

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<LLVM::LLVMDialect, scf::SCFDialect>();
  }

  void runOnOperation() override {
    WalkResult result = getOperation().walk([&](cf::AssertOp op) -> WalkResult {
      if (!canTrap)
        return emitError(op.getLoc(),
                         "a Vulkan kernel can report a fault only through an "
                         "entry point: add the option 'entry-points' to "
                         "rowq-lower-to-gpu");
      ScalarBuilder b(op);
      b.when(b.bitNot(op.getArg()), [&] { LLVM::Trap::create(b); });
      op.erase();
      return WalkResult::advance();
    });
    if (result.wasInterrupted())
      signalPassFailure();
  }

  bool canTrap;
};
} // namespace

static void addNVVMLowering(OpPassManager &device) {
  device.addPass(createExpandFloatsPass({/*bf16=*/false}));
  device.addPass(createConvertVectorToLLVMPass());
  device.addPass(createSCFToControlFlowPass());
  device.addPass(createConvertToNVVMPass());
  device.addPass(createReconcileUnrealizedCastsPass());
}

void rowq::buildLowerToGPUPipeline(OpPassManager &pm,
                                   const LoweringOptions &options) {
  std::string name =
      options.target.empty() ? "cuda:sm_90" : options.target.getValue();
  // The passes report a target that is bad.
  Target target =
      llvm::expectedToOptional(Target::parse(name)).value_or(Target());

  addVectorStage(pm, options, name);
  pm.addPass(createFormKernelsPass());
  if (target.kind == Target::Kind::Vulkan && !target.hasFeature("long-loops"))
    pm.addPass(createCheckLoopsPass());
  pm.addPass(createLowerReportsPass());
  pm.addPass(createDistributeToLanesPass({target.subgroupSize}));
  pm.addPass(createOutlineKernelsPass());
  addAddressLowering(pm);

  OpPassManager &device = pm.nest<gpu::GPUModuleOp>();
  device.addPass(createOptimizeForGPUPass({name}));
  addCleanup(device);
  bool canTrap = target.kind == Target::Kind::ROCm;
  if (!options.entryPoints && (canTrap || target.kind == Target::Kind::Vulkan))
    device.addPass(std::make_unique<LowerKernelAsserts>(canTrap));
  if (target.kind == Target::Kind::Vulkan) {
    addVulkanLowering(pm, target);
  } else if (target.kind == Target::Kind::ROCm) {
    addROCmLowering(pm, target);
  } else {
    addNVVMLowering(device);
    pm.addPass(createSpecializeAlignmentPass());
  }

  if (options.entryPoints)
    addHostLowering(pm, options);
}
