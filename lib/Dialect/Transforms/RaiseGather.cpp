//===- RaiseGather.cpp - Raises a gather of rows --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A gather of float rows is an unpooled bag, which then takes in whatever made
// its table:
//
//   linalg.generic ins(%ids) { tensor.extract %table[%id, %column] }
//
// becomes
//
//   rowq.embedding_bag <none> %table indices(%ids)

#include "Bag.h"
#include "Expression.h"
#include "Gather.h"
#include "Reduction.h"
#include "Reshapes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "rowq/Dialect/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

static LogicalResult raiseGather(linalg::GenericOp op,
                                 PatternRewriter &rewriter) {
  auto refuse = [&](const Twine &reason) {
    return rewriter.notifyMatchFailure(op, reason);
  };
  if (op.getNumResults() != 1)
    return refuse("it does not have one result");
  FailureOr<Gather> gather = Gather::match(op.getResult(0), refuse);
  if (failed(gather))
    return failure();
  auto table = cast<RankedTensorType>(gather->getTable().getType());
  if (table.getRank() < 2 || !isPlainFloat(table.getElementType()))
    return refuse("the table is not rows of floats");

  Location loc = op.getLoc();
  SmallVector<int64_t> shape(gather->getPositions());
  shape.push_back(gather->getRowSize());
  Value matrix = gather->createMatrix(rewriter, loc);
  Value raised = EmbeddingBagOp::create(
      rewriter, loc, table.clone(shape), matrix,
      gather->createIndices(rewriter, loc), /*offsets=*/nullptr,
      /*weights=*/nullptr, /*row_map=*/nullptr, Pooling::None,
      /*include_last_offset=*/false, /*padding_idx=*/nullptr, Bounds::Error);
  replaceWithProducers(
      rewriter, op, reshape(rewriter, loc, raised, getShape(op.getResult(0))));
  return success();
}

/// Looks through a conjunction over dimensions of size 1.
static Element skipUnitConjunction(const Element &element) {
  std::optional<Reduction> all = element.getSource()
                                     ? Reduction::match(element.getSource())
                                     : std::nullopt;
  if (!all || !isa<arith::AndIOp>(all->combiner) ||
      !cast<IntegerAttr>(all->start).getValue().isAllOnes())
    return element;
  for (auto [loop, size] : llvm::enumerate(all->op.getStaticLoopRanges()))
    if (all->isReduced(loop) && size != 1)
      return element;
  return all->input.reindex(
      inverseAndBroadcastProjectedPermutation(all->getResultMap())
          .compose(element.getSourceMap()));
}

/// Whether `condition` holds wherever `row` is from 0 to `rows` - 1.
static bool holdsInRange(Element condition, const Element &row, int64_t rows,
                         int depth = 0) {
  condition = skipUnitConjunction(condition.skipUnitReshapes());
  if (condition.getOp<arith::AndIOp>())
    return depth < 3 &&
           holdsInRange(condition.getOperand(0), row, rows, depth + 1) &&
           holdsInRange(condition.getOperand(1), row, rows, depth + 1);
  auto test = cast_if_present<arith::CmpIOp>(condition.getOp<arith::CmpIOp>());
  auto limit = dyn_cast_if_present<IntegerAttr>(
      test ? condition.getOperand(1).getConstant() : nullptr);
  if (!limit || test.getPredicate() == arith::CmpIPredicate::ne ||
      !isSameInteger(condition.getOperand(0), row))
    return false;
  unsigned width = limit.getValue().getBitWidth();
  return llvm::isIntN(width, rows - 1) &&
         llvm::all_of(std::array<int64_t, 2>{0, rows - 1}, [&](int64_t end) {
           return applyCmpPredicate(test.getPredicate(), APInt(width, end),
                                    limit.getValue());
         });
}

namespace {
/// JAX's `take` gathers first, and then replaces the rows whose index was out
/// of range. In linalg that gather is already undefined, and RowQ reports it.
struct DropRangeTest final : OpInterfaceRewritePattern<linalg::LinalgOp> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(linalg::LinalgOp op,
                                PatternRewriter &rewriter) const override {
    if (!isElementwise(op))
      return rewriter.notifyMatchFailure(op, "the op is not elementwise");
    Value result = op->getResult(0);
    Element select(result);
    Value rows = select.getOp<arith::SelectOp>()
                     ? select.getOperand(1).getSourceLike(result)
                     : nullptr;
    if (!rows)
      return rewriter.notifyMatchFailure(op, "the op does not select a tensor");
    Operation *producer = skipReshapes(rows).getDefiningOp();
    std::optional<Bag> bag = Bag::get(producer);
    FailureOr<Gather> gather = bag && bag->isGather()
                                   ? Gather::getRowsOf(producer)
                                   : Gather::match(rows);
    if (failed(gather))
      return rewriter.notifyMatchFailure(op, "the tensor is not gathered");

    SmallVector<int64_t> shape(getShape(result));
    SmallVector<int64_t> positions(gather->getPositions());
    Element condition = dropUnitDims(select.getOperand(0), shape, shape.size());
    llvm::erase(shape, 1);
    llvm::erase(positions, 1);
    int64_t numRows = getShape(gather->getTable()).front();
    if (numRows < 1 || positions.empty() ||
        ArrayRef(shape).take_front(positions.size()) != ArrayRef(positions) ||
        !holdsInRange(condition,
                      gather->getRow().reindex(
                          rewriter.getMultiDimIdentityMap(shape.size())
                              .getMajorSubMap(positions.size())),
                      numRows))
      return rewriter.notifyMatchFailure(op, "the test is not of the range");
    replaceWithProducers(rewriter, op, rows);
    return success();
  }
};
} // namespace

void rowq::populateRaiseGatherPatterns(RewritePatternSet &patterns) {
  patterns.add(raiseGather);
  patterns.add<DropRangeTest>(patterns.getContext());
}
