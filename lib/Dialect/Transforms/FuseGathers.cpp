//===- FuseGathers.cpp - A dequantize after the gather --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// To gather codes and parameters and then dequantize is to gather from the
// dequantized table:
//
//   rowq.dequantize <i8> %codes[%ids], %scale[%ids]  +  %bias[%ids]
//
// becomes
//
//   rowq.scaled_embedding_bag <none> %codes code <i8> scale(%scale)
//       bias(%bias) indices(%ids)
//
// Reshapes on the way do not matter, since they keep each row in one piece.

#include "Bag.h"
#include "Formats.h"
#include "Gather.h"
#include "Remarks.h"
#include "Reshapes.h"
#include "mlir/IR/TypeUtilities.h"
#include "rowq/Dialect/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

namespace {
/// A parameter of gathered rows, as one of the table that they come from.
struct Param {
  /// `tensor` has one value for each `block` of the `rows`, which have the
  /// shape `shape` and the width `columns`.
  static FailureOr<Param> match(Value tensor, ArrayRef<int64_t> block,
                                const Gather &rows, ArrayRef<int64_t> shape,
                                int64_t columns, Refuse refuse);

  Value create(OpBuilder &builder, Location loc) const {
    if (gather)
      return gather->createMatrix(builder, loc);
    return getShape(tensor).empty() ? tensor
                                    : reshape(builder, loc, tensor, {1, width});
  }
  Operation *getGatherOp() const { return gather ? gather->getOp() : nullptr; }

  Value tensor;
  std::optional<Gather> gather = std::nullopt;
  std::array<int64_t, 2> block = {kWholeDim, kWholeDim};
  int64_t width = 1;
};

struct GatheredCodes {
  Gather gather;
  int64_t columns;
  /// Where the codes lie, if the rows are unpacked after the gather.
  std::optional<Field> field = std::nullopt;
  Param scale = {}, zeroPoint = {};
};
} // namespace

FailureOr<Param> Param::match(Value tensor, ArrayRef<int64_t> block,
                              const Gather &rows, ArrayRef<int64_t> shape,
                              int64_t columns, Refuse refuse) {
  Param param{tensor};
  if (!tensor || !isa<TensorType>(tensor.getType()) || getShape(tensor).empty())
    return param;
  std::optional<unsigned> count = splitRows(shape, columns);
  std::optional<int64_t> group =
      count ? collapseBlock(shape.drop_front(*count), block.drop_front(*count))
            : std::nullopt;
  if (!group)
    return refuse("a parameter is not shared by neighbouring columns");
  if (*group != kWholeDim && *group < columns) {
    param.block[1] = *group;
    param.width = llvm::divideCeilSigned(columns, *group);
  }
  auto allPositionsHave = [&](int64_t wanted) {
    return llvm::all_of(llvm::seq(*count), [&](unsigned dim) {
      return shape[dim] == 1 || block[dim] == wanted;
    });
  };
  if (FailureOr<Gather> gather = Gather::match(tensor);
      allPositionsHave(1) && succeeded(gather) && rows.picksRowsOf(*gather) &&
      gather->getRowSize() == param.width) {
    param.gather = *gather;
    param.block[0] = 1;
    return param;
  }
  if (allPositionsHave(kWholeDim) &&
      getRowSize(getShape(tensor)) == param.width)
    return param;
  return refuse("a parameter is not gathered with the same indices as the "
                "codes, from as many rows");
}

/// Calls `refuse` only if the codes of `op` are gathered.
static FailureOr<GatheredCodes> matchCodes(DequantizeOp op, Refuse refuse) {
  std::optional<Unpacking> unpacking =
      isInteger(op.getCode())
          ? Unpacking::match(op.getInput(), isUnsigned(op.getCode()))
          : std::nullopt;
  FailureOr<Gather> gather =
      Gather::match(unpacking ? unpacking->bytes : op.getInput());
  if (failed(gather) || getShape(gather->getTable()).size() < 2)
    return failure();
  GatheredCodes found{*gather, gather->getRowSize()};
  if (unpacking) {
    found.columns *= unpacking->getCodesPerByte();
    found.field = unpacking->getField(found.columns);
    if (!found.field || found.columns > kMaxColumns)
      return refuse("no format unpacks its codes in this order");
  }
  ArrayRef<int64_t> shape = op.getInput().getType().getShape();
  if (shape != op.getType().getShape())
    return refuse("the result has other static sizes than the codes");
  for (auto [param, tensor] :
       {std::pair<Param *, Value>(&found.scale, op.getScale()),
        std::pair<Param *, Value>(&found.zeroPoint, op.getZeroPoint())}) {
    FailureOr<Param> matched =
        Param::match(tensor, op.getBlock().value_or(ArrayRef<int64_t>()),
                     *gather, shape, found.columns, refuse);
    if (failed(matched))
      return failure();
    *param = *matched;
  }
  if (op.getZeroPoint() && !getShape(op.getZeroPoint()).empty() &&
      found.zeroPoint.block != found.scale.block)
    return refuse("only one of the scale and the zero point is gathered");
  return found;
}

void rowq::detail::explainGatheredCodes(DequantizeOp op, Refuse refuse) {
  (void)matchCodes(op, refuse);
}

static LogicalResult fuseDequantize(DequantizeOp op,
                                    PatternRewriter &rewriter) {
  FailureOr<GatheredCodes> found = matchCodes(op, [&](const Twine &reason) {
    return rewriter.notifyMatchFailure(op, reason);
  });
  if (failed(found))
    return failure();
  Location loc = op.getLoc();
  const Gather &gather = found->gather;
  Bag bag;
  Table &table = bag.table;
  table.data = gather.createMatrix(rewriter, loc);
  table.code = op.getCode();
  table.scale = found->scale.create(rewriter, loc);
  if (op.getZeroPoint())
    table.zeroPoint = found->zeroPoint.create(rewriter, loc);
  if (op.getBlock())
    table.block = rewriter.getDenseI64ArrayAttr(found->scale.block);
  if (found->field)
    setPacking(rewriter, loc, table, table.data, *found->field, found->columns);
  bag.lookup.indices = gather.createIndices(rewriter, loc);
  SmallVector<int64_t> shape(gather.getPositions());
  shape.push_back(found->columns);
  bag.output.type = op.getType().clone(shape);
  replaceWithProducers(rewriter, op,
                       reshape(rewriter, loc, bag.create(rewriter, loc),
                               op.getType().getShape()),
                       {gather.getOp(), found->scale.getGatherOp(),
                        found->zeroPoint.getGatherOp()});
  return success();
}

static LogicalResult fuseGatheredBias(Operation *op, PatternRewriter &rewriter,
                                      Refuse refuse) {
  Value sum = op->getResult(0);
  Operation *lookup = nullptr;
  auto found = Bias::match(Element(sum), [&](const Element &side) {
    Value rows = side.getSourceLike(sum);
    lookup = rows ? skipReshapes(rows).getDefiningOp() : nullptr;
    std::optional<Bag> bag = Bag::get(lookup);
    return bag && bag->isGather() && !bag->table.isPlain();
  });
  if (!found)
    return refuse("nothing is added to dequantized rows");
  const Bias &bias = found->second;
  FailureOr<SmallVector<int64_t>> block = bias.term.getBlock();
  if (failed(block) || !bias.term.getSource())
    return refuse("the term is not a tensor");

  Bag bag = *Bag::get(lookup);
  Gather rows = Gather::getRowsOf(lookup);
  FailureOr<Param> param =
      Param::match(bias.term.getSource(), *block, rows, getShape(sum),
                   rows.getRowSize(), refuse);
  // Anything else is as cheap to add to the result.
  if (failed(param) || !param->gather || param->block[1] == 1)
    return refuse("the term is not a bias that is gathered with the codes");
  RankedTensorType type = bag.output.type;
  if (failed(bag.moveRoundingToTable(refuse)) ||
      failed(bias.check(bag.table, param->block, refuse)))
    return failure();

  Location loc = op->getLoc();
  bias.addTo(rewriter, loc, bag.table, param->create(rewriter, loc),
             param->block);
  bag.output.type = type;
  replaceWithProducers(rewriter, op,
                       reshape(rewriter, loc,
                               bag.create(rewriter, lookup->getLoc()),
                               getShape(sum)),
                       param->getGatherOp());
  return success();
}

void rowq::populateFuseGatherPatterns(RewritePatternSet &patterns) {
  patterns.add(fuseDequantize);
  addElementwisePattern(patterns, "FuseGatheredBias", fuseGatheredBias);
}
