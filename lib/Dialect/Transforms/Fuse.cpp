//===- Fuse.cpp - The rowq-fuse pass --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A framework dequantizes a whole table and then looks a few rows up in it.
// Fused, only those rows are decoded, and the table of floats is never built:
//
//   %table = rowq.dequantize <i8> %codes, %scale
//   %y = rowq.embedding_bag <sum> %table indices(%i) offsets(%o)
// ->
//   %y = rowq.scaled_embedding_bag <sum> %codes code <i8> scale(%scale) ...
//
// The Raise*.cpp files find rowq's ops in linalg and arith, and the Fuse*.cpp
// files merge them. All their patterns run in one worklist, since each kind
// makes work for the other. A matcher that gives up says why through a
// callback, so that the remarks come from the code that made the decision.
//
//===----------------------------------------------------------------------===//

#include "Remarks.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "rowq/Dialect/Transforms/Passes.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_FUSEPASS
#include "rowq/Dialect/Transforms/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

static bool isRowQOp(Operation *op) {
  return op && isa_and_present<RowQDialect>(op->getDialect());
}

/// A query for its size must not keep a tensor from being fused away.
static LogicalResult resolveDim(tensor::DimOp op, PatternRewriter &rewriter) {
  auto result = dyn_cast<OpResult>(op.getSource());
  std::optional<int64_t> dim = op.getConstantIndex();
  if (!result || !isRowQOp(result.getOwner()) || !dim || *dim < 0 ||
      *dim >= op.getSource().getType().getRank())
    return rewriter.notifyMatchFailure(op, "not a size of a rowq result");
  FailureOr<OpFoldResult> size = reifyDimOfResult(
      rewriter, result.getOwner(), static_cast<int>(result.getResultNumber()),
      static_cast<int>(*dim));
  rewriter.replaceOp(
      op, getValueOrCreateConstantIndexOp(rewriter, op.getLoc(), *size));
  return success();
}

void rowq::populateFusePatterns(RewritePatternSet &patterns) {
  populateRaiseDequantizePatterns(patterns);
  populateRaiseEmbeddingBagPatterns(patterns);
  populateRaiseGatherPatterns(patterns);
  populateRaisePoolingPatterns(patterns);
  populateRaiseContractionPatterns(patterns);
  populateRaiseQuantizePatterns(patterns);
  populateFuseGatherPatterns(patterns);
  populateFuseReshapePatterns(patterns);
  populateFuseBagPatterns(patterns);
  populateFuseProductPatterns(patterns);
  populateBatchBagPatterns(patterns);
  populateFuseQuantizePatterns(patterns);
  populateFuseMulPatterns(patterns);
  patterns.add(resolveDim);
}

namespace {
struct NewOps final : RewriterBase::Listener {
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    ops.insert(op);
  }
  void notifyOperationErased(Operation *op) override { ops.erase(op); }

  DenseSet<Operation *> ops;
};

struct FusePass final : rowq::impl::FusePassBase<FusePass> {
  using Base::Base;

  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet set(context);
    populateFusePatterns(set);
    patterns = std::move(set);
    return success();
  }

  void runOnOperation() override {
    NewOps created;
    if (failed(applyPatterns(created)))
      return signalPassFailure();
    getOperation()->walk([&](Operation *op) {
      if (remarks)
        emitRemarks(op, created.ops.contains(op));
      else
        emitRemarksOnCopies(op);
    });
  }

private:
  /// Unlike a run over the whole region, this leaves unrelated ops as they are.
  LogicalResult applyPatterns(NewOps &created) {
    SmallVector<Operation *> roots;
    getOperation()->walk([&](Operation *op) {
      if (op != getOperation() && !op->use_empty() &&
          (isa<tensor::DimOp>(op) ||
           llvm::any_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>)))
        roots.push_back(op);
    });
    // The driver starts from the back, and producers should come first.
    std::reverse(roots.begin(), roots.end());
    return applyOpPatternsGreedily(
        roots, patterns,
        GreedyRewriteConfig()
            .setStrictness(GreedyRewriteStrictness::ExistingAndNewOps)
            .enableFolding(false)
            .setListener(&created));
  }

  FrozenRewritePatternSet patterns;
};
} // namespace
