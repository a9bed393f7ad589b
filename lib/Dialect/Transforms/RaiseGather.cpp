//===- RaiseGather.cpp - Raises a gather of dequantized rows --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// torch-mlir spells an unpooled embedding as:
//
//   for position..., column:
//     assert indices[position] < rows(table)
//     assert indices[position] >= 0
//     result[position, column] = table[indices[position], column]
//
// For `table[indices]` it asserts nothing, and adds the number of rows to an
// index that is negative.

#include "SpelledTable.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"
#include "rowq/Dialect/IR/RowQOps.h"
#include "rowq/Dialect/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

/// Whether the loops are those of one tensor of indices, and then one more.
static bool hasGatherLoops(linalg::GenericOp op) {
  if (op.getNumResults() != 1 || op.getInputs().size() != 1 ||
      op.getNumLoops() == 0 || op.getNumLoops() > kMaxRank)
    return false;
  auto indices = dyn_cast<RankedTensorType>(op.getInputs().front().getType());
  AffineMap all =
      AffineMap::getMultiDimIdentityMap(op.getNumLoops(), op.getContext());
  return indices && !indices.getEncoding() &&
         (indices.getElementType().isSignlessInteger(32) ||
          indices.getElementType().isSignlessInteger(64)) &&
         llvm::equal(op.getIndexingMapsArray(),
                     std::array{all.dropResult(op.getNumLoops() - 1), all});
}

static bool isIndex(Value value, linalg::GenericOp op) {
  auto cast = value.getDefiningOp<arith::IndexCastOp>();
  return (cast ? cast.getIn() : value) == op.getBody()->getArgument(0);
}

static bool isRowCount(Value value, Value table) {
  auto dim = value.getDefiningOp<tensor::DimOp>();
  if (!dim) {
    int64_t rows = cast<ShapedType>(table.getType()).getDimSize(0);
    return ShapedType::isStatic(rows) && getConstantIntValue(value) == rows;
  }
  // These have as many rows as their first operand.
  while (table != dim.getSource() &&
         isa_and_present<DequantizeOp, DequantizeRowwiseOp, UnpackRowsOp>(
             table.getDefiningOp()))
    table = table.getDefiningOp()->getOperand(0);
  return table == dim.getSource() && dim.getConstantIndex() == 0;
}

/// The select of `index < 0 ? index + rows : index` that `value` is cast from.
static arith::SelectOp matchWrapping(Value value, linalg::GenericOp op) {
  auto cast = value.getDefiningOp<arith::IndexCastOp>();
  auto select = cast ? cast.getIn().getDefiningOp<arith::SelectOp>() : nullptr;
  Value index = op.getBody()->getArgument(0);
  auto test =
      select ? select.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
  auto add =
      select ? select.getTrueValue().getDefiningOp<arith::AddIOp>() : nullptr;
  bool wraps = test && add && select.getFalseValue() == index &&
               test.getPredicate() == arith::CmpIPredicate::slt &&
               test.getLhs() == index &&
               matchPattern(test.getRhs(), m_Zero()) && add.getLhs() == index &&
               matchPattern(add.getRhs(), m_Constant());
  return wraps ? select : nullptr;
}

/// Applies `select`, from the body of `op`, to each of its indices.
static Value wrapIndices(OpBuilder &builder, linalg::GenericOp op,
                         arith::SelectOp select) {
  Value indices = op.getInputs().front();
  Value empty = tensor::EmptyOp::create(
      builder, op.getLoc(),
      tensor::getMixedSizes(builder, op.getLoc(), indices), select.getType());
  auto build = [&](OpBuilder &inner, Location loc, ValueRange arguments) {
    IRMapping mapping;
    mapping.map(op.getBody()->getArgument(0), arguments.front());
    for (Value step : {select.getCondition(), select.getTrueValue()}) {
      inner.clone(*step.getDefiningOp()->getOperand(1).getDefiningOp(),
                  mapping);
      inner.clone(*step.getDefiningOp(), mapping);
    }
    linalg::YieldOp::create(inner, loc,
                            inner.clone(*select, mapping)->getResult(0));
  };
  return linalg::MapOp::create(builder, op.getLoc(), indices, empty, build)
      ->getResult(0);
}

/// Whether a bag can read `table` without its floats.
static bool isMadeFromCodes(TypedValue<RankedTensorType> table) {
  if (isa_and_present<DequantizeOp, DequantizeRowwiseOp>(table.getDefiningOp()))
    return true;
  if (!isPlainFloat(table.getType().getElementType()) ||
      table.getType().getEncoding())
    return false;
  FailureOr<SpelledTable> found =
      SpelledTable::match(Element(table), /*roundTo=*/nullptr, quietly);
  return succeeded(found) && !found->isGathered() &&
         found->getShape() == table.getType().getShape();
}

/// Whether `inner` asserts something that a bag checks by itself.
static bool isBoundsCheck(Operation &inner, linalg::GenericOp op, Value table) {
  auto check = dyn_cast<cf::AssertOp>(inner);
  auto test = check ? check.getArg().getDefiningOp<arith::CmpIOp>() : nullptr;
  if (!test || !isIndex(test.getLhs(), op))
    return false;
  if (test.getPredicate() == arith::CmpIPredicate::sge)
    return matchPattern(test.getRhs(), m_Zero());
  return test.getPredicate() == arith::CmpIPredicate::slt &&
         isRowCount(test.getRhs(), table);
}

static LogicalResult raiseGather(linalg::GenericOp op,
                                 PatternRewriter &rewriter) {
  if (!hasGatherLoops(op))
    return rewriter.notifyMatchFailure(op, "the loops are not a gather's");
  Block *body = op.getBody();
  auto extract =
      body->getTerminator()->getOperand(0).getDefiningOp<tensor::ExtractOp>();
  if (!extract || extract.getIndices().size() != 2)
    return rewriter.notifyMatchFailure(op, "the body does not read a matrix");
  arith::SelectOp wrapping = matchWrapping(extract.getIndices()[0], op);
  if (!wrapping && !isIndex(extract.getIndices()[0], op))
    return rewriter.notifyMatchFailure(op, "the indices do not pick rows");
  auto column = extract.getIndices()[1].getDefiningOp<linalg::IndexOp>();
  if (!column || column->getBlock() != body ||
      column.getDim() != op.getNumLoops() - 1)
    return rewriter.notifyMatchFailure(op, "the last loop is not the columns'");

  // Without a dequantize to absorb, a host's gather is best left to the host.
  TypedValue<RankedTensorType> table = extract.getTensor();
  if (table.getParentBlock() == body || !isMadeFromCodes(table))
    return rewriter.notifyMatchFailure(op, "the table is not dequantized");
  if (!llvm::all_of(*body, [&](Operation &inner) {
        return isMemoryEffectFree(&inner) ||
               (!wrapping && isBoundsCheck(inner, op, table));
      }))
    return rewriter.notifyMatchFailure(op, "the body has other effects");

  Value indices = op.getInputs().front();
  int64_t columns = table.getType().getDimSize(1);
  SmallVector<int64_t> shape(cast<ShapedType>(indices.getType()).getShape());
  shape.push_back(columns);
  RankedTensorType type = table.getType().clone(shape);
  if (columns < 1 || columns > kMaxColumns || type != op.getType(0))
    return rewriter.notifyMatchFailure(
        op, "the result is not as wide as the table, statically");

  if (wrapping)
    indices = wrapIndices(rewriter, op, wrapping);
  Value raised = EmbeddingBagOp::create(
      rewriter, op.getLoc(), type, table, indices, /*offsets=*/nullptr,
      /*weights=*/nullptr, /*row_map=*/nullptr, Pooling::None,
      /*include_last_offset=*/false, /*padding_idx=*/nullptr, Bounds::Error);
  replaceWithProducers(rewriter, op, raised);
  return success();
}

void rowq::populateRaiseGatherPatterns(RewritePatternSet &patterns) {
  patterns.add(raiseGather);
}
