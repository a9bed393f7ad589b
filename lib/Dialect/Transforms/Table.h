//===- Table.h - A table while it is being fused ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TRANSFORMS_TABLE_H
#define ROWQ_LIB_DIALECT_TRANSFORMS_TABLE_H

#include "Element.h"
#include "Rewriting.h"
#include "rowq/Dialect/IR/RowQOps.h"

namespace mlir::rowq::detail {

/// The operands and attributes with which bags and products name their table.
struct Table {
  /// Floats that are read as they are.
  static Table getPlain(Value data);

  template <typename Op>
  static Table get(Op op) {
    return {op.getTable(),
            op.getScale(),
            op.getZeroPoint(),
            op.getBias(),
            op.getScales().size() > 1 ? op.getScales().back() : Value(),
            op.getFormatAttr(),
            op.getCode(),
            op.getBlockAttr(),
            op.getRoundTable().value_or(nullptr)};
  }

  /// Whether `data` is f32, f16 or bf16, with one value in each element.
  bool isPlain() const;

  SmallVector<Value, 2> getScales() const;
  CodeTypeAttr getCodeAttr() const;

  Value data, scale, zeroPoint, bias;
  /// The second of `scale(...)`.
  Value secondScale;
  RowFormatAttr format;
  /// Without `format`.
  std::optional<CodeType> code;
  DenseI64ArrayAttr block;
  Type roundTo;
};

// These change no IR. They are shared by the patterns and the remarks.

/// Makes `table` stand for the op that produces its data.
LogicalResult absorbProducer(Table &table, Refuse refuse);

/// Makes `table` stand for `cast`, a conversion to floats, apart from its data.
LogicalResult absorbCast(Table &table, const Element &cast, Refuse refuse);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_TABLE_H
