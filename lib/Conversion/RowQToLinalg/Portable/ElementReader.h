//===- ElementReader.h - One element of any table ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_ELEMENTREADER_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_ELEMENTREADER_H

#include "GenericBuilder.h"
#include "rowq/Dialect/IR/RowQOps.h"

namespace mlir::rowq::portable {

/// Decodes a table one element at a time, inside the body of a generic. It has
/// no code for any format. A `row` has an index for each dimension of the table
/// but the last.
class ElementReader {
public:
  ElementReader(GenericBuilder &b, const TableRef &table);
  /// A table in the bytes `buffer`. `bases` says where its rows start, and then
  /// where each of its separate tensors does.
  ElementReader(GenericBuilder &b, RowFormatAttr format, Value buffer,
                ValueRange bases);

  const Layout &getLayout() const { return layout; }

  /// The entry of `field` for `column`, in the field's storage type. An integer
  /// of under 8 bits is widened to the number that it stands for.
  Value readEntry(const Field &field, ValueRange row, Value column) const;
  /// The exact f32 value.
  Value decode(ValueRange row, Value column) const;

private:
  /// The tensor that holds a field, and if that is a buffer where the field's
  /// rows start.
  struct Storage {
    Value data = {}, base = {};
  };

  Value readElement(const Field &field, ValueRange row, Value element) const;
  Value readPlane(const Field &field, const Plane &plane, ValueRange row,
                  Value entry) const;
  Value readNumber(const Field &field, ValueRange row, Value column) const;
  Value multiply(ArrayRef<Field> factors, ValueRange row, Value column) const;
  Storage getStorage(const Field &field) const {
    return storages[static_cast<size_t>(field.place)];
  }

  GenericBuilder &b;
  const Layout &layout;
  /// For each `Place`.
  std::array<Storage, 1 + std::size(kSeparatePlaces)> storages;
  Type roundTo;
};

} // namespace mlir::rowq::portable

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_PORTABLE_ELEMENTREADER_H
