//===- DriverFaults.h - Forms that drivers get wrong ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CODEGEN_SPIRV_DRIVERFAULTS_H
#define ROWQ_LIB_CODEGEN_SPIRV_DRIVERFAULTS_H

namespace mlir {
class Operation;
} // namespace mlir

namespace mlir::rowq {

/// These rewrite valid code that a Vulkan driver was seen to miscompile, before
/// and after the conversion to SPIR-V. They change no value.
void avoidDriverFaultsInArith(Operation *root);
void avoidDriverFaultsInSPIRV(Operation *root);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CODEGEN_SPIRV_DRIVERFAULTS_H
