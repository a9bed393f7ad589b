//===- Table.h - The interpreter's decoder of tables ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// This reads a `Layout` as plain data, one entry at a time. It calls none of
// the layout's functions for sizes and offsets, on purpose: the lowering relies
// on those.

#ifndef ROWQ_LIB_REFERENCE_TABLE_H
#define ROWQ_LIB_REFERENCE_TABLE_H

#include "Frame.h"
#include "rowq/Dialect/IR/RowQOps.h"

namespace mlir::rowq::reference {

using Values = SmallVector<float>;

/// What the stored `bits` of an integer field stand for.
int64_t toInteger(const Field &field, uint64_t bits);
/// The inverse for a field of at most 8 bits, saturating.
uint64_t fromInteger(const Field &field, int64_t value);
float toFloat(const Field &field, uint64_t bits);

/// Where the entries of each field lie.
class Geometry {
public:
  explicit Geometry(RowFormatAttr format);

  int64_t getColumnsPerEntry(const Field &field) const;
  /// The bytes in a row of whichever tensor holds `field`.
  int64_t getRowBytes(const Field &field) const;
  /// The bit of that row at which `plane` has the entry that serves `column`.
  int64_t getBit(const Field &field, const Plane &plane, int64_t column) const;

  const Layout &layout;
  const int64_t blockColumns;

private:
  int64_t blockBytes = 0;
};

/// The bytes of a table, and of its separate tensors.
class Table : public Geometry {
public:
  Table(const TableRef &table, const Frame &frame);

  /// The table that row `index` of `extents` places in one buffer. Reports an
  /// extent that is bad.
  static Table find(const TableRef &table, const Array &extents, int64_t index,
                    uint64_t align, Frame &frame);

  /// Reports a separate tensor whose sizes do not suit the rows.
  static void checkSizes(const TableRef &table, Frame &frame);

  /// The stored bits of the entry of `field` that serves a row and a column.
  uint64_t getBits(const Field &field, int64_t row, int64_t column) const;
  /// That entry must be zero so far.
  void setBits(const Field &field, int64_t row, int64_t column, uint64_t bits);

  Values decode(int64_t row) const;

  int64_t getNumRows() const { return numRows; }

private:
  struct Storage {
    Array bytes;
    int64_t start = 0;
  };

  Storage &getStorage(Place place) {
    return storages[static_cast<size_t>(place)];
  }
  /// The bytes that hold `field`, and where in them `row` starts.
  std::pair<const Array &, int64_t> getRow(const Field &field,
                                           int64_t row) const;
  /// The product of `factors` for each column of `row`.
  Values multiply(ArrayRef<Field> factors, int64_t row) const;
  Values readCodesLessZero(int64_t row) const;

  std::array<Storage, 1 + std::size(kSeparatePlaces)> storages;
  int64_t numRows;
  /// The types, or null, of the format's `round` and of the op's own rounding.
  Type formulaType, valueType;
};

} // namespace mlir::rowq::reference

#endif // ROWQ_LIB_REFERENCE_TABLE_H
