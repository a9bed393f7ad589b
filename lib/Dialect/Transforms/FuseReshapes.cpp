//===- FuseReshapes.cpp - Turns reshapes into blocks ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Frontends without blocks spell groups by giving them a dimension of their
// own: reshape [rows, columns] to [rows, groups, size], dequantize with a scale
// of the shape [rows, groups, 1], and reshape back.

#include "Dequantization.h"
#include "Formats.h"
#include "Reshapes.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "rowq/Dialect/IR/RowQOps.h"
#include "rowq/Dialect/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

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
  auto isOtherUse = [&](Operation *user) {
    return user != op && !isa<tensor::DimOp>(user);
  };
  if (!dequantize || llvm::any_of(dequantize->getUsers(), isOtherUse) ||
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

/// Moves the collapse of groups with a bias up to their dequantize. The sum
/// then reads its bias at `column floordiv size`.
static LogicalResult collapseBeforeBias(tensor::CollapseShapeOp op,
                                        PatternRewriter &rewriter) {
  Value sum = op.getSrc();
  auto found = Bias::match(Element(sum), [&](const Element &side) {
    Value values = side.getSourceLike(sum);
    return values && values.hasOneUse() && values.getDefiningOp<DequantizeOp>();
  });
  SmallVector<ReassociationIndices> groups = op.getReassociationIndices();
  if (!found || !sum.hasOneUse() || groups.size() != 2 ||
      groups.front().size() != 1 || op.getResultType().getEncoding())
    return rewriter.notifyMatchFailure(op, "not a table with a bias");
  const Bias &bias = found->second;
  FailureOr<SmallVector<int64_t>> block = bias.term.getBlock();
  ArrayRef<int64_t> inner = getShape(sum).drop_front();
  std::optional<int64_t> group =
      succeeded(block) && getRowSize(inner)
          ? collapseBlock(inner, ArrayRef(*block).drop_front())
          : std::nullopt;
  if (!group || block->front() != 1 ||
      !getRowSize(ArrayRef(bias.term.getShape()).drop_front()))
    return rewriter.notifyMatchFailure(op,
                                       "the bias is not one for each group");

  Location loc = op.getLoc();
  Value values = collapse(rewriter, loc, found->first.getSource(), groups);
  Value terms =
      collapse(rewriter, loc, bias.term.materialize(rewriter, loc), groups);
  AffineExpr row, column;
  bindDims(op.getContext(), row, column);
  AffineMap all = rewriter.getMultiDimIdentityMap(2);
  AffineMap shared = AffineMap::get(
      2, 0,
      {row, *group == kWholeDim ? rewriter.getAffineConstantExpr(0)
                                : column.floorDiv(*group)},
      op.getContext());
  Value empty = tensor::EmptyOp::create(
      rewriter, loc, tensor::getMixedSizes(rewriter, loc, values), bias.type);
  auto add = [&](OpBuilder &builder, Location, ValueRange x) {
    Value term = convertScalarToDtype(builder, loc, x[1], bias.type,
                                      /*isUnsignedCast=*/false);
    linalg::YieldOp::create(
        builder, loc,
        bias.isNegated ? Value(arith::SubFOp::create(builder, loc, x[0], term))
                       : arith::AddFOp::create(builder, loc, x[0], term));
  };
  auto moved = linalg::GenericOp::create(
      rewriter, loc, op.getType(), ValueRange{values, terms}, empty,
      ArrayRef{all, shared, all}, SmallVector(2, utils::IteratorType::parallel),
      add);
  replaceWithProducers(rewriter, op, moved.getResults());
  return success();
}

/// Moves a reshape of converted codes up past one step of their conversion, so
/// that a scale after it can meet them.
template <typename ReshapeOp>
static LogicalResult reshapeBeforeConversion(ReshapeOp op,
                                             PatternRewriter &rewriter) {
  Operation *step = op.getSrc().getDefiningOp();
  auto generic = dyn_cast_if_present<linalg::GenericOp>(step);
  if (!step || !isElementwise(step) || !step->hasOneUse() ||
      op.getResultType().getEncoding() ||
      llvm::none_of(op->getUsers(), isElementwise) ||
      !(Element(op).skipUnitReshapes() == Element(op)) ||
      !isConvertedCodes(op.getSrc()))
    return rewriter.notifyMatchFailure(op, "not on the way of a dequantize");
  if (step->getNumOperands() != (generic ? 2 : 1) ||
      (generic && (generic.hasIndexSemantics() ||
                   !generic.getRegionOutputArgs().front().use_empty() ||
                   !llvm::all_of(generic.getIndexingMapsArray(),
                                 std::mem_fn(&AffineMap::isIdentity)))) ||
      getShape(step->getOperand(0)) != getShape(op.getSrc()))
    return rewriter.notifyMatchFailure(op, "the step has other operands");

  Location loc = step->getLoc();
  RankedTensorType type = op.getResultType();
  SmallVector<Value> operands = op->getOperands();
  operands.front() = step->getOperand(0);
  Value input =
      mlir::clone(rewriter, op,
                  Type(type.clone(getElementTypeOrSelf(operands.front()))),
                  operands)
          ->getResult(0);
  if (!generic) {
    replaceWithProducers(
        rewriter, op,
        mlir::clone(rewriter, step, Type(type), input)->getResults());
    return success();
  }
  Value empty = tensor::EmptyOp::create(
      rewriter, loc, tensor::getMixedSizes(rewriter, loc, input),
      type.getElementType());
  auto moved = linalg::GenericOp::create(
      rewriter, loc, type, input, empty,
      SmallVector(2, rewriter.getMultiDimIdentityMap(type.getRank())),
      SmallVector(type.getRank(), utils::IteratorType::parallel));
  rewriter.cloneRegionBefore(generic.getRegion(), moved.getRegion(),
                             moved.getRegion().end());
  replaceWithProducers(rewriter, op, moved.getResults());
  return success();
}

void rowq::populateFuseReshapePatterns(RewritePatternSet &patterns) {
  patterns.add(reshapeBeforeConversion<tensor::CollapseShapeOp>);
  patterns.add(reshapeBeforeConversion<tensor::ExpandShapeOp>);
  patterns.add(collapseBeforeBias);
  patterns.add(fuseCollapse);
}
