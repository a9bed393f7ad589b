//===- FuseReshapes.cpp - Turns reshapes into blocks ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Frontends without blocks spell groups by giving them a dimension of their
// own: reshape [rows, columns] to [rows, groups, size], dequantize with a scale
// of the shape [rows, groups, 1], and reshape back.

#include "Rewriting.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "rowq/Dialect/IR/RowQOps.h"
#include "rowq/Dialect/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

/// The block size in a dimension that is collapsed from ones with `sizes` and
/// `block`, if each block is one run of it.
static std::optional<int64_t> collapseBlock(ArrayRef<int64_t> sizes,
                                            ArrayRef<int64_t> block) {
  if (llvm::all_of(block, [](int64_t size) { return size == kWholeDim; }))
    return kWholeDim;
  // A short group would end up between whole ones.
  if (block.size() > 1 && block.back() != kWholeDim &&
      sizes.back() % block.back() != 0)
    return std::nullopt;
  int64_t run = 1;
  for (; block.back() == kWholeDim; block = block.drop_back())
    run *= sizes.consume_back();
  if (block.back() > kMaxColumns / run ||
      !llvm::all_of(block.drop_back(), [](int64_t size) { return size == 1; }))
    return std::nullopt;
  return run * block.back();
}

/// Dynamic sizes that disagree must still do so once they are multiplied out.
static bool hasStaticInnerSizes(Value value,
                                ArrayRef<ReassociationIndices> groups) {
  ArrayRef<int64_t> shape = cast<ShapedType>(value.getType()).getShape();
  return shape.empty() || llvm::all_of(groups, [&](ArrayRef<int64_t> group) {
           return llvm::all_of(group.drop_front(),
                               [&](int64_t dim) { return shape[dim] > 0; });
         });
}

static Value collapse(OpBuilder &builder, Location loc, Value value,
                      ArrayRef<ReassociationIndices> groups) {
  if (!value || cast<ShapedType>(value.getType()).getRank() == 0)
    return value;
  // This folds with the `tensor.expand_shape` that it undoes.
  return builder.createOrFold<tensor::CollapseShapeOp>(loc, value, groups);
}

static LogicalResult fuseCollapse(tensor::CollapseShapeOp op,
                                  PatternRewriter &rewriter) {
  auto dequantize = op.getSrc().getDefiningOp<DequantizeOp>();
  if (!dequantize || !dequantize->hasOneUse() ||
      dequantize->getBlock() != op->getBlock())
    return rewriter.notifyMatchFailure(op, "not the only use of a dequantize");
  SmallVector<ReassociationIndices> groups = op.getReassociationIndices();
  ArrayRef<int64_t> shape = dequantize.getInput().getType().getShape();
  if (groups.empty() || shape != dequantize.getType().getShape() ||
      op.getResultType().getEncoding() ||
      !llvm::all_of(dequantize->getOperands(), [&](Value operand) {
        return hasStaticInnerSizes(operand, groups);
      }))
    return rewriter.notifyMatchFailure(op, "the inner sizes are not static");

  DenseI64ArrayAttr blockAttr;
  if (std::optional<ArrayRef<int64_t>> block = dequantize.getBlock()) {
    SmallVector<int64_t> sizes;
    for (ArrayRef<int64_t> group : groups) {
      std::optional<int64_t> size =
          collapseBlock(shape.slice(group.front(), group.size()),
                        block->slice(group.front(), group.size()));
      if (!size)
        return rewriter.notifyMatchFailure(op, "the blocks would be strided");
      sizes.push_back(*size);
    }
    blockAttr = rewriter.getDenseI64ArrayAttr(sizes);
  }

  Location loc = dequantize.getLoc();
  Value codes = collapse(rewriter, loc, dequantize.getInput(), groups);
  Value scale = collapse(rewriter, loc, dequantize.getScale(), groups);
  Value zeroPoint = collapse(rewriter, loc, dequantize.getZeroPoint(), groups);
  Value fused =
      DequantizeOp::create(rewriter, loc, op.getType(), codes, scale, zeroPoint,
                           dequantize.getCode(), blockAttr);
  replaceWithProducers(rewriter, op, fused);
  return success();
}

void rowq::populateFuseReshapePatterns(RewritePatternSet &patterns) {
  patterns.add(fuseCollapse);
}
