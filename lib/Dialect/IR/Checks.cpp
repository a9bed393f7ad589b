//===- Checks.cpp - Checks that several verifiers share -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Checks.h"

namespace mlir::rowq::detail {

ParseResult checkRequired(Operation *op, StringRef name, ValueRange operands) {
  if (operands.size() == 1)
    return success();
  return op->emitOpError() << "expected one operand as the " << name
                           << ", found " << operands.size();
}

ParseResult checkRank(Operation *op, StringRef name, Value value,
                      int64_t rank) {
  if (!value || getRank(value) == rank)
    return success();
  return op->emitOpError() << "expected " << name << " of rank " << rank
                           << ", found " << value.getType();
}

ParseResult checkElementType(Operation *op, StringRef name, Value value,
                             Type expected) {
  if (getTensorType(value).getElementType() == expected)
    return success();
  return op->emitOpError() << "expected " << name << " with " << expected
                           << " elements, found " << value.getType();
}

ParseResult checkWidth(Operation *op, StringRef name, Value value,
                       int64_t width) {
  if (getRank(value) > 0 && getTensorType(value).getShape().back() == width)
    return success();
  return op->emitOpError() << "expected " << name
                           << " with a last dimension of " << width
                           << ", found " << value.getType();
}

ParseResult checkPackedRows(Operation *op, StringRef name, Value rows,
                            RowFormatAttr format) {
  Type byte = IntegerType::get(op->getContext(), 8);
  return failure(checkElementType(op, name, rows, byte) ||
                 checkWidth(op, name, rows, format.getRowBytes()));
}

ParseResult checkQuantizedCode(Operation *op, CodeType code) {
  if (getBitWidth(getNumber(code)) <= 8)
    return success();
  return op->emitOpError()
         << "expected an integer, fp8 or fp4 code type, found "
         << stringifyCodeType(code);
}

ParseResult checkCodes(Operation *op, StringRef name, Value codes,
                       CodeType code) {
  return failure(checkQuantizedCode(op, code) ||
                 checkElementType(op, name, codes,
                                  getStorageType(op->getContext(), code)));
}

ParseResult checkQuantization(Operation *op, CodeType code, Value zeroPoint,
                              OptionalSizes range) {
  if (!isInteger(code) && (zeroPoint || range))
    return op->emitOpError()
           << "expected no " << (zeroPoint ? "zero point" : "range") << " with "
           << stringifyCodeType(code) << " codes";
  if (!range)
    return success();
  CodeRange full = getRange(code);
  if (range->size() == 2 && full.min <= range->front() &&
      range->front() <= range->back() && range->back() <= full.max)
    return success();
  return op->emitOpError() << "expected a range [min, max] within [" << full.min
                           << ", " << full.max << "], found [" << *range << "]";
}

ParseResult checkBlock(Operation *op, OptionalSizes block, int64_t rank) {
  if (!block)
    return success();
  if (static_cast<int64_t>(block->size()) != rank)
    return op->emitOpError()
           << "expected " << rank << " block sizes, one per dimension, found "
           << block->size();
  for (int64_t size : *block)
    if (size != kWholeDim && (size < 1 || size > kMaxBlockSize))
      return op->emitOpError() << "expected block sizes from 1 to "
                               << kMaxBlockSize << " or '?', found " << size;
  return success();
}

ParseResult checkBlockParams(Operation *op, OptionalSizes block, int64_t rank,
                             Value scale, Value zeroPoint) {
  if (checkBlock(op, block, rank))
    return failure();
  if (!block && getRank(scale) != 0)
    return op->emitOpError()
           << "expected a 'block' or a scale of rank 0, found "
           << scale.getType();
  if (block && checkRank(op, "a scale", scale, rank))
    return failure();
  for (auto [dim, size] : llvm::enumerate(getTensorType(scale).getShape()))
    if ((*block)[dim] == kWholeDim && size != 1)
      return op->emitOpError()
             << "expected a scale of size 1 in dimension " << dim
             << ", whose block is '?', found " << scale.getType();
  if (zeroPoint && getRank(zeroPoint) != 0 &&
      getRank(zeroPoint) != getRank(scale))
    return op->emitOpError()
           << "expected a zero point of rank 0 or of the scale's shape, found "
           << zeroPoint.getType();
  return success();
}

int64_t getShortfall(Value data, int64_t dim, int64_t size) {
  int64_t total = getTensorType(data).getDimSize(dim);
  if (dim + 1 < getRank(data) || ShapedType::isDynamic(total))
    return 0;
  return (size - total % size) % size;
}

void relateBlocks(SmallVectorImpl<DimRelation> &relations, OptionalSizes block,
                  Value data, Value scale, Value zeroPoint) {
  ArrayRef<int64_t> sizes = block.value_or(ArrayRef<int64_t>());
  for (int64_t dim : llvm::seq<int64_t>(sizes.size()))
    if (sizes[dim] != kWholeDim && (scale || sizes[dim] != 1))
      relations.push_back({data, dim, scale, dim, sizes[dim],
                           -getShortfall(data, dim, sizes[dim])});
  if (zeroPoint)
    relateLeadingDims(relations, zeroPoint, scale);
}

} // namespace mlir::rowq::detail
