//===- RowQAttrs.h - Code types and the row format --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_DIALECT_IR_ROWQATTRS_H
#define ROWQ_DIALECT_IR_ROWQATTRS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "rowq/Dialect/IR/Layout.h"

#include "rowq/Dialect/IR/RowQEnums.h.inc"

namespace mlir::rowq {

/// A row of one block: codes that follow each other and, before or after them,
/// at most a scale and a bias. Only such rows can be packed and unpacked.
struct PlainFormat {
  CodeType code;
  std::optional<Number> params = std::nullopt;
  bool paramsFirst = false;
  bool highFirst = false;

  LogicalResult verify(function_ref<InFlightDiagnostic()> emitError) const;
  unsigned getNumParams() const;
  Layout getLayout(int64_t columns, int64_t align = 1) const;
};

/// How `rowq.quantize_rowwise` chooses the parameters of a block.
enum class BlockRecipe : uint8_t { None, AbsMax, Peak, MinMax, PowerOf2 };

} // namespace mlir::rowq

#define GET_ATTRDEF_CLASSES
#include "rowq/Dialect/IR/RowQAttrs.h.inc"

namespace mlir::rowq {

inline constexpr int64_t kMaxRank = 8;
inline constexpr int64_t kMaxFeatures = 65536;
/// The most rows that `rowq.scaled_topk` ranks.
inline constexpr int64_t kMaxRankedRows = UINT32_MAX;
/// The columns of a query that are rounded with one scale.
inline constexpr int64_t kQueryBlock = 32;

/// The smallest and largest code, both included.
struct CodeRange {
  int64_t min;
  int64_t max;
};

unsigned getBitWidth(CodeType code);
bool isInteger(CodeType code);
bool isUnsigned(CodeType code);
bool isFp8(CodeType code);
Number getNumber(CodeType code);

/// The element type of a tensor that holds one such code per element.
Type getStorageType(MLIRContext *context, CodeType code);

/// The code type that reads elements of `type` as signed integers or as the
/// floats they are, if there is one.
std::optional<CodeType> getCodeType(Type type);

/// The finite values of an integer, fp8 or fp4 code type, or else `narrowed`.
CodeRange getRange(CodeType code,
                   std::optional<ArrayRef<int64_t>> narrowed = std::nullopt);

} // namespace mlir::rowq

#endif // ROWQ_DIALECT_IR_ROWQATTRS_H
