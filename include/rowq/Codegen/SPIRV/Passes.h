//===- Passes.h - Passes from GPU kernels to SPIR-V -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_CODEGEN_SPIRV_PASSES_H
#define ROWQ_CODEGEN_SPIRV_PASSES_H

#include "mlir/Pass/Pass.h"

namespace mlir {
class ModuleOp;
namespace gpu {
class GPUModuleOp;
} // namespace gpu
} // namespace mlir

namespace mlir::rowq {

#define GEN_PASS_DECL
#include "rowq/Codegen/SPIRV/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "rowq/Codegen/SPIRV/Passes.h.inc"

/// On a kernel, its workgroup size, bindings and push constants.
inline constexpr StringLiteral kInterfaceAttr = "rowq_kernel.interface";
/// On a GPU module, all that a runtime needs to know, as JSON.
inline constexpr StringLiteral kDescriptionAttr = "rowq_kernel.description";

} // namespace mlir::rowq

#endif // ROWQ_CODEGEN_SPIRV_PASSES_H
