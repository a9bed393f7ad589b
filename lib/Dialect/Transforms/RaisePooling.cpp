//===- RaisePooling.cpp - Finds a bag in a reduction of rows --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A sum, a weighted sum or a maximum of gathered rows is a bag:
//
//   %rows = rowq.embedding_bag <none> %table indices(%ids)
//   linalg.generic ins(%rows, %weights) { %sum + %row * %weight }
//
// becomes
//
//   rowq.scaled_embedding_bag <sum> %table indices(%ids) weights(%weights)
//
// Each loop is over columns, over bags or within a bag. The indices and the
// weights are laid out as [bags, length] to suit.

#include "Bag.h"
#include "Expression.h"
#include "Gather.h"
#include "Reduction.h"
#include "Remarks.h"
#include "Reshapes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "rowq/Dialect/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

namespace {
/// Gathered rows, as a reduction reads them.
struct Rows {
  /// Its source is a reshape of the result of `gather`.
  Element element;
  Gather gather;
  /// Without data, if `gather` is not a bag.
  Table table;
};

struct Pool {
  Reduction reduction;
  Rows rows;
  std::optional<Element> weight;
  /// The size of each loop.
  SmallVector<int64_t> sizes = {};
  /// These have no loop of size 1.
  SmallVector<unsigned> bagLoops = {}, entryLoops = {};
  /// How many dimensions of the rows are positions.
  unsigned numPositions = 0;
};
} // namespace

static std::optional<Rows> matchRows(Element element) {
  element = element.skipUnitReshapes();
  if (!isPlainFloat(element.getType()))
    return std::nullopt;
  if (Element narrow = skipWidening(element); !(narrow == element))
    element = narrow.skipUnitReshapes();
  if (isCastToFloat(element) &&
      !isPlainFloat(element.getOperand(0).getType())) {
    Element codes = element.getOperand(0);
    if (!codes.getSource())
      return std::nullopt;
    FailureOr<Gather> gather = Gather::match(codes.getSource());
    Table table;
    if (failed(gather) || getShape(gather->getTable()).size() < 2 ||
        failed(absorbCast(table, element, quietly)))
      return std::nullopt;
    return Rows{codes, *gather, table};
  }
  Operation *op = element.getSource()
                      ? skipReshapes(element.getSource()).getDefiningOp()
                      : nullptr;
  std::optional<Bag> bag = Bag::get(op);
  if (!bag || !bag->isGather() || failed(bag->moveRoundingToTable(quietly)))
    return std::nullopt;
  return Rows{element, Gather::getRowsOf(op), bag->table};
}

/// The rows that `reduction` combines, and the factor of each.
static std::optional<Pool> matchTerms(const Reduction &reduction) {
  if (std::optional<Rows> rows = matchRows(reduction.input))
    return Pool{reduction, *rows, std::nullopt};
  Element product = reduction.input.skipUnitReshapes();
  if (!product.getOp<arith::MulFOp>())
    return std::nullopt;
  std::optional<Pool> best;
  for (unsigned side : {0, 1}) {
    // Weights may be gathered too, but have no columns.
    std::optional<Rows> rows = matchRows(product.getOperand(side));
    if (rows &&
        (!best || rows->gather.getRowSize() > best->rows.gather.getRowSize()))
      best = Pool{reduction, *rows, product.getOperand(1 - side)};
  }
  return best;
}

/// Sorts the loops. Calls `refuse` only if some run within a bag.
static LogicalResult matchLoops(Pool &pool, Refuse refuse) {
  const Reduction &reduction = pool.reduction;
  AffineMap map = pool.rows.element.getSourceMap();
  ArrayRef<int64_t> shape = getShape(pool.rows.element.getSource());
  std::optional<unsigned> count =
      splitRows(shape, pool.rows.gather.getRowSize());
  pool.sizes = reduction.op.getStaticLoopRanges();
  if (!count || !map.dropZeroResults().isProjectedPermutation() ||
      llvm::is_contained(pool.sizes, 0))
    return failure();
  pool.numPositions = *count;

  SmallVector<unsigned> columnLoops;
  for (auto [dim, size] : llvm::enumerate(shape)) {
    auto index = dyn_cast<AffineDimExpr>(map.getResult(dim));
    if (size == 1 && (!index || pool.sizes[index.getPosition()] == 1))
      continue;
    if (!index || size == 1 || pool.sizes[index.getPosition()] != size)
      return failure();
    unsigned loop = index.getPosition();
    if (dim >= *count && reduction.isReduced(loop))
      return failure();
    if (dim >= *count)
      columnLoops.push_back(loop);
    else if (reduction.isReduced(loop))
      pool.entryLoops.push_back(loop);
  }
  for (auto [loop, size] : llvm::enumerate(pool.sizes))
    if (size != 1 && !map.isFunctionOfDim(loop))
      return refuse("each row goes into several results");

  for (AffineExpr expr : reduction.getResultMap().getResults())
    if (auto index = dyn_cast<AffineDimExpr>(expr);
        index && pool.sizes[index.getPosition()] != 1)
      pool.bagLoops.push_back(index.getPosition());
  if (ArrayRef(pool.bagLoops).take_back(columnLoops.size()) !=
      ArrayRef(columnLoops))
    return refuse("the columns do not come last in the result");
  pool.bagLoops.pop_back_n(columnLoops.size());

  if (!pool.weight)
    return success();
  FailureOr<llvm::SmallBitVector> varies =
      findDependences(*pool.weight, pool.sizes.size());
  if (failed(varies) ||
      llvm::any_of(columnLoops, [&](unsigned loop) { return (*varies)[loop]; }))
    return refuse("the weights are not one for each gathered row");
  return success();
}

/// Calls `refuse` only if `op` reduces gathered rows to fewer.
static FailureOr<Pool> matchPool(linalg::LinalgOp op, Refuse refuse) {
  if (op->getNumResults() == 0)
    return failure();
  // PyTorch's `max` also says where each maximum was.
  std::optional<Reduction> reduction = Reduction::match(op->getResult(0));
  std::optional<Pool> pool = reduction ? matchTerms(*reduction) : std::nullopt;
  if (!pool || failed(matchLoops(*pool, refuse)))
    return failure();
  if (!op->getResults().drop_front().use_empty())
    return refuse("another result of the reduction is used");
  auto start = dyn_cast<FloatAttr>(reduction->start);
  if (isa<arith::MaximumFOp>(reduction->combiner) && !pool->weight) {
    if (!start.getValue().isNegInfinity())
      return refuse("the maximum does not start from minus infinity");
  } else if (!isa<arith::AddFOp>(reduction->combiner)) {
    return refuse("the rows are neither summed nor is their maximum taken, "
                  "with NaN kept");
  } else if (!start.getType().isF32() || !start.getValue().isZero()) {
    return refuse("the sum does not start from a zero in f32");
  }
  return *pool;
}

void rowq::detail::explainPooling(Operation *op, Refuse refuse) {
  if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op))
    (void)matchPool(linalgOp, refuse);
}

/// The values of `element`, whose root is the loops, as [bags, length].
static Value layOut(OpBuilder &builder, Location loc, const Pool &pool,
                    const Element &element) {
  SmallVector<AffineExpr> indices(pool.sizes.size(),
                                  builder.getAffineConstantExpr(0));
  SmallVector<int64_t> shape;
  SmallVector<unsigned> loops;
  SmallVector<ReassociationIndices> groups;
  for (ArrayRef<unsigned> side : {pool.bagLoops, pool.entryLoops}) {
    ReassociationIndices &group = groups.emplace_back();
    for (size_t i : llvm::seq(std::max<size_t>(side.size(), 1))) {
      group.push_back(static_cast<int64_t>(shape.size()));
      loops.push_back(side.empty() ? 0 : side[i]);
      if (!side.empty())
        indices[side[i]] = builder.getAffineDimExpr(shape.size());
      shape.push_back(side.empty() ? 1 : pool.sizes[side[i]]);
    }
  }
  const Element &rows = pool.rows.element;
  Value tensor =
      createTensor(builder, loc,
                   element.reindex(AffineMap::get(shape.size(), 0, indices,
                                                  builder.getContext())),
                   shape, [&](unsigned dim) {
                     return builder.createOrFold<tensor::DimOp>(
                         loc, rows.getSource(),
                         *rows.getSourceMap().getResultPosition(
                             builder.getAffineDimExpr(loops[dim])));
                   });
  if (shape.size() == 2)
    return tensor;
  return builder.createOrFold<tensor::CollapseShapeOp>(loc, tensor, groups);
}

static Value createBag(OpBuilder &builder, const Pool &pool) {
  const auto &[rows, gather, table] = pool.rows;
  Location loc = gather.getOp()->getLoc();
  Bag bag;
  bag.table = table;
  if (!table.data)
    bag.table.data = gather.createMatrix(builder, loc);
  Value indices =
      reshape(builder, loc, gather.createIndices(builder, loc),
              getShape(rows.getSource()).take_front(pool.numPositions));
  bag.lookup.indices =
      layOut(builder, loc, pool,
             Element(indices).reindex(
                 rows.getSourceMap().getSliceMap(0, pool.numPositions)));
  if (pool.weight)
    bag.lookup.weights = layOut(builder, loc, pool, skipWidening(*pool.weight));
  bool isMax = isa<arith::MaximumFOp>(pool.reduction.combiner);
  bag.lookup.mode = isMax ? Pooling::Max : Pooling::Sum;
  ArrayRef<int64_t> entries = getShape(bag.lookup.indices);
  bag.output.type = RankedTensorType::get({entries[0], gather.getRowSize()},
                                          pool.reduction.start.getType());

  Value start = pool.reduction.op.getDpsInits()[0];
  SmallVector<int64_t> shape = llvm::map_to_vector(
      pool.reduction.getResultMap().getResults(), [&](AffineExpr expr) {
        auto loop = dyn_cast<AffineDimExpr>(expr);
        return loop ? pool.sizes[loop.getPosition()] : 1;
      });
  Value pooled = reshape(builder, loc, bag.create(builder, loc), shape, [&] {
    return tensor::getMixedSizes(builder, loc,
                                 castToShape(builder, loc, start, shape));
  });
  pooled = castToShape(builder, loc, pooled, getShape(start));
  if (!isMax || ShapedType::isStatic(entries[1]))
    return pooled;
  // An empty bag gives zeros, and not the start of the maximum.
  Value length = tensor::DimOp::create(builder, loc, bag.lookup.indices, 1);
  Value isEmpty =
      arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq, length,
                            arith::ConstantIndexOp::create(builder, loc, 0));
  return arith::SelectOp::create(builder, loc, isEmpty, start, pooled);
}

/// The bag of a static length whose sum `mean` divides by that length.
static Operation *matchMean(Value mean) {
  Element quotient(mean);
  bool isProduct = quotient.getOp<arith::MulFOp>() != nullptr;
  if (!isProduct && !quotient.getOp<arith::DivFOp>())
    return nullptr;
  for (unsigned side : llvm::seq(isProduct ? 2U : 1U)) {
    Value sum = quotient.getOperand(side).getSourceLike(mean);
    std::optional<double> number = getNumber(quotient.getOperand(1 - side));
    Operation *op = sum ? skipReshapes(sum).getDefiningOp() : nullptr;
    std::optional<Bag> bag = Bag::get(op);
    if (!bag || !number || !sum.hasOneUse() || !op->hasOneUse())
      continue;
    const Bag::Lookup &lookup = bag->lookup;
    if (lookup.mode != Pooling::Sum || lookup.offsets || lookup.weights ||
        lookup.paddingIdx || bag->output.roundTo ||
        !bag->output.type.getElementType().isF32())
      continue;
    auto length = static_cast<float>(getShape(lookup.indices).back());
    if (length > 0 &&
        static_cast<float>(*number) == (isProduct ? 1 / length : length))
      return op;
  }
  return nullptr;
}

namespace {
struct RaisePooling final : OpInterfaceRewritePattern<linalg::LinalgOp> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(linalg::LinalgOp op,
                                PatternRewriter &rewriter) const override {
    FailureOr<Pool> pool = matchPool(op, [&](const Twine &reason) {
      return rewriter.notifyMatchFailure(op, reason);
    });
    if (failed(pool))
      return failure();
    SmallVector<Value> results(op->getNumResults());
    results.front() = createBag(rewriter, *pool);
    replaceWithProducers(rewriter, op, results, pool->rows.gather.getOp());
    return success();
  }
};
} // namespace

static LogicalResult raiseMean(Operation *op, PatternRewriter &rewriter,
                               Refuse refuse) {
  Operation *sum = matchMean(op->getResult(0));
  if (!sum)
    return refuse("not a sum over its length");
  Bag bag = *Bag::get(sum);
  bag.lookup.mode = Pooling::Mean;
  Value mean = bag.create(rewriter, sum->getLoc());
  replaceWithProducers(
      rewriter, op,
      reshape(rewriter, op->getLoc(), mean, getShape(op->getResult(0))));
  return success();
}

void rowq::populateRaisePoolingPatterns(RewritePatternSet &patterns) {
  patterns.add<RaisePooling>(patterns.getContext());
  addElementwisePattern(patterns, "RaiseMean", raiseMean);
}
