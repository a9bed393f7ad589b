//===- RowQToLinalg.cpp - From rowq to linalg -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Lowerings.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "rowq/Conversion/RowQToLinalg/Passes.h"

namespace mlir::rowq {
#define GEN_PASS_DEF_CONVERTROWQTOLINALGPASS
#include "rowq/Conversion/RowQToLinalg/Passes.h.inc"
} // namespace mlir::rowq

using namespace mlir;
using namespace mlir::rowq;

namespace {
template <typename Op>
struct Lower : OpRewritePattern<Op> {
  using OpRewritePattern<Op>::OpRewritePattern;

  LogicalResult matchAndRewrite(Op op,
                                PatternRewriter &rewriter) const override {
    TileBuilder b(op, rewriter.getListener());
    Values outputs = b.createOutputs(op);
    Values results = lower(b, op, outputs);
    for (auto [result, output] : llvm::zip_equal(results, outputs))
      result = b.reshapeLike(result, output);
    rewriter.replaceOp(op, results);
    return success();
  }
};

struct ConvertRowQToLinalg
    : rowq::impl::ConvertRowQToLinalgPassBase<ConvertRowQToLinalg> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    populateRowQToLinalgPatterns(patterns);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};
} // namespace

void rowq::populateRowQToLinalgPatterns(RewritePatternSet &patterns) {
  patterns.add<Lower<QuantizeOp>, Lower<DequantizeOp>, Lower<MulOp>,
               Lower<MulScalarOp>, Lower<ChooseQParamsOp>,
               Lower<DynamicQuantizeOp>, Lower<QuantizeRowwiseOp>,
               Lower<DequantizeRowwiseOp>, Lower<PackRowsOp>,
               Lower<UnpackRowsOp>, Lower<RepackRowsOp>, Lower<EmbeddingBagOp>,
               Lower<ScaledEmbeddingBagOp>, Lower<BatchedEmbeddingBagOp>,
               Lower<ScaledMatmulOp>, Lower<ScaledTopKOp>>(
      patterns.getContext());
}
