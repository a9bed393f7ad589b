//===- AffineOps.cpp - Affine quantization ops ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Checks.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

//===----------------------------------------------------------------------===//
// QuantizeOp
//===----------------------------------------------------------------------===//

ResultShapes QuantizeOp::getResultShapes() { return {getShapeOf(getInput())}; }

LogicalResult QuantizeOp::verify() {
  if (checkCodes(*this, "a result", getResult(), getCode()) ||
      checkQuantization(*this, getCode(), getZeroPoint(), getRange()) ||
      checkBlockParams(*this, getBlock(), getRank(getInput()), getScale(),
                       getZeroPoint()))
    return failure();
  return verifyShapes(*this);
}

void QuantizeOp::getDimRelations(SmallVectorImpl<DimRelation> &relations) {
  relateBlocks(relations, getBlock(), getInput(), getScale(), getZeroPoint());
}

//===----------------------------------------------------------------------===//
// DequantizeOp
//===----------------------------------------------------------------------===//

ResultShapes DequantizeOp::getResultShapes() {
  return {getShapeOf(getInput())};
}

LogicalResult DequantizeOp::verify() {
  if (checkCodes(*this, "an input", getInput(), getCode()) ||
      checkBlockParams(*this, getBlock(), getRank(getInput()), getScale(),
                       getZeroPoint()))
    return failure();
  return verifyShapes(*this);
}

void DequantizeOp::getDimRelations(SmallVectorImpl<DimRelation> &relations) {
  relateBlocks(relations, getBlock(), getInput(), getScale(), getZeroPoint());
}

//===----------------------------------------------------------------------===//
// ChooseQParamsOp
//===----------------------------------------------------------------------===//

/// The shape that has one element per block of `input`.
static ResultShape getParamShape(Value input, OptionalSizes block) {
  if (!block)
    return {};
  ResultShape shape = getShapeOf(input);
  for (auto [dim, size] : llvm::zip_equal(shape, *block)) {
    if (size == kWholeDim)
      dim = ResultDim::fixed(1);
    else
      dim = {input, dim.dim, size, -getShortfall(input, dim.dim, size)};
  }
  return shape;
}

ResultShapes ChooseQParamsOp::getResultShapes() {
  ResultShape params = getParamShape(getInput(), getBlock());
  return {params, params};
}

static ParseResult checkScheme(Operation *op, CodeType code, Scheme scheme,
                               OptionalSizes range, FloatAttr eps) {
  if (checkQuantizedCode(op, code) ||
      checkQuantization(op, code, /*zeroPoint=*/nullptr, range))
    return failure();
  if (getBitWidth(code) > 16)
    return op->emitOpError() << "expected codes of at most 16 bits, found "
                             << stringifyCodeType(code);
  if (!isInteger(code) && scheme != Scheme::Symmetric &&
      scheme != Scheme::AbsMax)
    return op->emitOpError()
           << "expected the symmetric or absmax scheme with fp"
           << getBitWidth(code) << " codes, found " << stringifyScheme(scheme);
  auto [min, max] = getRange(code, range);
  int64_t middle = isUnsigned(code) ? (min + max + 1) / 2 : 0;
  if (middle < min || middle >= max)
    return op->emitOpError() << "expected a range with min <= " << middle
                             << " < max, found [" << min << ", " << max << "]";
  if (eps && (!eps.getValue().isFiniteNonZero() || eps.getValue().isNegative()))
    return op->emitOpError()
           << "expected a positive, finite 'eps', found " << eps;
  return success();
}

LogicalResult ChooseQParamsOp::verify() {
  if (checkScheme(*this, getCode(), getScheme(), getRange(), getEpsAttr()) ||
      checkBlock(*this, getBlock(), getRank(getInput())))
    return failure();
  return verifyShapes(*this);
}

void ChooseQParamsOp::getDimRelations(SmallVectorImpl<DimRelation> &relations) {
  relateBlocks(relations, getBlock(), getInput(), /*scale=*/nullptr,
               /*zeroPoint=*/nullptr);
}

//===----------------------------------------------------------------------===//
// DynamicQuantizeOp
//===----------------------------------------------------------------------===//

ResultShapes DynamicQuantizeOp::getResultShapes() {
  ResultShape params = getParamShape(getInput(), getBlock());
  return {getShapeOf(getInput()), params, params};
}

LogicalResult DynamicQuantizeOp::verify() {
  if (checkScheme(*this, getCode(), getScheme(), getRange(), getEpsAttr()) ||
      checkCodes(*this, "codes", getCodes(), getCode()) ||
      checkBlock(*this, getBlock(), getRank(getInput())))
    return failure();
  for (size_t dim = 1; dim < getBlock().size(); ++dim)
    if (getBlock()[dim - 1] != 1 && getBlock()[dim] != kWholeDim)
      return emitOpError() << "expected each block to be one run of memory, "
                              "with '?' in dimension "
                           << dim << ", found " << getBlock()[dim];
  return verifyShapes(*this);
}

void DynamicQuantizeOp::getDimRelations(
    SmallVectorImpl<DimRelation> &relations) {
  relateBlocks(relations, getBlock(), getInput(), /*scale=*/nullptr,
               /*zeroPoint=*/nullptr);
}
