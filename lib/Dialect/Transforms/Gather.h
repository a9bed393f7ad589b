//===- Gather.h - Rows that are picked from a tensor ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TRANSFORMS_GATHER_H
#define ROWQ_LIB_DIALECT_TRANSFORMS_GATHER_H

#include "Element.h"
#include "Rewriting.h"

namespace mlir::rowq::detail {

/// An op that copies whole rows of a tensor, at some *positions*. A row is all
/// but the first dimension.
class Gather {
public:
  /// Matches the op that `tensor` comes from, perhaps by way of reshapes. That
  /// is a `linalg.generic`, or an unpooled `rowq.embedding_bag`. It calls
  /// `refuse` only for an op that reads a tensor at a computed row.
  static FailureOr<Gather> match(Value tensor, Refuse refuse = quietly);

  /// What an unpooled bag picks, whatever it makes of those rows.
  static Gather getRowsOf(Operation *bag);

  Operation *getOp() const { return op; }
  Value getTable() const { return table; }
  int64_t getRowSize() const { return rowSize; }
  /// The first dimensions of the result.
  ArrayRef<int64_t> getPositions() const { return positions; }
  /// The index of the row. Its root has the positions whose size is not 1.
  Element getRow() const;

  /// The table as a matrix.
  Value createMatrix(OpBuilder &builder, Location loc) const;
  /// The indices of the rows, in the shape of the positions.
  Value createIndices(OpBuilder &builder, Location loc) const;

  /// Whether the two pick the same rows from tables that have equally many. Two
  /// dynamic numbers of rows count as equal, and the fused op checks that.
  bool picksRowsOf(const Gather &other) const;

private:
  Gather(Operation *op, Value table, int64_t rowSize,
         ArrayRef<int64_t> positions, Element row)
      : op(op), table(table), rowSize(rowSize), positions(positions), row(row) {
  }

  Operation *op;
  Value table;
  int64_t rowSize;
  SmallVector<int64_t> positions;
  /// Its root has all the positions.
  Element row;
};

/// Gives `element`, whose root has the shape `shape`, a root of its first
/// `count` dimensions without those of size 1.
Element dropUnitDims(const Element &element, ArrayRef<int64_t> shape,
                     unsigned count);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_GATHER_H
