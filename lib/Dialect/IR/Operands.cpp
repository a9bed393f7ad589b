//===- Operands.cpp - Groups of operands that ops share -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Operands.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::detail;

ParseResult rowq::detail::checkPlainTable(Operation *op, Value table) {
  if (checkRank(op, "a table", table, 2))
    return failure();
  int64_t columns = getTensorType(table).getDimSize(1);
  if (ShapedType::isStatic(columns) && columns >= 1 && columns <= kMaxColumns)
    return success();
  return op->emitOpError() << "expected a table with a static width from 1 to "
                           << kMaxColumns << ", found " << table.getType();
}

CodeType TableOperands::getCode() const {
  return code ? *code : format.getCode();
}

int64_t TableOperands::getColumns() const {
  return format ? format.getColumns() : getTensorType(table).getDimSize(1);
}

ParseResult TableOperands::checkStorage() const {
  if ((format != nullptr) == code.has_value())
    return op->emitOpError() << "expected one of 'format' and 'code', found "
                             << (code ? "both" : "neither");
  if (format)
    return failure(checkRank(op, "a table", table, 2) ||
                   checkPackedRows(op, "a table", table, format));
  return failure(checkPlainTable(op, table) ||
                 checkElementType(op, "a table", table,
                                  getStorageType(op->getContext(), getCode())));
}

/// Whether the format names the tensors that the operands give.
bool TableOperands::isDescribed() const { return format && !format.getPlain(); }

/// The groups in a row, if they are counted here and not by a relation. None
/// can tie the bytes of a packed row to a scale, or allow a short last group.
std::optional<int64_t> TableOperands::getStaticGroups() const {
  if (!block || block->back() == kWholeDim ||
      (!format && getColumns() % block->back() == 0))
    return std::nullopt;
  return llvm::divideCeilSigned(getColumns(), block->back());
}

ParseResult TableOperands::checkDescribedParams() const {
  if (block)
    return op->emitOpError() << "expected no block, because " << format
                             << " says what its parameters cover";
  for (auto [place, operand] :
       {std::pair(Place::ZeroPoint, zeroPoint), std::pair(Place::Bias, bias)})
    if (!format.getLayout().getSeparate(place) != !operand)
      return op->emitOpError()
             << "expected " << (operand ? "no" : "a") << " '"
             << stringifyPlace(place) << "' operand for " << format;
  return checkSeparate(op, format, describe().separate);
}

/// The operands have the types that `rowq.dequantize` takes.
ParseResult TableOperands::checkAffineTypes() const {
  if (scales.size() > 1)
    return op->emitOpError() << "expected one scale, found " << scales.size();
  auto checkType = [&](StringRef name, Value param, auto fits) -> ParseResult {
    if (!param || fits(getTensorType(param).getElementType()))
      return success();
    return op->emitOpError()
           << "expected " << name << ", found " << param.getType();
  };
  return failure(
      checkType(
          "a scale of f64, f32, f16 or bf16", scale,
          llvm::IsaPred<Float64Type, Float32Type, Float16Type, BFloat16Type>) ||
      checkType(
          "a zero point of integers, f32, f16 or bf16", zeroPoint,
          llvm::IsaPred<IntegerType, Float32Type, Float16Type, BFloat16Type>) ||
      checkType("a bias of f32, f16 or bf16", bias,
                llvm::IsaPred<Float32Type, Float16Type, BFloat16Type>));
}

ParseResult TableOperands::checkParams() const {
  if (isDescribed())
    return checkDescribedParams();
  if (!scale) {
    if (zeroPoint || bias || block)
      return op->emitOpError(
          "expected a scale with a zero point, a bias or a block");
    return success();
  }
  if (format && format.hasScale())
    return op->emitOpError()
           << "expected no scale operand, because the rows of " << format
           << " hold their own";
  if (checkQuantizedCode(op, getCode()) || checkAffineTypes())
    return failure();
  if (bias) {
    if (zeroPoint || block)
      return op->emitOpError("expected no zero point or block with a bias");
    return failure(checkRank(op, "a scale", scale, 1) ||
                   checkRank(op, "a bias", bias, 1));
  }
  if (!block && getRank(scale) == 1)
    return checkBlockParams(op, ArrayRef<int64_t>{1}, /*rank=*/1, scale,
                            zeroPoint);
  if (checkBlockParams(op, block, /*rank=*/2, scale, zeroPoint))
    return failure();
  std::optional<int64_t> groups = getStaticGroups();
  return groups ? checkWidth(op, "a scale", scale, *groups) : success();
}

ParseResult TableOperands::check() const {
  return failure(checkStorage() || checkParams());
}

void TableOperands::relate(SmallVectorImpl<DimRelation> &relations) const {
  if (isDescribed())
    return relateSeparate(relations, describe());
  if (!scale)
    return;
  SmallVector<int64_t, 2> sizes;
  if (getRank(scale) == 1)
    sizes.push_back(1);
  else if (block)
    llvm::append_range(sizes, block->drop_back(getStaticGroups() ? 1 : 0));
  relateBlocks(relations, sizes, table, scale, zeroPoint);
  if (bias)
    relateLeadingDims(relations, bias, scale);
}
