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
  if (checkPlain(op, format))
    return failure();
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

ResultShapes QuantizeRowwiseOp::getResultShapes() {
  RowFormatAttr format = getFormat();
  if (isPacked())
    return getRowShapes(getInput(), format.getRowBytes());
  return getRowShapes(getInput(), format.getColumns(), format.getNumParams());
}

Value QuantizeRowwiseOp::getScaleUb() {
  return !getLimits().empty() && getRank(getLimits().front()) == 0
             ? getLimits().front()
             : Value();
}

Value QuantizeRowwiseOp::getMinMax() {
  return !getLimits().empty() && getRank(getLimits().back()) > 0
             ? getLimits().back()
             : Value();
}

static ParseResult checkRecipe(QuantizeRowwiseOp op) {
  RowFormatAttr format = op.getFormat();
  if (format.getPlain())
    return checkHasParams(op, format);
  BlockRecipe recipe = format.getBlockRecipe();
  if (recipe == BlockRecipe::None)
    return op.emitOpError() << "expected a format that can be written, found "
                            << format << ", which can only be read";
  if (recipe == BlockRecipe::PowerOf2 && !op.getCheck())
    return op.emitOpError()
           << "expected 'check', because " << format << " cannot hold NaN";
  return success();
}

static ParseResult checkLimits(QuantizeRowwiseOp op) {
  Value scaleUb = op.getScaleUb(), minMax = op.getMinMax();
  if (op.getLimits().size() != size_t{!!scaleUb} + !!minMax)
    return op.emitOpError()
           << "expected 'scale_ub' of rank 0 and 'min_max' of a higher rank, "
              "found "
           << op.getLimits().getTypes();
  std::optional<PlainFormat> plain = op.getFormat().getPlain();
  if (scaleUb && !(plain && isFp8(plain->code)))
    return op.emitOpError() << "expected an fp8 format with 'scale_ub', found "
                            << op.getFormat();
  if (minMax && !plain)
    return op.emitOpError()
           << "expected a format with parameters for the whole row with "
              "'min_max', found "
           << op.getFormat();
  return failure(checkRank(op, "'min_max'", minMax, getRank(op.getInput())) ||
                 (minMax && checkWidth(op, "'min_max'", minMax, 2)));
}

LogicalResult QuantizeRowwiseOp::verify() {
  RowFormatAttr format = getFormat();
  if (checkRequired(*this, "input", getODSOperands(0)) || checkRecipe(*this) ||
      checkWidth(*this, "an input", getInput(), format.getColumns()) ||
      checkEitherForm(*this, getData(), getParams(), format) ||
      checkLimits(*this))
    return failure();
  if (getValidRows() && getRank(getInput()) < 2)
    return emitOpError()
           << "expected an input of at least rank 2 with 'valid_rows', found "
           << getInput().getType();
  if (checkRank(*this, "'valid_rows'", getValidRows(), getRank(getInput()) - 2))
    return failure();
  return verifyShapes(*this);
}

void QuantizeRowwiseOp::getDimRelations(
    SmallVectorImpl<DimRelation> &relations) {
  if (getValidRows())
    relateLeadingDims(relations, getValidRows(), getInput());
  if (Value minMax = getMinMax())
    for (int64_t dim : llvm::seq(getRank(minMax) - 1))
      relations.push_back({minMax, dim, getInput(), dim});
}

//===----------------------------------------------------------------------===//
// DequantizeRowwiseOp
//===----------------------------------------------------------------------===//

ResultShapes DequantizeRowwiseOp::getResultShapes() {
  return getRowShapes(getData(), getFormat().getColumns());
}

static ParseResult checkDescribedRows(DequantizeRowwiseOp op) {
  Value rows = op.getData();
  return failure(
      checkPackedRows(op, "packed rows", rows, op.getFormat()) ||
      checkSeparate(op, op.getFormat(), op.getParams()) ||
      (!op.getParams().empty() && checkRank(op, "packed rows", rows, 2)));
}

LogicalResult DequantizeRowwiseOp::verify() {
  RowFormatAttr format = getFormat();
  if (checkHasParams(*this, format) ||
      (format.getPlain()
           ? checkEitherForm(*this, getData(), getParams(), format)
           : checkDescribedRows(*this)))
    return failure();
  return verifyShapes(*this);
}

void DequantizeRowwiseOp::getDimRelations(
    SmallVectorImpl<DimRelation> &relations) {
  if (isPacked())
    return relateSeparate(relations, describeTables().front());
  for (Value param : getParams())
    relateLeadingDims(relations, param, getData());
}

//===----------------------------------------------------------------------===//
// PackRowsOp
//===----------------------------------------------------------------------===//

ResultShapes PackRowsOp::getResultShapes() {
  return getRowShapes(getCodes(), getFormat().getRowBytes());
}

LogicalResult PackRowsOp::verify() {
  if (checkUnpackedRows(*this, getCodes(), getParams(), getFormat()))
    return failure();
  return verifyShapes(*this);
}

void PackRowsOp::getDimRelations(SmallVectorImpl<DimRelation> &relations) {
  for (Value param : getParams())
    relateLeadingDims(relations, param, getCodes());
}

//===----------------------------------------------------------------------===//
// UnpackRowsOp
//===----------------------------------------------------------------------===//

ResultShapes UnpackRowsOp::getResultShapes() {
  return getRowShapes(getRows(), getFormat().getColumns(),
                      getFormat().getNumParams());
}

LogicalResult UnpackRowsOp::verify() {
  if (checkPackedRows(*this, "packed rows", getRows(), getFormat()) ||
      checkUnpackedRows(*this, getCodes(), getParams(), getFormat()))
    return failure();
  return verifyShapes(*this);
}

void UnpackRowsOp::getDimRelations(SmallVectorImpl<DimRelation> &) {}

//===----------------------------------------------------------------------===//
// RepackRowsOp
//===----------------------------------------------------------------------===//

ResultShapes RepackRowsOp::getResultShapes() {
  return getRowShapes(getRows(), getOutFormat().getRowBytes());
}

LogicalResult RepackRowsOp::verify() {
  RowFormatAttr from = getFormat();
  RowFormatAttr to = getOutFormat();
  if (checkPlain(*this, from) || checkPlain(*this, to))
    return failure();
  if (from.getCode() != to.getCode() || from.getColumns() != to.getColumns() ||
      from.getNumParams() != to.getNumParams())
    return emitOpError() << "expected formats with the same code type, columns "
                            "and number of parameters, found "
                         << from << " and " << to;
  if (checkPackedRows(*this, "packed rows", getRows(), from))
    return failure();
  return verifyShapes(*this);
}

void RepackRowsOp::getDimRelations(SmallVectorImpl<DimRelation> &) {}
