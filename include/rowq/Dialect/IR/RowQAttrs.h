//===- RowQAttrs.h - Code types and the row format --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_DIALECT_IR_ROWQATTRS_H
#define ROWQ_DIALECT_IR_ROWQATTRS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"

#include "rowq/Dialect/IR/RowQEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "rowq/Dialect/IR/RowQAttrs.h.inc"

namespace mlir::rowq {

/// The block size that stands for a whole dimension, printed as `?`.
inline constexpr int64_t kWholeDim = -1;
inline constexpr int64_t kMaxRank = 8;
inline constexpr int64_t kMaxColumns = int64_t{1} << 24;
inline constexpr int64_t kMaxAlign = 4096;
inline constexpr int64_t kMaxFeatures = 65536;

/// The smallest and largest code, both included.
struct CodeRange {
  int64_t min;
  int64_t max;
};

unsigned getBitWidth(CodeType code);
bool isInteger(CodeType code);
bool isUnsigned(CodeType code);
bool isFp8(CodeType code);

/// The element type of a tensor that holds one such code per element.
Type getStorageType(MLIRContext *context, CodeType code);

/// The code type that reads elements of `type` as signed integers or as the
/// floats they are, if there is one.
std::optional<CodeType> getCodeType(Type type);

/// The finite values of an integer or fp8 code type, or `narrowed` if given.
CodeRange getRange(CodeType code,
                   std::optional<ArrayRef<int64_t>> narrowed = std::nullopt);

} // namespace mlir::rowq

#endif // ROWQ_DIALECT_IR_ROWQATTRS_H
