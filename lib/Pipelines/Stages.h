//===- Stages.h - Parts that pipelines share --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_PIPELINES_STAGES_H
#define ROWQ_LIB_PIPELINES_STAGES_H

#include "mlir/Pass/PassManager.h"
#include "rowq/Pipelines/Pipelines.h"

namespace mlir::rowq {

/// The vector pipeline, for `target` whatever `options` says.
void addVectorStage(OpPassManager &pm, const LoweringOptions &options,
                    StringRef target);

void addCleanup(OpPassManager &pm);

/// Leaves no views or affine ops, only address arithmetic.
void addAddressLowering(OpPassManager &pm);

struct Target;

// These take outlined kernels to a device's dialect.
void addROCmLowering(OpPassManager &pm, const Target &target);
void addVulkanLowering(OpPassManager &pm, const Target &target);

/// Takes host code from loops on buffers to the LLVM dialect.
void addHostLowering(OpPassManager &pm, const LoweringOptions &options);

} // namespace mlir::rowq

#endif // ROWQ_LIB_PIPELINES_STAGES_H
