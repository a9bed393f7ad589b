//===- DeviceImages.h - Images that LLVM alone cannot make ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_COMPILER_DEVICEIMAGES_H
#define ROWQ_LIB_COMPILER_DEVICEIMAGES_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "rowq/Compiler/Compiler.h"

namespace mlir::rowq {

/// The SPIR-V in `module`: a binary, or as assembly its MLIR.
FailureOr<std::string> emitSPIRV(gpu::GPUModuleOp module, Stage stage);

/// How a Vulkan runtime calls the kernels in `module`, as JSON.
StringRef getDescription(gpu::GPUModuleOp module);

/// Makes a code object that ROCm can load out of a relocatable one, with LLD.
FailureOr<std::string> linkCodeObject(Location loc, StringRef object);

} // namespace mlir::rowq

#endif // ROWQ_LIB_COMPILER_DEVICEIMAGES_H
