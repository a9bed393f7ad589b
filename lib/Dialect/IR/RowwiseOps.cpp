//===- RowwiseOps.cpp - Ops on rows with their own scale ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Checks.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

static ParseResult checkHasParams(Operation *op, RowFormatAttr format) {
  if (format.hasScale())
    return success();
  return op->emitOpError() << "expected a format with parameters, found "
                           << format;
}

/// `codes` and `params` are rows of `format`, taken apart.
static ParseResult checkUnpackedRows(Operation *op, Value codes,
                                     ValueRange params, RowFormatAttr format) {
  if (params.size() != format.getNumParams())
    return op->emitOpError()
           << "expected " << format.getNumParams() << " row parameters for "
           << format << ", found " << params.size();
  if (checkElementType(op, "codes", codes,
                       getStorageType(op->getContext(), format.getCode())) ||
      checkWidth(op, "codes", codes, format.getColumns()))
    return failure();
  for (auto [index, param] : llvm::enumerate(params)) {
    StringRef name = index == 0 ? "a scale" : "a bias";
    if (checkElementType(op, name, param, format.getParamType()) ||
        checkRank(op, name, param, getRank(codes) - 1))
      return failure();
  }
  return success();
}

static ParseResult checkEitherForm(Operation *op, Value data, ValueRange params,
                                   RowFormatAttr format) {
  return params.empty() ? checkPackedRows(op, "packed rows", data, format)
                        : checkUnpackedRows(op, data, params, format);
}

/// The shapes of as many rows as `source` has, each `width` wide, and of
/// `numParams` parameters for them.
static ResultShapes getRowShapes(Value source, int64_t width,
                                 unsigned numParams = 0) {
  ResultShapes shapes(1 + numParams, getShapeOf(source, /*dropped=*/1));
  shapes.front().push_back(ResultDim::fixed(width));
  return shapes;
}

//===----------------------------------------------------------------------===//
// QuantizeRowwiseOp
//===----------------------------------------------------------------------===//

static ResultShapes getResultShapes(QuantizeRowwiseOp op) {
  RowFormatAttr format = op.getFormat();
  if (op.isPacked())
    return getRowShapes(op.getInput(), format.getRowBytes());
  return getRowShapes(op.getInput(), format.getColumns(),
                      format.getNumParams());
}

LogicalResult QuantizeRowwiseOp::verify() {
  RowFormatAttr format = getFormat();
  if (checkRequired(*this, "input", getODSOperands(0)) ||
      checkHasParams(*this, format) ||
      checkWidth(*this, "an input", getInput(), format.getColumns()) ||
      checkEitherForm(*this, getData(), getParams(), format))
    return failure();
  if (getScaleUb() && !isFp8(format.getCode()))
    return emitOpError() << "expected an fp8 format with 'scale_ub', found "
                         << format;
  if (getValidRows() && getRank(getInput()) < 2)
    return emitOpError()
           << "expected an input of at least rank 2 with 'valid_rows', found "
           << getInput().getType();
  if (checkRank(*this, "'valid_rows'", getValidRows(), getRank(getInput()) - 2))
    return failure();
  return verifyShapes(*this, getResultShapes(*this));
}

void QuantizeRowwiseOp::getDimRelations(
    SmallVectorImpl<DimRelation> &relations) {
  if (getValidRows())
    relateLeadingDims(relations, getValidRows(), getInput());
}

LogicalResult
QuantizeRowwiseOp::reifyResultShapes(OpBuilder &builder,
                                     ReifiedRankedShapedTypeDims &shapes) {
  return reifyShapes(builder, *this, getResultShapes(*this), shapes);
}

//===----------------------------------------------------------------------===//
// DequantizeRowwiseOp
//===----------------------------------------------------------------------===//

static ResultShapes getResultShapes(DequantizeRowwiseOp op) {
  return getRowShapes(op.getData(), op.getFormat().getColumns());
}

LogicalResult DequantizeRowwiseOp::verify() {
  if (checkHasParams(*this, getFormat()) ||
      checkEitherForm(*this, getData(), getParams(), getFormat()))
    return failure();
  return verifyShapes(*this, getResultShapes(*this));
}

void DequantizeRowwiseOp::getDimRelations(
    SmallVectorImpl<DimRelation> &relations) {
  for (Value param : getParams())
    relateLeadingDims(relations, param, getData());
}

LogicalResult
DequantizeRowwiseOp::reifyResultShapes(OpBuilder &builder,
                                       ReifiedRankedShapedTypeDims &shapes) {
  return reifyShapes(builder, *this, getResultShapes(*this), shapes);
}

//===----------------------------------------------------------------------===//
// PackRowsOp
//===----------------------------------------------------------------------===//

static ResultShapes getResultShapes(PackRowsOp op) {
  return getRowShapes(op.getCodes(), op.getFormat().getRowBytes());
}

LogicalResult PackRowsOp::verify() {
  if (checkUnpackedRows(*this, getCodes(), getParams(), getFormat()))
    return failure();
  return verifyShapes(*this, getResultShapes(*this));
}

void PackRowsOp::getDimRelations(SmallVectorImpl<DimRelation> &relations) {
  for (Value param : getParams())
    relateLeadingDims(relations, param, getCodes());
}

LogicalResult
PackRowsOp::reifyResultShapes(OpBuilder &builder,
                              ReifiedRankedShapedTypeDims &shapes) {
  return reifyShapes(builder, *this, getResultShapes(*this), shapes);
}

//===----------------------------------------------------------------------===//
// UnpackRowsOp
//===----------------------------------------------------------------------===//

static ResultShapes getResultShapes(UnpackRowsOp op) {
  return getRowShapes(op.getRows(), op.getFormat().getColumns(),
                      op.getFormat().getNumParams());
}

LogicalResult UnpackRowsOp::verify() {
  if (checkPackedRows(*this, "packed rows", getRows(), getFormat()) ||
      checkUnpackedRows(*this, getCodes(), getParams(), getFormat()))
    return failure();
  return verifyShapes(*this, getResultShapes(*this));
}

void UnpackRowsOp::getDimRelations(SmallVectorImpl<DimRelation> &) {}

LogicalResult
UnpackRowsOp::reifyResultShapes(OpBuilder &builder,
                                ReifiedRankedShapedTypeDims &shapes) {
  return reifyShapes(builder, *this, getResultShapes(*this), shapes);
}

//===----------------------------------------------------------------------===//
// RepackRowsOp
//===----------------------------------------------------------------------===//

static ResultShapes getResultShapes(RepackRowsOp op) {
  return getRowShapes(op.getRows(), op.getOutFormat().getRowBytes());
}

LogicalResult RepackRowsOp::verify() {
  RowFormatAttr from = getFormat();
  RowFormatAttr to = getOutFormat();
  if (from.getCode() != to.getCode() || from.getColumns() != to.getColumns() ||
      from.getNumParams() != to.getNumParams())
    return emitOpError() << "expected formats with the same code type, columns "
                            "and number of parameters, found "
                         << from << " and " << to;
  if (checkPackedRows(*this, "packed rows", getRows(), from))
    return failure();
  return verifyShapes(*this, getResultShapes(*this));
}

void RepackRowsOp::getDimRelations(SmallVectorImpl<DimRelation> &) {}

LogicalResult
RepackRowsOp::reifyResultShapes(OpBuilder &builder,
                                ReifiedRankedShapedTypeDims &shapes) {
  return reifyShapes(builder, *this, getResultShapes(*this), shapes);
}
