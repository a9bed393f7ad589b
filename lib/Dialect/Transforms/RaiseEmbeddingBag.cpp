//===- RaiseEmbeddingBag.cpp - Finds torch-mlir's embedding bag -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// torch-mlir visits every index for every bag:
//
//   for bag, position, column:
//     last = bag + 1 == size(offsets)
//     end = last ? size(indices) : offsets[last ? 0 : bag + 1]
//     if offsets[bag] <= position < end:
//       result[bag, column] += table[indices[position], column]

#include "Element.h"
#include "Rewriting.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"
#include "rowq/Dialect/IR/RowQOps.h"
#include "rowq/Dialect/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

using Predicate = arith::CmpIPredicate;
using Matcher = function_ref<bool(Value)>;

/// Looks through casts between index and i64, which keep the value.
static Value peelCasts(Value value) {
  while (auto cast = value.getDefiningOp<arith::IndexCastOp>()) {
    if (!cast.getType().isInteger(64) && !cast.getIn().getType().isInteger(64))
      break;
    value = cast.getIn();
  }
  return value;
}

template <typename Op>
static Op getProducer(Value value) {
  return peelCasts(value).getDefiningOp<Op>();
}

static bool matchesEitherWay(Operation *op, Matcher first, Matcher second) {
  return op && ((first(op->getOperand(0)) && second(op->getOperand(1))) ||
                (first(op->getOperand(1)) && second(op->getOperand(0))));
}

static bool isComparison(Value value, Predicate predicate, Matcher lhs,
                         Matcher rhs) {
  auto op = value.getDefiningOp<arith::CmpIOp>();
  if (!op)
    return false;
  // Folding puts a constant on the right.
  Predicate mirrored = predicate == Predicate::slt   ? Predicate::sgt
                       : predicate == Predicate::sle ? Predicate::sge
                                                     : Predicate::eq;
  return (op.getPredicate() == predicate && lhs(op.getLhs()) &&
          rhs(op.getRhs())) ||
         (op.getPredicate() == mirrored && lhs(op.getRhs()) &&
          rhs(op.getLhs()));
}

static bool isLength(Value value, Value list) {
  if (auto dim = getProducer<tensor::DimOp>(value))
    return dim.getSource() == list;
  auto type = cast<ShapedType>(list.getType());
  return type.hasStaticShape() &&
         getConstantIntValue(peelCasts(value)) == type.getDimSize(0);
}

namespace {
enum Loop : uint8_t { BagLoop, PositionLoop, ColumnLoop };

/// Matches the body of a generic whose operands and maps are known to fit.
class BodyMatcher {
public:
  explicit BodyMatcher(linalg::GenericOp op)
      : body(op.getBody()), indices(op.getInputs()[0]),
        offsets(op.getInputs()[1]), sizes(op.getStaticLoopRanges()) {}

  /// The table, if the body is the one above.
  Value matchTable() const {
    Value sum = body->getArgument(2);
    auto select =
        body->getTerminator()->getOperand(0).getDefiningOp<arith::SelectOp>();
    if (!select || select.getFalseValue() != sum ||
        !isInBag(select.getCondition()))
      return nullptr;
    Value table;
    auto isEntry = [&](Value value) {
      auto extract = value.getDefiningOp<tensor::ExtractOp>();
      table = extract ? extract.getTensor() : Value();
      return extract && table.getParentBlock() != body &&
             extract.getIndices().size() == 2 &&
             peelCasts(extract.getIndices()[0]) == body->getArgument(0) &&
             isLoop(extract.getIndices()[1], ColumnLoop);
    };
    auto add = select.getTrueValue().getDefiningOp<arith::AddFOp>();
    if (!add || !llvm::is_contained(add->getOperands(), sum))
      return nullptr;
    return isEntry(add.getLhs() == sum ? add.getRhs() : add.getLhs()) ? table
                                                                      : nullptr;
  }

private:
  bool isLoop(Value value, Loop loop) const {
    if (sizes[loop] == 1 && matchPattern(peelCasts(value), m_Zero()))
      return true;
    auto index = getProducer<linalg::IndexOp>(value);
    return index && index->getBlock() == body && index.getDim() == loop;
  }

  bool isNextBag(Value value) const {
    return matchesEitherWay(
        getProducer<arith::AddIOp>(value),
        [&](Value bag) { return isLoop(bag, BagLoop); },
        [](Value one) { return matchPattern(one, m_One()); });
  }

  bool isLastBag(Value value) const {
    return isComparison(
        value, Predicate::eq, [&](Value next) { return isNextBag(next); },
        [&](Value count) { return isLength(count, offsets); });
  }

  bool isEnd(Value value) const {
    if (sizes[BagLoop] == 1 && isLength(value, indices))
      return true;
    auto select = getProducer<arith::SelectOp>(value);
    if (!select || !isLastBag(select.getCondition()) ||
        !isLength(select.getTrueValue(), indices))
      return false;
    auto extract = getProducer<tensor::ExtractOp>(select.getFalseValue());
    if (!extract || extract.getTensor() != offsets)
      return false;
    Value next = extract.getIndices().front();
    if (auto guard = getProducer<arith::SelectOp>(next);
        guard && isLastBag(guard.getCondition()))
      next = guard.getFalseValue();
    return isNextBag(next);
  }

  bool isInBag(Value value) const {
    auto isStart = [&](Value start) {
      return peelCasts(start) == body->getArgument(1);
    };
    auto isPosition = [&](Value position) {
      return isLoop(position, PositionLoop);
    };
    auto isFromStart = [&](Value test) {
      return isComparison(test, Predicate::sle, isStart, isPosition) ||
             matchesEitherWay(
                 test.getDefiningOp<arith::OrIOp>(),
                 [&](Value after) {
                   return isComparison(after, Predicate::slt, isStart,
                                       isPosition);
                 },
                 [&](Value at) {
                   return isComparison(at, Predicate::eq, isStart, isPosition);
                 });
    };
    auto isBeforeEnd = [&](Value test) {
      return isComparison(test, Predicate::slt, isPosition,
                          [&](Value end) { return isEnd(end); });
    };
    // The only position lies before the end of the only bag.
    if (sizes[BagLoop] == 1 && sizes[PositionLoop] == 1 && isFromStart(value))
      return true;
    return matchesEitherWay(value.getDefiningOp<arith::AndIOp>(), isFromStart,
                            isBeforeEnd);
  }

  Block *body;
  Value indices;
  Value offsets;
  SmallVector<int64_t> sizes;
};
} // namespace

static bool hasBagLoops(linalg::GenericOp op) {
  auto select = [&](ArrayRef<unsigned> loops) {
    return AffineMap::getMultiDimMapWithTargets(3, loops, op.getContext());
  };
  auto isIndexList = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && !tensor.getEncoding() &&
           tensor.getElementType().isSignlessInteger(64);
  };
  return op.getNumResults() == 1 && op.getInputs().size() == 2 &&
         llvm::all_of(op.getInputs().getTypes(), isIndexList) &&
         llvm::equal(op.getIndexingMapsArray(),
                     std::array{select({PositionLoop}), select({BagLoop}),
                                select({BagLoop, ColumnLoop})}) &&
         isMemoryEffectFree(op);
}

static LogicalResult raiseEmbeddingBag(linalg::GenericOp op,
                                       PatternRewriter &rewriter) {
  if (!hasBagLoops(op))
    return rewriter.notifyMatchFailure(op, "the loops are not those of a bag");
  Value table = BodyMatcher(op).matchTable();
  if (!table)
    return rewriter.notifyMatchFailure(op, "the body is not that of a bag");
  auto start = dyn_cast_if_present<FloatAttr>(
      Element(op.getOutputs().front()).getConstant());
  if (!start || !start.getValue().isPosZero() || !start.getType().isF32())
    return rewriter.notifyMatchFailure(op,
                                       "the sum does not start at an f32 0");

  Value offsets = op.getInputs()[1];
  auto tableType = cast<RankedTensorType>(table.getType());
  int64_t columns = tableType.getDimSize(1);
  auto type = RankedTensorType::get(
      {cast<ShapedType>(offsets.getType()).getDimSize(0), columns},
      start.getType());
  if (tableType.isDynamicDim(1) || columns < 1 || columns > kMaxColumns ||
      tableType.getEncoding() || type != op.getType(0))
    return rewriter.notifyMatchFailure(
        op, "the result is not as wide as the table, statically");

  Value raised = EmbeddingBagOp::create(
      rewriter, op.getLoc(), type, table, op.getInputs()[0], offsets,
      /*weights=*/nullptr, /*row_map=*/nullptr, Pooling::Sum,
      /*include_last_offset=*/false, /*padding_idx=*/nullptr, Bounds::Error);
  replaceWithProducers(rewriter, op, raised);
  return success();
}

void rowq::populateRaiseEmbeddingBagPatterns(RewritePatternSet &patterns) {
  patterns.add(raiseEmbeddingBag);
}
