//===- Folders.cpp - Folds that change no value ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A fold here keeps every bit of every result, and every error that the op
// could report. That rules out most pairs of ops that look like inverses:
// quantizing rounds, and packing saturates codes and clears padding. Nothing is
// evaluated either, since a dequantized constant is a float copy of a table.
//
//===----------------------------------------------------------------------===//

#include "Shapes.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

/// Whether `operand` can go without taking a check of sizes with it, or a size
/// that a result's type has from it.
static bool isShapeRedundant(Value operand, Value like) {
  return getTensorType(operand).getShape() == getTensorType(like).getShape();
}

/// Drops a zero point of 0. Subtracting -0 would turn a code of -0 into +0.
template <typename Op>
static OpFoldResult dropZeroPoint(Op op, Attribute constant) {
  if (!constant || !(matchPattern(constant, m_Zero()) ||
                     matchPattern(constant, m_PosZeroFloat())))
    return {};
  if (getRank(op.getZeroPoint()) != 0 &&
      !isShapeRedundant(op.getZeroPoint(), op.getScale()))
    return {};
  op.getZeroPointMutable().clear();
  return op.getResult();
}

OpFoldResult QuantizeOp::fold(FoldAdaptor adaptor) {
  return dropZeroPoint(*this, adaptor.getZeroPoint());
}

OpFoldResult DequantizeOp::fold(FoldAdaptor adaptor) {
  return dropZeroPoint(*this, adaptor.getZeroPoint());
}

/// Drops weights that are all 1.
template <typename Op>
static OpFoldResult dropWeights(Op op, Attribute constant) {
  if (!constant || !matchPattern(constant, m_OneFloat()) ||
      !isShapeRedundant(op.getWeights(), op.getIndices()))
    return {};
  op.getWeightsMutable().clear();
  return op.getResult();
}

OpFoldResult EmbeddingBagOp::fold(FoldAdaptor adaptor) {
  return dropWeights(*this, adaptor.getWeights());
}

OpFoldResult ScaledEmbeddingBagOp::fold(FoldAdaptor adaptor) {
  return dropWeights(*this, adaptor.getWeights());
}

/// A factor of 1 changes nothing, if no zero point is out of the codes' range.
LogicalResult MulScalarOp::fold(FoldAdaptor adaptor,
                                SmallVectorImpl<OpFoldResult> &results) {
  OperandRange unchanged = getOperands().drop_back();
  if (!adaptor.getFactor() ||
      !matchPattern(adaptor.getFactor(), m_OneFloat()) || getRelu() ||
      getBitWidth(getCode()) < 8 ||
      !llvm::equal(unchanged.getTypes(), getResultTypes()))
    return failure();
  llvm::append_range(results, unchanged);
  return success();
}

/// Whether every bit of a packed row belongs to a code or a parameter.
static bool hasNoPadding(RowFormatAttr format) {
  return format.getLayout().getUsedBytes() == format.getRowBytes() &&
         format.getColumns() * getBitWidth(format.getCode()) % 8 == 0;
}

OpFoldResult PackRowsOp::fold(FoldAdaptor) {
  auto unpack = getCodes().getDefiningOp<UnpackRowsOp>();
  if (!unpack || unpack.getFormat() != getFormat() ||
      !llvm::equal(unpack.getResults(), getOperands()) ||
      !hasNoPadding(getFormat()))
    return {};
  return unpack.getRows();
}

LogicalResult UnpackRowsOp::fold(FoldAdaptor,
                                 SmallVectorImpl<OpFoldResult> &results) {
  auto pack = getRows().getDefiningOp<PackRowsOp>();
  if (!pack || pack.getFormat() != getFormat() ||
      getBitWidth(getFormat().getCode()) < 8 ||
      !llvm::equal(pack.getOperandTypes(), getResultTypes()))
    return failure();
  // Packing also checks that there are parameters for just as many rows.
  if (!getParams().empty() && !getCodes().getType().hasStaticShape())
    return failure();
  llvm::append_range(results, pack.getOperands());
  return success();
}

OpFoldResult RepackRowsOp::fold(FoldAdaptor) {
  if (getFormat() != getOutFormat() || !hasNoPadding(getFormat()))
    return {};
  return getRows();
}
