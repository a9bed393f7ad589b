//===- RowQOps.h - RowQ ops -------------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_DIALECT_IR_ROWQOPS_H
#define ROWQ_DIALECT_IR_ROWQOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "rowq/Dialect/IR/RowQAttrs.h"
#include "rowq/Dialect/IR/RowQDialect.h"

namespace mlir::rowq {

/// Requires size(lhs, lhsDim) = size(rhs, rhsDim) * factor + excess. Without
/// `rhs`, some size of zero or more in its place must do.
struct DimRelation {
  Value lhs;
  int64_t lhsDim;
  Value rhs;
  int64_t rhsDim;
  int64_t factor = 1;
  int64_t excess = 0;
};

/// One dimension of a result: (size(source, dim) - excess) / factor, or without
/// a source, `constant`.
struct ResultDim {
  static ResultDim fixed(int64_t size) { return {nullptr, 0, 1, 0, size}; }

  Value source;
  int64_t dim;
  int64_t factor = 1;
  int64_t excess = 0;
  int64_t constant = 0;
};
using ResultShape = SmallVector<ResultDim, 4>;
using ResultShapes = SmallVector<ResultShape, 3>;

/// A table as an op reads it.
struct TableRef {
  /// Describes every kind of table, even floats and codes that are not packed.
  RowFormatAttr format;
  /// The rows, along the last dimension; for a batch, perhaps its one buffer.
  Value data;
  /// Whether `data` is bytes in a format that the op names.
  bool isPacked;
  /// One for each of the format's separate fields, unless they are in a buffer.
  SmallVector<Value, 2> separate = {};
  /// A type that values are rounded to, or null.
  Type roundTo = {};
  /// The width of the op's code type, if `format` rounds that up to a byte.
  std::optional<unsigned> codeBits = std::nullopt;
};

} // namespace mlir::rowq

#include "rowq/Dialect/IR/RowQInterfaces.h.inc"

#define GET_OP_CLASSES
#include "rowq/Dialect/IR/RowQOps.h.inc"

#endif // ROWQ_DIALECT_IR_ROWQOPS_H
