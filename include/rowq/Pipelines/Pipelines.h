//===- Pipelines.h - From rowq ops to each stage ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_PIPELINES_PIPELINES_H
#define ROWQ_PIPELINES_PIPELINES_H

#include "mlir/Pass/PassOptions.h"

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace mlir::rowq {

struct LoweringOptions : PassPipelineOptions<LoweringOptions> {
  Option<std::string> target{
      *this, "target",
      llvm::cl::desc("What to compile for, as in rowq-compile (default: cpu, "
                     "cuda:sm_90 for --rowq-lower-to-gpu, and no target for "
                     "--rowq-lower-to-linalg)")};
  Option<bool> fuse{*this, "fuse", llvm::cl::desc("Run --rowq-fuse first"),
                    llvm::cl::init(true)};
  Option<bool> entryPoints{
      *this, "entry-points",
      llvm::cl::desc("Give public functions the calling convention of RowQ's "
                     "runtime, in place of upstream's for memrefs"),
      llvm::cl::init(false)};
  Option<bool> threads{*this, "threads",
                       llvm::cl::desc("Run CPU kernels on OpenMP threads"),
                       llvm::cl::init(true)};
  Option<bool> standalone{
      *this, "standalone",
      llvm::cl::desc(
          "Let CPU entry points call the C library, not the runtime"),
      llvm::cl::init(false)};
  ListOption<std::string> tunings{
      *this, "tunings", llvm::cl::desc("As for --rowq-apply-tunings")};
};

// Each starts from unfused rowq ops, and runs on a module.

/// Leaves upstream dialects only. Without a target that is linalg on whole
/// tensors, and with one linalg on its tiles, in `scf.forall`.
void buildLowerToLinalgPipeline(OpPassManager &pm,
                                const LoweringOptions &options);

/// Leaves kernels of vector loads and stores on buffers.
void buildLowerToVectorPipeline(OpPassManager &pm,
                                const LoweringOptions &options);

/// Leaves the LLVM and OpenMP dialects.
void buildLowerToCPUPipeline(OpPassManager &pm, const LoweringOptions &options);

/// Leaves one GPU module in the device's dialect, and host code that launches
/// its kernels. With entry points, that is in the LLVM dialect.
void buildLowerToGPUPipeline(OpPassManager &pm, const LoweringOptions &options);

void registerLoweringPipelines();

} // namespace mlir::rowq

#endif // ROWQ_PIPELINES_PIPELINES_H
