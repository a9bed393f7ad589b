//===- FuseBags.cpp - Fuses the ops on either side of a bag ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A bag takes in the ops that make its table and convert its result:
//
//   %t = rowq.dequantize <i8> %codes, %s
//   %y = rowq.embedding_bag <sum> %t indices(%i)
//   rowq.quantize <u8> %y, %so
//
// becomes
//
//   rowq.scaled_embedding_bag <sum> %codes code <i8> scale(%s) indices(%i)
//       quantize <u8> (%so)

#include "Bag.h"
#include "SpelledTable.h"
#include "rowq/Dialect/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

namespace {
/// Takes in one neighbour at a time; the driver comes back for the next.
template <typename BagOp>
struct FuseIntoBag final : OpRewritePattern<BagOp> {
  using OpRewritePattern<BagOp>::OpRewritePattern;

  LogicalResult matchAndRewrite(BagOp op,
                                PatternRewriter &rewriter) const override {
    auto refuse = [&](const Twine &reason) {
      return rewriter.notifyMatchFailure(op, reason);
    };
    Bag bag = *Bag::get(op);
    Operation *replaced = op;
    if (failed(absorbProducer(bag.table, refuse)) &&
        failed(absorbSpelling(rewriter, op.getLoc(), bag.table))) {
      if (failed(absorbUser(bag.output, op, refuse)))
        return failure();
      // The user's other operands may be defined after the bag.
      replaced = *op->user_begin();
      rewriter.setInsertionPoint(replaced);
    }
    replaceWithProducers(rewriter, replaced,
                         bag.create(rewriter, op.getLoc())->getResults());
    return success();
  }
};
} // namespace

void rowq::populateFuseBagPatterns(RewritePatternSet &patterns) {
  patterns.add<FuseIntoBag<EmbeddingBagOp>, FuseIntoBag<ScaledEmbeddingBagOp>>(
      patterns.getContext());
}
