//===- Offsets.cpp - Some of an op's bags ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Indices outside every bag are not looked at. So a tile of n bags keeps all
// the indices, and takes the n + 1 offsets around its own:
//
//   %some = tensor.extract_slice %offsets[%first] [%n + 1] [1]
//   rowq.embedding_bag ... indices(%all) offsets(%some) include_last_offset
//
//===----------------------------------------------------------------------===//

#include "Loops.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "rowq/Dialect/IR/RowQOps.h"

using namespace mlir;
using namespace mlir::rowq;

/// The `count` + 1 offsets from `first` on. Unless the list `hasLast`, the one
/// past its end is the number of `indices`, which may not fit the list's type.
static Value getBounds(OpBuilder &b, Location loc, Value offsets, bool hasLast,
                       Value indices, OpFoldResult first, OpFoldResult count) {
  OpFoldResult size = affine::makeComposedFoldedAffineApply(
      b, loc, b.getAffineDimExpr(0) + 1, {count});
  if (hasLast)
    return tensor::ExtractSliceOp::create(b, loc, offsets, first, size,
                                          OpFoldResult(b.getIndexAttr(1)));

  Type i64 = b.getI64Type();
  Value start = getValueOrCreateConstantIndexOp(b, loc, first);
  Value numOffsets = b.createOrFold<tensor::DimOp>(loc, offsets, 0);
  Value end = b.createOrFold<arith::IndexCastOp>(
      loc, i64, b.createOrFold<tensor::DimOp>(loc, indices, 0));
  auto element = [&](OpBuilder &b, Location loc, ValueRange i) {
    Value position = arith::AddIOp::create(b, loc, start, i.front());
    Value isListed = arith::CmpIOp::create(b, loc, arith::CmpIPredicate::ult,
                                           position, numOffsets);
    auto listed = [&](OpBuilder &b, Location loc) {
      Value offset = tensor::ExtractOp::create(b, loc, offsets, position);
      if (offset.getType() != i64)
        offset = arith::ExtSIOp::create(b, loc, i64, offset);
      scf::YieldOp::create(b, loc, offset);
    };
    auto past = [&](OpBuilder &b, Location loc) {
      scf::YieldOp::create(b, loc, end);
    };
    tensor::YieldOp::create(
        b, loc, scf::IfOp::create(b, loc, isListed, listed, past).getResult(0));
  };
  auto [shape, dynamicSizes] = decomposeMixedValues({size});
  return tensor::GenerateOp::create(b, loc, RankedTensorType::get(shape, i64),
                                    dynamicSizes, element);
}

template <typename Op>
static void selectOfOne(OpBuilder &b, Op op, OpFoldResult first,
                        OpFoldResult count) {
  op.getOffsetsMutable().assign(getBounds(b, op.getLoc(), op.getOffsets(),
                                          op.getIncludeLastOffset(),
                                          op.getIndices(), first, count));
  op.setIncludeLastOffset(true);
}

/// In TBE order a tile's bags are not adjacent, so each feature gets a list.
static void selectOfBatch(OpBuilder &b, BatchedEmbeddingBagOp op,
                          OpFoldResult first, OpFoldResult count,
                          OpFoldResult total) {
  bool isShared = op.getIndices().size() == 1;
  SmallVector<Value> indices, offsets, weights;
  for (int64_t feature : llvm::seq<int64_t>(op.getFeatures().size())) {
    int64_t list = isShared ? 0 : feature;
    OpFoldResult start = affine::makeComposedFoldedAffineApply(
        b, op.getLoc(),
        b.getAffineDimExpr(0) + b.getAffineDimExpr(1) * (feature - list),
        {first, total});
    indices.push_back(op.getIndices()[list]);
    offsets.push_back(getBounds(b, op.getLoc(), op.getOffsets()[list],
                                op.getIncludeLastOffset(), indices.back(),
                                start, count));
    if (!op.getWeights().empty())
      weights.push_back(op.getWeights()[list]);
  }
  op.getIndicesMutable().assign(indices);
  op.getOffsetsMutable().assign(offsets);
  op.getWeightsMutable().assign(weights);
  op.setIncludeLastOffset(true);
}

void rowq::tiling::selectBags(OpBuilder &b, Operation *op, OpFoldResult first,
                              OpFoldResult count, OpFoldResult total) {
  if (auto batch = dyn_cast<BatchedEmbeddingBagOp>(op))
    selectOfBatch(b, batch, first, count, total);
  else if (auto bag = dyn_cast<EmbeddingBagOp>(op))
    selectOfOne(b, bag, first, count);
  else
    selectOfOne(b, cast<ScaledEmbeddingBagOp>(op), first, count);
}
