//===- SpelledTable.h - Floats that stand for codes -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TRANSFORMS_SPELLEDTABLE_H
#define ROWQ_LIB_DIALECT_TRANSFORMS_SPELLEDTABLE_H

#include "Dequantization.h"
#include "Formats.h"

namespace mlir::rowq::detail {

/// A matrix of floats that is worked out from codes, in any number of steps.
/// Unlike `absorbProducer`, this does not need the steps to be tensors of the
/// table's shape, so it sees through transposes and into a linalg op.
class SpelledTable {
public:
  /// Matches `element`, whose root is [rows, columns], rounded to `roundTo`.
  static FailureOr<SpelledTable> match(Element element, Type roundTo,
                                       Refuse refuse);

  /// The shape of the matrix, which has a static width.
  ArrayRef<int64_t> getShape() const { return shape; }

  /// Whether the matrix is some rows of the table.
  bool isGathered() const { return indices != nullptr; }

  Table create(OpBuilder &builder, Location loc) const;

  /// The vector of the rows that are gathered, or null.
  Value createRows(OpBuilder &builder, Location loc) const;

private:
  LogicalResult matchValues(const Element &element, Refuse refuse);
  LogicalResult matchBias(const Element &sum, Refuse refuse);
  LogicalResult matchCodes(const Element &codes, Refuse refuse);
  LogicalResult matchGather(const Element &element, Refuse refuse);

  Table table;
  SmallVector<int64_t, 2> shape;
  /// These are not yet part of `table`.
  std::optional<Dequantization> dequantization;
  std::optional<Bias> bias;
  Value indices;
};

/// The codes, or the result of a rowq op that reads some, among the few steps
/// that lead to `element`. They vary along the root's dimension `dim`.
std::optional<Element> findCodes(const Element &element, unsigned dim);

/// Whether `type` is one that a table's codes may have.
bool isCodeOfTable(Type type);

/// Makes `table` stand for the codes behind its floats, or for the bytes behind
/// its codes. With `rows`, floats may be gathered first. It changes no IR if it
/// fails.
LogicalResult absorbSpelling(OpBuilder &builder, Location loc, Table &table,
                             Value *rows = nullptr);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_SPELLEDTABLE_H
