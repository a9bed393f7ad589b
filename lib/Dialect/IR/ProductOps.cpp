//===- ProductOps.cpp - Queries against a table ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Operands.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

/// The block of a query's scale: a token, unless the scale has rank 0.
template <typename Op>
static SmallVector<int64_t> getQueryBlock(Op op) {
  if (!op.getQueryScale() || getRank(op.getQueryScale()) == 0)
    return {};
  SmallVector<int64_t> block(getRank(op.getQuery()), 1);
  block.back() = kWholeDim;
  return block;
}

template <typename Op>
static ParseResult checkQueryCodes(Op op, CodeType code) {
  if (getBitWidth(code) != 8)
    return op.emitOpError()
           << "expected a query of i8, u8, e4m3 or e5m2 codes, found "
           << stringifyCodeType(code);
  if (!op.getQueryScale())
    return op.emitOpError("expected a query scale with 'dequantize'");
  if (op.getPrecision() != Precision::Float32)
    return op.emitOpError()
           << "expected no precision for a query of codes, found "
           << stringifyPrecision(op.getPrecision());
  SmallVector<int64_t> block = getQueryBlock(op);
  return failure(
      checkCodes(op, "a query", op.getQuery(), code) ||
      checkQuantization(op, code, op.getQueryZeroPoint(), std::nullopt) ||
      checkBlockParams(op, block.empty() ? OptionalSizes() : block,
                       getRank(op.getQuery()), op.getQueryScale(),
                       op.getQueryZeroPoint()));
}

template <typename Op>
static ParseResult checkTableAndQuery(Op op) {
  constexpr unsigned kQuerySegment = 4;
  if (checkRequired(op, "table", op.getODSOperands(0)) ||
      checkRequired(op, "query", op.getODSOperands(kQuerySegment)) ||
      TableOperands(op).check() ||
      checkWidth(op, "a query", op.getQuery(), op.getColumns()))
    return failure();
  if (std::optional<CodeType> code = op.getQueryCode())
    return checkQueryCodes(op, *code);
  if (op.getQueryScale() || op.getQueryZeroPoint())
    return op.emitOpError(
        "expected 'dequantize' with a query scale or zero point");
  if (op.getQuery().getType().getElementTypeBitWidth() == 8)
    return op.emitOpError()
           << "expected 'dequantize' or an f32, f16 or bf16 query, found "
           << op.getQuery().getType();
  return success();
}

template <typename Op>
static void relateTableAndQuery(SmallVectorImpl<DimRelation> &relations,
                                Op op) {
  TableOperands(op).relate(relations);
  if (op.getQueryScale())
    relateBlocks(relations, getQueryBlock(op), op.getQuery(),
                 op.getQueryScale(), op.getQueryZeroPoint());
}

/// The shape of the query, with `last` in place of its columns.
static ResultShape getScoresShape(Value query, ResultDim last) {
  ResultShape shape = getShapeOf(query, /*dropped=*/1);
  shape.push_back(last);
  return shape;
}

//===----------------------------------------------------------------------===//
// ScaledMatmulOp
//===----------------------------------------------------------------------===//

ResultShapes ScaledMatmulOp::getResultShapes() {
  Value scored = getRows() ? Value(getRows()) : getTable();
  return {getScoresShape(getQuery(), {scored, 0})};
}

LogicalResult ScaledMatmulOp::verify() {
  if (checkTableAndQuery(*this) || checkRank(*this, "rows", getRows(), 1) ||
      checkRank(*this, "an addend", getAddend(), 1) || checkOutput(*this))
    return failure();
  return verifyShapes(*this);
}

void ScaledMatmulOp::getDimRelations(SmallVectorImpl<DimRelation> &relations) {
  relateTableAndQuery(relations, *this);
  if (getAddend())
    relateLeadingDims(relations, getAddend(), getTable());
}

//===----------------------------------------------------------------------===//
// ScaledTopKOp
//===----------------------------------------------------------------------===//

ResultShapes ScaledTopKOp::getResultShapes() {
  return ResultShapes(
      2, getScoresShape(getQuery(), ResultDim::fixed(getKAttr().getInt())));
}

LogicalResult ScaledTopKOp::verify() {
  if (checkTableAndQuery(*this))
    return failure();
  int64_t rows = getTable().getType().getDimSize(0), k = getKAttr().getInt();
  if (rows > kMaxRankedRows)
    return emitOpError() << "expected a table of at most " << kMaxRankedRows
                         << " rows, found " << rows;
  if (rows == 0)
    return emitOpError() << "expected a table with rows to rank, found "
                         << getTable().getType();
  int64_t most = ShapedType::isStatic(rows) ? rows : kMaxRankedRows;
  if (k < 1 || k > most)
    return emitOpError() << "expected k from 1 to " << most << ", found " << k;
  return verifyShapes(*this);
}

void ScaledTopKOp::getDimRelations(SmallVectorImpl<DimRelation> &relations) {
  relateTableAndQuery(relations, *this);
}
