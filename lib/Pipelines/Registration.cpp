//===- Registration.cpp - Dialects, passes and pipelines ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rowq/Pipelines/Registration.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/OpenMP/OpenMPToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Codegen/SPIRV/Passes.h"
#include "rowq/Conversion/QuantToRowQ/Passes.h"
#include "rowq/Conversion/RowQToLinalg/Passes.h"
#include "rowq/Dialect/IR/RowQDialect.h"
#include "rowq/Dialect/Tiling/TilingInterfaceImpl.h"
#include "rowq/Dialect/Transforms/Passes.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Pipelines/Pipelines.h"

#include <mutex>

using namespace mlir;

void rowq::registerCompilerDialects(DialectRegistry &registry) {
  registry.insert<RowQDialect, kernel::KernelDialect>();
  registerTilingInterfaceExternalModels(registry);
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerBuiltinDialectTranslation(registry);
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
  registerOpenMPDialectTranslation(registry);
  registerROCDLDialectTranslation(registry);
}

void rowq::registerPassesAndPipelines() {
  static std::once_flag once;
  std::call_once(once, [] {
    registerRowQFromQuantPasses();
    registerRowQTransformsPasses();
    registerRowQToLinalgPasses();
    registerRowQCodegenPasses();
    registerRowQSPIRVPasses();
    registerLoweringPipelines();
  });
}
