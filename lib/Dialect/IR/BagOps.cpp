//===- BagOps.cpp - Embedding bags ----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Checks.h"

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

/// `table` has one element per column.
static ParseResult checkPlainTable(Operation *op, Value table) {
  if (checkRank(op, "a table", table, 2))
    return failure();
  int64_t columns = getTensorType(table).getDimSize(1);
  if (ShapedType::isStatic(columns) && columns >= 1 && columns <= kMaxColumns)
    return success();
  return op->emitOpError() << "expected a table with a static width from 1 to "
                           << kMaxColumns << ", found " << table.getType();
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

static ResultShapes getResultShapes(EmbeddingBagOp op) {
  return {getPooledShape(op, op.getTable().getType().getDimSize(1))};
}

LogicalResult EmbeddingBagOp::verify() {
  if (checkRequired(*this, "table", getODSOperands(0)) ||
      checkRequired(*this, "indices", getODSOperands(1)) ||
      checkPlainTable(*this, getTable()) || checkLookup(*this))
    return failure();
  return verifyShapes(*this, getResultShapes(*this));
}

void EmbeddingBagOp::getDimRelations(SmallVectorImpl<DimRelation> &relations) {
  relateLookup(relations, *this);
}

LogicalResult
EmbeddingBagOp::reifyResultShapes(OpBuilder &builder,
                                  ReifiedRankedShapedTypeDims &shapes) {
  return reifyShapes(builder, *this, getResultShapes(*this), shapes);
}

//===----------------------------------------------------------------------===//
// ScaledEmbeddingBagOp
//===----------------------------------------------------------------------===//

static ResultShapes getResultShapes(ScaledEmbeddingBagOp op) {
  return {getPooledShape(op, op.getColumns())};
}

int64_t ScaledEmbeddingBagOp::getColumns() {
  return getFormatAttr() ? getFormatAttr().getColumns()
                         : getTable().getType().getDimSize(1);
}

static ParseResult checkTable(ScaledEmbeddingBagOp op) {
  Value table = op.getTable();
  if (op.getFormat().has_value() == op.getCode().has_value())
    return op.emitOpError() << "expected one of 'format' and 'code', found "
                            << (op.getCode() ? "both" : "neither");
  if (RowFormatAttr format = op.getFormatAttr())
    return failure(checkRank(op, "a table", table, 2) ||
                   checkPackedRows(op, "a table", table, format));
  return failure(
      checkPlainTable(op, table) ||
      checkElementType(op, "a table", table,
                       getStorageType(op.getContext(), *op.getCode())));
}

/// Whether the format of `op` names the tensors that its operands give.
static bool isDescribed(ScaledEmbeddingBagOp op) {
  return op.getFormat() && !op.getFormatAttr().getPlain();
}

/// The groups in a row, if they are counted here and not by a relation. None
/// can tie the bytes of a packed row to a scale, or allow a short last group.
static std::optional<int64_t> getStaticGroups(ScaledEmbeddingBagOp op) {
  OptionalSizes block = op.getBlock();
  if (!block || block->back() == kWholeDim ||
      (!op.getFormat() && op.getColumns() % block->back() == 0))
    return std::nullopt;
  return llvm::divideCeilSigned(op.getColumns(), block->back());
}

static ParseResult checkDescribedParams(ScaledEmbeddingBagOp op) {
  RowFormatAttr format = op.getFormatAttr();
  if (op.getBlock())
    return op.emitOpError() << "expected no block, because " << format
                            << " says what its parameters cover";
  for (auto [place, operand] : {std::pair(Place::ZeroPoint, op.getZeroPoint()),
                                std::pair(Place::Bias, op.getBias())})
    if (!format.getLayout().getSeparate(place) != !operand)
      return op.emitOpError()
             << "expected " << (operand ? "no" : "a") << " '"
             << stringifyPlace(place) << "' operand for " << format;
  return checkSeparate(op, format, op.describeTables().front().separate);
}

/// The operands of `op` have the types that `rowq.dequantize` takes.
static ParseResult checkAffineTypes(ScaledEmbeddingBagOp op) {
  if (op.getScales().size() > 1)
    return op.emitOpError()
           << "expected one scale, found " << op.getScales().size();
  auto check = [&](StringRef name, Value param, auto fits) -> ParseResult {
    if (!param || fits(getTensorType(param).getElementType()))
      return success();
    return op.emitOpError()
           << "expected " << name << ", found " << param.getType();
  };
  return failure(
      check(
          "a scale of f64, f32, f16 or bf16", op.getScale(),
          llvm::IsaPred<Float64Type, Float32Type, Float16Type, BFloat16Type>) ||
      check(
          "a zero point of integers, f32, f16 or bf16", op.getZeroPoint(),
          llvm::IsaPred<IntegerType, Float32Type, Float16Type, BFloat16Type>) ||
      check("a bias of f32, f16 or bf16", op.getBias(),
            llvm::IsaPred<Float32Type, Float16Type, BFloat16Type>));
}

static ParseResult checkTableParams(ScaledEmbeddingBagOp op) {
  if (isDescribed(op))
    return checkDescribedParams(op);
  Value scale = op.getScale();
  Value zeroPoint = op.getZeroPoint();
  OptionalSizes block = op.getBlock();
  if (!scale) {
    if (zeroPoint || op.getBias() || block)
      return op.emitOpError(
          "expected a scale with a zero point, a bias or a block");
    return success();
  }
  RowFormatAttr format = op.getFormatAttr();
  if (format && format.hasScale())
    return op.emitOpError() << "expected no scale operand, because the rows of "
                            << format << " hold their own";
  if (checkQuantizedCode(op, format ? format.getCode() : *op.getCode()) ||
      checkAffineTypes(op))
    return failure();
  if (op.getBias()) {
    if (zeroPoint || block)
      return op.emitOpError("expected no zero point or block with a bias");
    return failure(checkRank(op, "a scale", scale, 1) ||
                   checkRank(op, "a bias", op.getBias(), 1));
  }
  if (!block && getRank(scale) == 1)
    return checkBlockParams(op, ArrayRef<int64_t>{1}, /*rank=*/1, scale,
                            zeroPoint);
  if (checkBlockParams(op, block, /*rank=*/2, scale, zeroPoint))
    return failure();
  std::optional<int64_t> groups = getStaticGroups(op);
  return groups ? checkWidth(op, "a scale", scale, *groups) : success();
}

static ParseResult checkOutput(ScaledEmbeddingBagOp op) {
  std::optional<CodeType> code = op.getOutCode();
  if (code) {
    if (!op.getOutScale())
      return op.emitOpError("expected an output scale with 'quantize'");
    return failure(
        checkCodes(op, "a result", op.getResult(), *code) ||
        checkQuantization(op, *code, op.getOutZeroPoint(), op.getOutRange()) ||
        checkRank(op, "an output scale", op.getOutScale(), 0) ||
        checkRank(op, "an output zero point", op.getOutZeroPoint(), 0));
  }
  if (op.getOutScale() || op.getOutZeroPoint() || op.getOutRange() ||
      op.getOutFormula() != Formula::Reciprocal)
    return op.emitOpError("expected 'quantize' with an output scale, zero "
                          "point, range or formula");
  if (!isa<Float32Type, Float16Type, BFloat16Type>(
          op.getType().getElementType()))
    return op.emitOpError()
           << "expected 'quantize' or an f32, f16 or bf16 result, found "
           << op.getType();
  return success();
}

LogicalResult ScaledEmbeddingBagOp::verify() {
  if (checkRequired(*this, "table", getODSOperands(0)) ||
      checkRequired(*this, "indices", getODSOperands(4)) || checkTable(*this) ||
      checkTableParams(*this) || checkLookup(*this) || checkOutput(*this))
    return failure();
  return verifyShapes(*this, getResultShapes(*this));
}

void ScaledEmbeddingBagOp::getDimRelations(
    SmallVectorImpl<DimRelation> &relations) {
  relateLookup(relations, *this);
  if (isDescribed(*this))
    return relateSeparate(relations, describeTables().front());
  if (!getScale())
    return;
  SmallVector<int64_t, 2> block;
  if (getRank(getScale()) == 1)
    block.push_back(1);
  else if (DenseI64ArrayAttr sizes = getBlockAttr())
    llvm::append_range(
        block, sizes.asArrayRef().drop_back(getStaticGroups(*this) ? 1 : 0));
  relateBlocks(relations, block, getTable(), getScale(), getZeroPoint());
  if (getBias())
    relateLeadingDims(relations, getBias(), getScale());
}

LogicalResult
ScaledEmbeddingBagOp::reifyResultShapes(OpBuilder &builder,
                                        ReifiedRankedShapedTypeDims &shapes) {
  return reifyShapes(builder, *this, getResultShapes(*this), shapes);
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

static ResultShapes getResultShapes(BatchedEmbeddingBagOp op) {
  int64_t columns = 0;
  for (int64_t table : op.getFeatures())
    columns += op.getTableFormat(table).getColumns();
  return {ResultShape{getBagCount(op), ResultDim::fixed(columns)}};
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
    if (!format.hasScale() && getBitWidth(format.getLayout().codes.number) <= 8)
      return op.emitOpError() << "expected formats with parameters or with "
                                 "f32, f16 or bf16 codes, found "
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
  if (checkFeatures(*this) || checkTables(*this))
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
  return verifyShapes(*this, getResultShapes(*this));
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

LogicalResult
BatchedEmbeddingBagOp::reifyResultShapes(OpBuilder &builder,
                                         ReifiedRankedShapedTypeDims &shapes) {
  return reifyShapes(builder, *this, getResultShapes(*this), shapes);
}
