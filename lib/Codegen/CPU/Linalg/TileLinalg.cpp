//===- TileLinalg.cpp - Kernels for other dialects' linalg ops ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Linalg ops are put into groups, and each group becomes one kernel on vectors
// that stores only the results of its last op:
//
//   %t = linalg.transpose ins(%w)
//   %p = linalg.matmul ins(%x, %t)        ->   %y = scf.forall ... {
//   %y = linalg.generic ins(%p, %bias)                math.fma ... }
//
// A group that starts from the rows of a lookup joins the lookup's kernel.
// Upstream's fusion is of elementwise ops alone, or else of tiles that are
// still tensors. Here a group is evaluated a vector at a time, so that one
// walk fuses, tiles and vectorizes it, and what lies between stays in
// registers.
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "rowq/Codegen/Passes.h"
#include "rowq/Kernel/KernelOps.h"
#include "rowq/Kernel/RowLoop.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_TILELINALGPASS
#include "rowq/Codegen/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

static void buildKernels(Operation *root, const LinalgTiling &tiling) {
  KnownSizes sizes(root);
  std::deque<Group> groups = formGroups(root, tiling);
  if (groups.empty())
    return;
  SmallVector<Operation *> old;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<linalg::LinalgOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
            op))
      old.push_back(op);
    return isa<linalg::LinalgOp, scf::ForallOp>(op) ? WalkResult::skip()
                                                    : WalkResult::advance();
  });

  // The last group comes first, so each finds its members as they were.
  DenseSet<Operation *> replaced;
  for (const Group &group : groups) {
    group.root->replaceAllUsesWith(KernelBuilder(group, sizes, tiling).build());
    replaced.insert(group.root);
  }
  for (Operation *op : llvm::reverse(old))
    if (replaced.contains(op) || isOpTriviallyDead(op))
      op->erase();
}

namespace {
struct TileLinalg : rowq::impl::TileLinalgPassBase<TileLinalg> {
  using Base::Base;

  void runOnOperation() override {
    Operation *root = getOperation();
    FailureOr<Target> parsed = parseTarget(root, target);
    if (failed(parsed))
      return signalPassFailure();
    if (parsed->kind == Target::Kind::CPU)
      buildKernels(root, LinalgTiling::get(*parsed));
    for (scf::ForOp loop : getRowLoops(root))
      loop->removeDiscardableAttr(kernel::kRowLoopAttr);
  }
};
} // namespace
