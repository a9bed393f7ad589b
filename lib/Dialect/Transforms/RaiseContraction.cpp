//===- RaiseContraction.cpp - Finds a product with a table ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Any linalg op whose body is `sum + a * b`, named or not, is a product with a
// table if a factor is made from codes and its loops are those of a matmul:
//
//   %t = rowq.dequantize <i8> %codes, %s
//   %tt = linalg.transpose ins(%t) permutation = [1, 0]
//   linalg.matmul ins(%x, %tt) outs(%zeros)
//
// becomes
//
//   rowq.scaled_matmul %codes code <i8> scale(%s) query(%x)
//
// Both factors are followed through their transposes and broadcasts first, so
// the loops are inferred from how the stored codes are indexed.

#include "Product.h"
#include "Remarks.h"
#include "Reshapes.h"
#include "SpelledTable.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "rowq/Dialect/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

namespace {
struct Contraction {
  SpelledTable table;
  /// Has a source.
  Element query;
  /// The loops over the table's rows and columns.
  unsigned rowLoop, columnLoop;
};
} // namespace

/// The loop that each dimension of a tensor is indexed with.
static SmallVector<unsigned> getLoops(AffineMap map) {
  return llvm::map_to_vector(llvm::seq(map.getNumResults()), [&](unsigned dim) {
    return map.getDimPosition(dim);
  });
}

/// The a and b of `sum + a * b`.
static std::optional<std::array<Element, 2>> matchFactors(linalg::LinalgOp op) {
  Value sum = op.getRegionOutputArgs().front();
  Value next = op.getBlock()->getTerminator()->getOperand(0);
  if (auto fma = next.getDefiningOp<math::FmaOp>(); fma && fma.getC() == sum)
    return std::array{Element::getInBody(op, fma.getA()),
                      Element::getInBody(op, fma.getB())};
  auto add = next.getDefiningOp<arith::AddFOp>();
  if (!add || !llvm::is_contained(add->getOperands(), sum))
    return std::nullopt;
  Element product =
      Element::getInBody(op, add.getLhs() == sum ? add.getRhs() : add.getLhs());
  if (product.getOp<arith::ExtFOp>())
    product = product.getOperand(0);
  if (!product.getOp<arith::MulFOp>())
    return std::nullopt;
  return std::array{product.getOperand(0), product.getOperand(1)};
}

/// Finds a tensor that holds `factor`, with which the loops are a matmul's: one
/// is summed, one is the table's alone, and the others are the query's.
static FailureOr<std::pair<Element, unsigned>> matchLoops(linalg::LinalgOp op,
                                                          const Element &factor,
                                                          AffineMap tableMap,
                                                          Refuse refuse) {
  Element stored = factor.getSource() ? factor : skipWidening(factor);
  StringRef reason = "the query is not a tensor of its own";
  for (const Element &query :
       {stored, stored.withLastCopy(), stored.skipUnitReshapes()}) {
    if (!query.getSource() || !query.getSourceMap().isProjectedPermutation())
      continue;
    FailureOr<linalg::ContractionDimensions> dims =
        linalg::inferContractionDims(
            {query.getSourceMap(), tableMap, op.getIndexingMapsArray().back()});
    if (succeeded(dims) && !dims->batch.empty())
      return refuse("each batch of queries has a table of its own");
    if (succeeded(dims) && dims->n.size() == 1 && dims->k.size() == 1 &&
        dims->m.size() + 2 == op.getNumLoops())
      return std::pair(query, dims->n.front());
    reason = "the loops are not those of a product with a matrix";
  }
  return refuse(reason);
}

/// `codes` are those of `factor`.
static FailureOr<Contraction>
matchSides(linalg::LinalgOp op, const Element &factor, const Element &codes,
           const Element &other, unsigned columnLoop, Refuse refuse) {
  AffineMap tableMap = codes.getSourceMap().dropZeroResults();
  if (!tableMap.isProjectedPermutation())
    return refuse("the codes are not laid out like the table");
  FailureOr<std::pair<Element, unsigned>> loops =
      matchLoops(op, other, tableMap, refuse);
  if (failed(loops))
    return failure();
  auto [query, rowLoop] = *loops;
  if (getLoops(tableMap).back() != columnLoop)
    return refuse(
        "the sum runs down the columns of the codes, not along their rows");

  // No part of the table may depend on the query's loops, which a symbol marks.
  MLIRContext *context = op.getContext();
  SmallVector<AffineExpr> indices(op.getNumLoops(),
                                  getAffineSymbolExpr(0, context));
  bindDims(context, indices[rowLoop], indices[columnLoop]);
  FailureOr<SpelledTable> table = SpelledTable::match(
      factor.reindex(AffineMap::get(2, 1, indices, context)),
      /*roundTo=*/nullptr, refuse);
  if (failed(table))
    return failure();

  // Dynamic sizes between them may hide that two static ones differ.
  SmallVector<int64_t> sizes(op.getNumLoops(), ShapedType::kDynamic);
  std::tie(sizes[rowLoop], sizes[columnLoop]) =
      std::pair(table->getShape()[0], table->getShape()[1]);
  for (auto [map, tensor] :
       {std::pair(query.getSourceMap(), query.getSource()),
        std::pair(op.getIndexingMapsArray().back(), op.getDpsInits()[0])}) {
    for (auto [loop, size] : llvm::zip_equal(getLoops(map), getShape(tensor))) {
      if (failed(verifyCompatibleDims({sizes[loop], size})))
        return refuse("the operands' sizes do not agree");
      sizes[loop] = std::max(sizes[loop], size);
    }
  }
  return Contraction{*table, query, rowLoop, columnLoop};
}

/// Whether the codes look like a layer's input and the floats like its weights,
/// which would be costly to transpose. Only an input has a dynamic batch.
static bool hasMoreQueries(const Contraction &found) {
  auto query = cast<ShapedType>(found.query.getSource().getType());
  ArrayRef<int64_t> table = found.table.getShape();
  int64_t rows = ShapedType::isStatic(table[0]) ? table[0] : 1;
  return query.hasStaticShape() && query.getNumElements() / table[1] > rows;
}

/// Calls `refuse` only if `op` sums products of which a factor is from codes.
static FailureOr<Contraction> matchContraction(linalg::LinalgOp op,
                                               Refuse refuse) {
  if (op->getNumResults() != 1 || !op.hasPureTensorSemantics() ||
      op.getNumReductionLoops() == 0)
    return failure();
  std::optional<std::array<Element, 2>> factors = matchFactors(op);
  if (!factors)
    return failure();
  SmallVector<unsigned> summed;
  op.getReductionDims(summed);
  std::array codes = {findCodes((*factors)[0], summed.back()),
                      findCodes((*factors)[1], summed.back())};
  if (!codes[0] && !codes[1])
    return failure();
  // The norm of rows that were looked up is no product with a table.
  if (factors->front() == factors->back() &&
      codes[0]->getOp<ScaledEmbeddingBagOp>())
    return failure();

  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  AffineMap resultMap = op.getIndexingMapsArray().back();
  if (!type.getElementType().isF32() || !factors->front().getType().isF32())
    return refuse("the products or their sum are not in f32");
  if (summed.size() != 1)
    return refuse("the sum runs over more than one dimension");
  if (!resultMap.isProjectedPermutation() ||
      resultMap.isFunctionOfDim(summed[0]) || type.getRank() == 0 ||
      type.getRank() > kMaxRank || type.getEncoding())
    return refuse("the loops are not those of a product with a matrix");
  if (!isMemoryEffectFree(op))
    return refuse("the body has other effects");

  // Of two candidates, the table is the one whose rows come last in the result.
  unsigned lastLoop = getLoops(resultMap).back();
  unsigned side =
      codes[1] &&
              (!codes[0] || codes[1]->getSourceMap().isFunctionOfDim(lastLoop))
          ? 1
          : 0;
  FailureOr<Contraction> found =
      matchSides(op, (*factors)[side], *codes[side], (*factors)[1 - side],
                 summed[0], refuse);
  if (succeeded(found) && found->rowLoop != lastLoop && hasMoreQueries(*found))
    return refuse(
        "the result is transposed, and the floats may outnumber the codes");
  return found;
}

void rowq::detail::explainContraction(Operation *op, Refuse refuse) {
  if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op))
    (void)matchContraction(linalgOp, refuse);
}

/// Reorders `tensor`, whose dimensions are the loops `from`, as `to` lists
/// them.
static Value transpose(OpBuilder &builder, Location loc, Value tensor,
                       ArrayRef<unsigned> from, ArrayRef<unsigned> to) {
  if (from == to)
    return tensor;
  SmallVector<int64_t> permutation;
  SmallVector<OpFoldResult> sizes;
  for (unsigned loop : to) {
    permutation.push_back(llvm::find(from, loop) - from.begin());
    sizes.push_back(
        tensor::getMixedSize(builder, loc, tensor, permutation.back()));
  }
  Value empty = tensor::EmptyOp::create(builder, loc, sizes,
                                        getElementTypeOrSelf(tensor));
  return linalg::TransposeOp::create(builder, loc, tensor, empty, permutation)
      ->getResult(0);
}

static Value createScores(OpBuilder &builder, linalg::LinalgOp op,
                          const Contraction &found) {
  Location loc = op.getLoc();
  SmallVector<unsigned> resultLoops =
      getLoops(op.getIndexingMapsArray().back());
  SmallVector<unsigned> loops = resultLoops;
  llvm::erase(loops, found.rowLoop);
  loops.push_back(found.columnLoop);
  Value query = transpose(builder, loc, found.query.getSource(),
                          getLoops(found.query.getSourceMap()), loops);

  Product product;
  product.table = found.table.create(builder, loc);
  product.rows = found.table.createRows(builder, loc);
  SmallVector<int64_t> shape(getShape(query));
  shape.back() = found.table.getShape().back();
  product.query.data = castToShape(builder, loc, query, shape);
  shape.back() = found.table.getShape().front();
  product.output.type = RankedTensorType::get(shape, builder.getF32Type());

  loops.back() = found.rowLoop;
  Value scores =
      transpose(builder, loc, product.create(builder, loc), loops, resultLoops);
  return castToShape(builder, loc, scores, getShape(op->getResult(0)));
}

namespace {
struct RaiseContraction final : OpInterfaceRewritePattern<linalg::LinalgOp> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(linalg::LinalgOp op,
                                PatternRewriter &rewriter) const override {
    FailureOr<Contraction> found =
        matchContraction(op, [&](const Twine &reason) {
          return rewriter.notifyMatchFailure(op, reason);
        });
    if (failed(found))
      return failure();
    Value result = createScores(rewriter, op, *found);
    // The product takes this sum in again if it starts from a bias.
    Value start = op.getDpsInits()[0];
    auto constant =
        dyn_cast_if_present<FloatAttr>(Element(start).getConstant());
    if (!constant || !constant.getValue().isZero())
      result = linalg::AddOp::create(rewriter, op.getLoc(),
                                     ValueRange{result, start}, start)
                   .getResult(0);
    replaceWithProducers(rewriter, op, result);
    return success();
  }
};
} // namespace

void rowq::populateRaiseContractionPatterns(RewritePatternSet &patterns) {
  patterns.add<RaiseContraction>(patterns.getContext());
}
