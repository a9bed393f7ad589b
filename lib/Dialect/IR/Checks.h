//===- Checks.h - Checks that several verifiers share -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_IR_CHECKS_H
#define ROWQ_LIB_DIALECT_IR_CHECKS_H

#include "Shapes.h"

namespace mlir::rowq::detail {

// Each check emits an error on `op` if it fails, and calls a value by `name`.
// They return `ParseResult`, which converts to true on failure, so that a
// verifier can chain them with `||`.

using OptionalSizes = std::optional<ArrayRef<int64_t>>;

/// `operands`, the segment of a required operand, has just one. ODS counts only
/// the optional ones, so this must come before any use of an accessor.
ParseResult checkRequired(Operation *op, StringRef name, ValueRange operands);

/// A null `value` passes.
ParseResult checkRank(Operation *op, StringRef name, Value value, int64_t rank);

ParseResult checkElementType(Operation *op, StringRef name, Value value,
                             Type expected);

/// The last dimension of `value` exists and has the static size `width`.
ParseResult checkWidth(Operation *op, StringRef name, Value value,
                       int64_t width);

/// `rows` holds packed rows of `format`.
ParseResult checkPackedRows(Operation *op, StringRef name, Value rows,
                            RowFormatAttr format);

/// `format` is plain, as the ops that pack and unpack need.
ParseResult checkPlain(Operation *op, RowFormatAttr format);

/// `tensors` are the separate tensors of a table in `format`.
ParseResult checkSeparate(Operation *op, RowFormatAttr format,
                          ValueRange tensors);

/// Ties the rows of `table` to those of its separate tensors.
void relateSeparate(SmallVectorImpl<DimRelation> &relations,
                    const TableRef &table);

/// `code` is an integer, fp8 or fp4 type.
ParseResult checkQuantizedCode(Operation *op, CodeType code);

/// `code` is an integer, fp8 or fp4 type, and `codes` holds one per element.
ParseResult checkCodes(Operation *op, StringRef name, Value codes,
                       CodeType code);

/// Values can be quantized to `code` with the optional `zeroPoint` and `range`.
ParseResult checkQuantization(Operation *op, CodeType code, Value zeroPoint,
                              OptionalSizes range);

/// An optional `block` has `rank` valid sizes.
ParseResult checkBlock(Operation *op, OptionalSizes block, int64_t rank);

/// `scale` and the optional `zeroPoint` suit blocks of a tensor of `rank`.
ParseResult checkBlockParams(Operation *op, OptionalSizes block, int64_t rank,
                             Value scale, Value zeroPoint);

/// How many elements the last group of `size` lacks in dimension `dim` of
/// `data`. Only a static last dimension may end in a short group.
int64_t getShortfall(Value data, int64_t dim, int64_t size);

/// Ties `data` to `scale` in each dimension that `block` has a size for, and
/// the optional `zeroPoint` to `scale`. Without a scale, only asks for whole
/// blocks where a short one is not allowed.
void relateBlocks(SmallVectorImpl<DimRelation> &relations, OptionalSizes block,
                  Value data, Value scale, Value zeroPoint);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_IR_CHECKS_H
