//===- MulOps.cpp - Quantized multiplication ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Checks.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

/// The types of the operands cannot tell, as fp4 codes are kept in bytes too.
static ParseResult checkIntegerCode(Operation *op, CodeType code) {
  if (isInteger(code))
    return success();
  return op->emitOpError() << "expected an integer code type, found "
                           << stringifyCodeType(code);
}

//===----------------------------------------------------------------------===//
// MulOp
//===----------------------------------------------------------------------===//

static bool isBroadcast(const ResultDim &dim) {
  return getTensorType(dim.source).getDimSize(dim.dim) == 1;
}

ResultShapes MulOp::getResultShapes() {
  ResultShape shape = getShapeOf(getLhs());
  ResultShape other = getShapeOf(getRhs());
  if (shape.size() < other.size())
    std::swap(shape, other);
  for (auto [dim, otherDim] :
       llvm::zip(llvm::reverse(shape), llvm::reverse(other)))
    if (isBroadcast(dim))
      dim = otherDim;
  return {shape};
}

LogicalResult MulOp::verify() {
  if (checkCodes(*this, "a left operand", getLhs(), getCode()) ||
      checkCodes(*this, "a right operand", getRhs(), getCode()) ||
      checkCodes(*this, "a result", getResult(), getCode()) ||
      checkIntegerCode(*this, getCode()))
    return failure();
  return verifyShapes(*this);
}

void MulOp::getDimRelations(SmallVectorImpl<DimRelation> &relations) {
  ResultShape lhs = getShapeOf(getLhs());
  ResultShape rhs = getShapeOf(getRhs());
  for (auto [left, right] : llvm::zip(llvm::reverse(lhs), llvm::reverse(rhs)))
    if (!isBroadcast(left) && !isBroadcast(right))
      relations.push_back({right.source, right.dim, left.source, left.dim});
}

//===----------------------------------------------------------------------===//
// MulScalarOp
//===----------------------------------------------------------------------===//

ResultShapes MulScalarOp::getResultShapes() {
  return {getShapeOf(getInput()), ResultShape(), ResultShape()};
}

LogicalResult MulScalarOp::verify() {
  if (checkCodes(*this, "an input", getInput(), getCode()) ||
      checkCodes(*this, "result codes", getCodes(), getCode()) ||
      checkCodes(*this, "a result zero point", getOutZeroPoint(), getCode()) ||
      checkIntegerCode(*this, getCode()))
    return failure();
  return verifyShapes(*this);
}

void MulScalarOp::getDimRelations(SmallVectorImpl<DimRelation> &) {}
