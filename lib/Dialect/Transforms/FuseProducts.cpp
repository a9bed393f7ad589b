//===- FuseProducts.cpp - Fuses the ops around a product ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A product takes in what a bag does, and also a dequantize of its query:
//
//   %x = rowq.dequantize <i8> %x8, %sx block [1, ?]
//   rowq.scaled_matmul %table ... query(%x)
//
// becomes
//
//   rowq.scaled_matmul %table ... query(%x8) dequantize <i8> (%sx)
//
// Frontends flatten a batch of queries to a matrix and reshape the scores back.
// That reshape moves to the query, where it undoes the other, so that the ops
// after it become the product's neighbours.

#include "Product.h"
#include "SpelledTable.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "rowq/Dialect/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

/// Whether `op` has one scale, or one for each vector along its last dimension.
static bool isPerTokenOrTensor(DequantizeOp op) {
  std::optional<ArrayRef<int64_t>> block = op.getBlock();
  if (!block)
    return true;
  ArrayRef<int64_t> shape = op.getType().getShape();
  return op.getScale().getType().getShape().back() == 1 &&
         llvm::all_of_zip(
             block->drop_back(), shape.drop_back(),
             [](int64_t step, int64_t size) { return step == 1 || size == 1; });
}

LogicalResult rowq::detail::absorbProducer(Product::Query &query,
                                           const Table &table, Refuse refuse) {
  Element floats(query.data);
  if (Value narrow = skipWidening(floats).getSourceLike(query.data);
      narrow && getElementTypeOrSelf(narrow) != floats.getType()) {
    query.data = narrow;
    return success();
  }
  auto op = query.data.getDefiningOp<DequantizeOp>();
  if (!op)
    return refuse("the query is not made by a dequantize");
  if (!floats.getType().isF32())
    return refuse("the dequantized query is rounded to 16 bits");
  if (getBitWidth(op.getCode()) != 8)
    return refuse("the query's codes are not 8 bits each");
  if (query.precision != Precision::Float32)
    return refuse("the query is to be rounded again");
  if (!isPerTokenOrTensor(op))
    return refuse("the query is not quantized per token or per tensor");
  if (ShapedType::isDynamic(op.getInput().getType().getShape().back()))
    return refuse("the query's codes have a dynamic width");
  if (op.getZeroPoint() &&
      (!isInteger(op.getCode()) ||
       !isa<IntegerType>(getElementTypeOrSelf(op.getZeroPoint()))))
    return refuse("the query's codes and zero point are not both integers");
  if (!hasZeroPointInRange(op))
    return refuse("a zero point may lie outside the range of the codes");
  // A shared parameter equates the two sizes, which would change the result's.
  auto isShared = [&](Value param) {
    return param && cast<ShapedType>(param.getType()).getRank() > 0 &&
           llvm::is_contained({table.scale, table.zeroPoint, table.bias},
                              param);
  };
  if ((isShared(op.getScale()) || isShared(op.getZeroPoint())) &&
      op.getType().getDimSize(0) !=
          cast<ShapedType>(table.data.getType()).getDimSize(0))
    return refuse("a parameter is also the table's, which has another size");
  query = {op.getInput(), op.getScale(), op.getZeroPoint(), op.getCodeAttr()};
  return success();
}

/// Takes in one neighbour at a time; the driver comes back for the next.
static LogicalResult fuseNeighbour(ScaledMatmulOp op,
                                   PatternRewriter &rewriter) {
  auto refuse = [&](const Twine &reason) {
    return rewriter.notifyMatchFailure(op, reason);
  };
  Product product = Product::get(op);
  // An addend would have to be gathered with the rows.
  Value *rows = product.rows || product.addend ? nullptr : &product.rows;
  Operation *replaced = op;
  if (failed(absorbSpelling(rewriter, op.getLoc(), product.table, rows)) &&
      (product.table.isPlain() ||
       failed(absorbProducer(product.table, refuse))) &&
      failed(absorbProducer(product.query, product.table, refuse))) {
    if (failed(absorbUser(product.output, op, refuse)))
      return failure();
    // The user's other operands may be defined after the product.
    replaced = *op->user_begin();
    rewriter.setInsertionPoint(replaced);
  }
  replaceWithProducers(rewriter, replaced,
                       product.create(rewriter, op.getLoc())->getResults());
  return success();
}

/// Reshapes `value`, a query or its parameter, as `reshape` does the scores.
template <typename ReshapeOp>
static Value reshapeLike(OpBuilder &builder, ReshapeOp reshape, Value value) {
  if (!value || cast<ShapedType>(value.getType()).getRank() == 0)
    return value;
  auto type = cast<RankedTensorType>(value.getType());
  auto withOwnWidth = [&](RankedTensorType scores) {
    SmallVector<int64_t> shape(scores.getShape());
    shape.back() = type.getShape().back();
    return type.clone(shape);
  };
  Location loc = reshape.getLoc();
  value = castToShape(builder, loc, value,
                      withOwnWidth(reshape.getSrcType()).getShape());
  type = withOwnWidth(reshape.getResultType());
  if constexpr (std::is_same_v<ReshapeOp, tensor::CollapseShapeOp>) {
    return builder.createOrFold<ReshapeOp>(loc, type, value,
                                           reshape.getReassociationIndices());
  } else {
    SmallVector<OpFoldResult> sizes = reshape.getMixedOutputShape();
    sizes.back() = builder.getIndexAttr(type.getShape().back());
    return builder.createOrFold<ReshapeOp>(
        loc, type, value, reshape.getReassociationIndices(), sizes);
  }
}

template <typename ReshapeOp>
static LogicalResult reshapeQuery(ReshapeOp reshape,
                                  PatternRewriter &rewriter) {
  auto op = reshape.getSrc().template getDefiningOp<ScaledMatmulOp>();
  if (!op || !op->hasOneUse() || op->getBlock() != reshape->getBlock())
    return rewriter.notifyMatchFailure(reshape,
                                       "not the only use of a product");
  RankedTensorType type = reshape.getResultType();
  SmallVector<ReassociationIndices, 4> groups =
      reshape.getReassociationIndices();
  if (groups.empty() || groups.back().size() != 1 ||
      type.getRank() > kMaxRank || type.getEncoding())
    return rewriter.notifyMatchFailure(
        reshape, "the last dimension is not left as it is");
  Product product = Product::get(op);
  for (Value *value :
       {&product.query.data, &product.query.scale, &product.query.zeroPoint})
    *value = reshapeLike(rewriter, reshape, *value);
  product.output.type = type;
  replaceWithProducers(rewriter, reshape,
                       product.create(rewriter, op.getLoc())->getResults());
  return success();
}

void rowq::populateFuseProductPatterns(RewritePatternSet &patterns) {
  patterns.add(fuseNeighbour);
  patterns.add(reshapeQuery<tensor::CollapseShapeOp>);
  patterns.add(reshapeQuery<tensor::ExpandShapeOp>);
  populateFuseScoresPatterns(patterns);
}
