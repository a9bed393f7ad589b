//===- Canonicalize.cpp - Static sizes through ops ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An op takes the source of a cast that only forgets sizes, and passes what it
// learns on to its results:
//
//   %0 = tensor.cast %x : tensor<4x8xi8> to tensor<?x8xi8>
//   %1 = rowq.dequantize <i8> %0, %s : (...) -> tensor<?x8xf32>
//
// becomes
//
//   %0 = rowq.dequantize <i8> %x, %s : (...) -> tensor<4x8xf32>
//   %1 = tensor.cast %0 : tensor<4x8xf32> to tensor<?x8xf32>
//
//===----------------------------------------------------------------------===//

#include "Shapes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

/// A static size may broadcast, or end in a short group, where a dynamic one is
/// reported. Either shows in the relations.
static bool hasSameRelations(ShapeRelationOpInterface a,
                             ShapeRelationOpInterface b) {
  SmallVector<DimRelation> left, right;
  a.getDimRelations(left);
  b.getDimRelations(right);
  return llvm::equal(left, right, [](const auto &x, const auto &y) {
    return x.factor == y.factor && x.excess == y.excess;
  });
}

/// What a verifier asks of a static size beyond its relations.
static bool hasValidSizes(Operation *op) {
  auto topK = dyn_cast<ScaledTopKOp>(op);
  if (!topK)
    return true;
  int64_t rows = topK.getTable().getType().getDimSize(0);
  return ShapedType::isDynamic(rows) ||
         (rows >= topK.getKAttr().getInt() && rows <= kMaxRankedRows);
}

namespace {
struct FoldCasts : OpInterfaceRewritePattern<ShapeRelationOpInterface> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(ShapeRelationOpInterface op,
                                PatternRewriter &rewriter) const override {
    SmallVector<Value> operands(op->getOperands());
    for (Value &operand : operands)
      if (auto source = operand.getDefiningOp<tensor::CastOp>();
          tensor::canFoldIntoConsumerOp(source))
        operand = source.getSource();
    if (llvm::equal(operands, op->getOperands()))
      return rewriter.notifyMatchFailure(op, "no cast forgets a size");

    OwningOpRef<ShapeRelationOpInterface> refined =
        cast<ShapeRelationOpInterface>(op->clone());
    (*refined)->setOperands(operands);
    auto shapes = inferShapes(*refined, nullptr);
    if (failed(shapes) || !hasValidSizes(*refined) ||
        !hasSameRelations(op, *refined))
      return rewriter.notifyMatchFailure(
          op, "the static sizes would not be checked as the dynamic ones are");

    for (auto [result, shape] : llvm::zip((*refined)->getResults(), *shapes))
      result.setType(getTensorType(result).clone(shape));
    SmallVector<Value> results(
        rewriter.insert(refined.release())->getResults());
    for (auto [result, type] : llvm::zip_equal(results, op->getResultTypes()))
      result = rewriter.createOrFold<tensor::CastOp>(op.getLoc(), type, result);
    rewriter.replaceOp(op, results);
    return success();
  }
};
} // namespace

void RowQDialect::getCanonicalizationPatterns(
    RewritePatternSet &patterns) const {
  patterns.add<FoldCasts>(getContext());
}
