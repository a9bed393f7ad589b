//===- CheckTarget.cpp - The right pipeline for a target ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The function that builds a pipeline has no way to report an error. So the
// CPU's and the GPU's pipelines start with this pass, which changes no IR and
// refuses a target that is misspelled or is for the other one.
//
//===----------------------------------------------------------------------===//

#include "rowq/Codegen/Passes.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_CHECKTARGETPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

namespace {
struct CheckTarget : rowq::impl::CheckTargetPassBase<CheckTarget> {
  using Base::Base;
  void runOnOperation() override {
    markAllAnalysesPreserved();
    FailureOr<Target> parsed = parseTarget(getOperation(), target);
    if (failed(parsed))
      return signalPassFailure();
    if (gpu == (parsed->kind != Target::Kind::CPU))
      return;
    emitError(getOperation()->getLoc())
        << "the target '" << target << "' is not a " << (gpu ? "GPU" : "CPU")
        << "; use --rowq-lower-to-" << (gpu ? "cpu" : "gpu");
    signalPassFailure();
  }
};
} // namespace
