//===- CheckLoops.cpp - Notice a driver that cuts loops short -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Lavapipe gives each thread 65,535 iterations in all, and after those silently
// leaves every loop at once. The result would be wrong with no sign of it. So a
// kernel with loops ends with one more, whose second iteration must run:
//
//   %last = scf.for %i = 0 to 2 { scf.yield %i }
//   scf.if (%last == 0) { rowq_kernel.report 12() }
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "rowq/Codegen/SPIRV/Passes.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/ScalarBuilder.h"
#include "rowq/Support/Fault.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_CHECKLOOPSPASS
#include "rowq/Codegen/SPIRV/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

static bool hasLoop(Block &body) {
  return body.walk([](LoopLikeOpInterface) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

namespace {
struct CheckLoops : rowq::impl::CheckLoopsPassBase<CheckLoops> {
  void runOnOperation() override {
    for (Operation *op : kernel::getKernels(getOperation())) {
      Block &body = op->getRegion(0).front();
      if (!hasLoop(body))
        continue;
      // The grid's depth is 1, which the driver cannot know.
      ScalarBuilder b(body.getTerminator());
      Value two = b.add(gpu::GridDimOp::create(b, gpu::Dimension::z), 1);
      Value last = b.loop(0, two, 1, b.index(0), [](Value step, ValueRange) {
        return Values{step};
      })[0];
      b.reportIf(b.eq(last, 0), Fault::LoopLimit, {});
    }
  }
};
} // namespace
