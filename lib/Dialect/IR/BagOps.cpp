//===- BagOps.cpp - Embedding bags ----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Operands.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

static ParseResult checkWeightedMode(Operation *op, Pooling mode) {
  if (mode == Pooling::Sum || mode == Pooling::Mean)
    return success();
  return op->emitOpError()
         << "expected the sum or mean mode with weights, found "
         << stringifyPooling(mode);
}

template <typename BagOp>
static ParseResult checkLookup(BagOp op) {
  Value indices = op.getIndices();
  Value offsets = op.getOffsets();
  if (op.getIncludeLastOffset() && !offsets)
    return op.emitOpError("expected offsets with 'include_last_offset'");
  if (op.getMode() == Pooling::None && offsets)
    return op.emitOpError("expected no offsets in the mode none");
  if (op.getMode() != Pooling::None && !offsets && getRank(indices) != 2)
    return op.emitOpError() << "expected offsets or indices of rank 2, found "
                            << indices.getType();
  return failure((offsets && checkRank(op, "indices", indices, 1)) ||
                 checkRank(op, "offsets", offsets, 1) ||
                 (op.getWeights() && checkWeightedMode(op, op.getMode())) ||
                 checkRank(op, "weights", op.getWeights(), getRank(indices)) ||
                 checkRank(op, "a row map", op.getRowMap(), 1));
}

template <typename BagOp>
static void relateLookup(SmallVectorImpl<DimRelation> &relations, BagOp op) {
  if (op.getWeights())
    relateLeadingDims(relations, op.getWeights(), op.getIndices());
  if (op.getIncludeLastOffset())
    relations.push_back(
        {op.getOffsets(), 0, nullptr, 0, /*factor=*/1, /*excess=*/1});
}

template <typename BagOp>
static ResultShape getPooledShape(BagOp op, int64_t columns) {
  ResultShape shape;
  if (op.getOffsets())
    shape.push_back({op.getOffsets(), 0, /*factor=*/1,
                     /*excess=*/op.getIncludeLastOffset()});
  else
    shape =
        getShapeOf(op.getIndices(), /*dropped=*/op.getMode() != Pooling::None);
  shape.push_back(ResultDim::fixed(columns));
  return shape;
}

//===----------------------------------------------------------------------===//
// EmbeddingBagOp
//===----------------------------------------------------------------------===//

ResultShapes EmbeddingBagOp::getResultShapes() {
  return {getPooledShape(*this, getTable().getType().getDimSize(1))};
}

LogicalResult EmbeddingBagOp::verify() {
  if (checkRequired(*this, "table", getODSOperands(0)) ||
      checkRequired(*this, "indices", getODSOperands(1)) ||
      checkPlainTable(*this, getTable()) || checkLookup(*this))
    return failure();
  return verifyShapes(*this);
}

void EmbeddingBagOp::getDimRelations(SmallVectorImpl<DimRelation> &relations) {
  relateLookup(relations, *this);
}

//===----------------------------------------------------------------------===//
// ScaledEmbeddingBagOp
//===----------------------------------------------------------------------===//

ResultShapes ScaledEmbeddingBagOp::getResultShapes() {
  return {getPooledShape(*this, getColumns())};
}

LogicalResult ScaledEmbeddingBagOp::verify() {
  if (checkRequired(*this, "table", getODSOperands(0)) ||
      checkRequired(*this, "indices", getODSOperands(4)) ||
      TableOperands(*this).check() || checkLookup(*this) || checkOutput(*this))
    return failure();
  return verifyShapes(*this);
}

void ScaledEmbeddingBagOp::getDimRelations(
    SmallVectorImpl<DimRelation> &relations) {
  relateLookup(relations, *this);
  TableOperands(*this).relate(relations);
}

//===----------------------------------------------------------------------===//
// BatchedEmbeddingBagOp
//===----------------------------------------------------------------------===//

/// The number of bags per feature.
static ResultDim getBagCount(BatchedEmbeddingBagOp op) {
  auto featuresPerList =
      static_cast<int64_t>(op.getFeatures().size() / op.getOffsets().size());
  return {op.getOffsets().front(), 0, featuresPerList,
          /*excess=*/op.getIncludeLastOffset()};
}

ResultShapes BatchedEmbeddingBagOp::getResultShapes() {
  int64_t columns = 0;
  for (int64_t table : getFeatures())
    columns += getTableFormat(table).getColumns();
  return {ResultShape{getBagCount(*this), ResultDim::fixed(columns)}};
}

static ParseResult checkFeatures(BatchedEmbeddingBagOp op) {
  auto numTables = static_cast<int64_t>(op.getFormats().size());
  auto numFeatures = static_cast<int64_t>(op.getFeatures().size());
  for (auto [name, count] :
       {std::pair("formats", numTables), std::pair("features", numFeatures)})
    if (count < 1 || count > kMaxFeatures)
      return op.emitOpError() << "expected 1 to " << kMaxFeatures << " " << name
                              << ", found " << count;
  for (auto format : op.getFormats().getAsRange<RowFormatAttr>())
    if (Number number = format.getLayout().codes.number;
        !format.hasScale() && getBitWidth(number) <= 8 &&
        number != Number::HFP8)
      return op.emitOpError() << "expected formats with parameters or with "
                                 "f32, f16, bf16 or hfp8 codes, found "
                              << format;
  for (int64_t table : op.getFeatures())
    if (table < 0 || table >= numTables)
      return op.emitOpError() << "expected features that name tables 0 to "
                              << numTables - 1 << ", found " << table;
  return success();
}

static ParseResult checkTables(BatchedEmbeddingBagOp op) {
  OperandRange tables = op.getTables();
  auto numFormats = static_cast<int64_t>(op.getFormats().size());
  int64_t width = 2;
  for (auto format : op.getFormats().getAsRange<RowFormatAttr>())
    width = std::max<int64_t>(
        width, 2 + llvm::range_size(format.getLayout().getSeparate()));
  if (Value extents = op.getExtents()) {
    uint64_t align = op.getExtentAlign();
    if (tables.size() != 1)
      return op.emitOpError()
             << "expected one buffer with 'extents', found " << tables.size();
    if (getTensorType(extents).getShape() !=
        ArrayRef<int64_t>{numFormats, width})
      return op.emitOpError()
             << "expected extents of the shape " << numFormats << "x" << width
             << ", found " << extents.getType();
    if (align > kMaxAlign || !llvm::isPowerOf2_64(align))
      return op.emitOpError()
             << "expected 'extent_align' to be a power of two up to "
             << kMaxAlign << ", found " << static_cast<int64_t>(align);
    return checkRank(op, "a buffer", tables.front(), 1);
  }
  if (width > 2)
    return op.emitOpError("expected 'extents' with separate parameters");
  if (op.getExtentAlign() != 1)
    return op.emitOpError("expected 'extents' with 'extent_align'");
  if (tables.size() != op.getFormats().size())
    return op.emitOpError()
           << "expected 'extents' or " << numFormats
           << " tables, one per format, found " << tables.size();
  for (int64_t index : llvm::seq(numFormats)) {
    std::string name = "table " + std::to_string(index);
    if (checkRank(op, name, tables[index], 2) ||
        checkPackedRows(op, name, tables[index], op.getTableFormat(index)))
      return failure();
  }
  return success();
}

static ParseResult checkLocators(BatchedEmbeddingBagOp op) {
  size_t count = op.getLocators().size();
  if (count == 2 || count > 3)
    return op.emitOpError() << "expected extents alone, or with a row map and "
                               "its starts, found "
                            << count << " operands";
  if (count == 0)
    return success();
  int64_t numStarts = llvm::range_size(op.getFeatures()) + 1;
  Value starts = op.getRowMapStarts();
  if (starts && getTensorType(starts).getShape() != ArrayRef(numStarts))
    return op.emitOpError()
           << "expected " << numStarts << " starts of row maps, found "
           << starts.getType();
  return failure(checkElementType(op, "extents", op.getExtents(),
                                  IntegerType::get(op.getContext(), 64)) ||
                 checkRank(op, "a row map", op.getRowMap(), 1));
}

/// There are `count` `lists`, of rank 1 and of one element type.
static ParseResult checkLists(Operation *op, StringRef name, ValueRange lists,
                              size_t count) {
  if (lists.size() != count)
    return op->emitOpError()
           << "expected as many operands of " << name << " as of indices ("
           << count << "), found " << lists.size();
  Type type = getTensorType(lists.front()).getElementType();
  for (Value list : lists)
    if (checkRank(op, name, list, 1) || checkElementType(op, name, list, type))
      return failure();
  return success();
}

LogicalResult BatchedEmbeddingBagOp::verify() {
  if (checkFeatures(*this) || checkLocators(*this) || checkTables(*this))
    return failure();
  if (getMode() == Pooling::None)
    return emitOpError("expected the sum, mean or max mode, found none");
  size_t count = getIndices().size();
  if (count != 1 && count != getFeatures().size())
    return emitOpError()
           << "expected one operand of indices, or one per feature ("
           << getFeatures().size() << "), found " << count;
  if (checkLists(*this, "indices", getIndices(), count) ||
      checkLists(*this, "offsets", getOffsets(), count))
    return failure();
  if (!getWeights().empty() &&
      (checkWeightedMode(*this, getMode()) ||
       checkLists(*this, "weights", getWeights(), count)))
    return failure();
  return verifyShapes(*this);
}

void BatchedEmbeddingBagOp::getDimRelations(
    SmallVectorImpl<DimRelation> &relations) {
  ResultDim bags = getBagCount(*this);
  if (bags.factor != 1 || bags.excess != 0)
    relations.push_back({bags.source, 0, nullptr, 0, bags.factor, bags.excess});
  for (Value offsets : getOffsets().drop_front())
    relateLeadingDims(relations, offsets, bags.source);
  for (auto [weights, indices] : llvm::zip(getWeights(), getIndices()))
    relateLeadingDims(relations, weights, indices);
}
