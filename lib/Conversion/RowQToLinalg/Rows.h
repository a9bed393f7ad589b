//===- Rows.h - Reading and writing rows of codes ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_ROWS_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_ROWS_H

#include "TileBuilder.h"
#include "rowq/Dialect/IR/RowQAttrs.h"

namespace mlir::rowq {

/// The codes in a byte of a row in `format`, which is null for unpacked rows.
inline int64_t getCodesPerByte(RowFormatAttr format) {
  return format ? format.getCodesPerByte() : 1;
}

/// Reads rows, packed or not.
struct RowReader {
  /// A matrix, or with `base` a buffer in which the rows start at that byte.
  Value data;
  CodeType code;
  /// The layout of packed rows; null for one code per element.
  RowFormatAttr format;
  /// A vector for each parameter that is not inside the rows.
  Values params = {};
  Value base = {};

  /// Reads the operands of a rowwise op, which are packed if `isPacked`.
  static RowReader get(TileBuilder &b, RowFormatAttr format, bool isPacked,
                       Value data, ValueRange params);

  /// The scale and bias of `row`, as far as it has them.
  Values readParams(TileBuilder &b, Value row) const;

  /// The codes of `piece`, one per element.
  Value readCodes(TileBuilder &b, Value row, Piece piece) const;

  /// The same codes in as many tiles as share a byte, without any shuffle: tile
  /// k of n holds the columns k, k + n and so on, as integers of `bits` bits.
  Values readPlanes(TileBuilder &b, Value row, Piece piece,
                    unsigned bits) const;
  int64_t getNumPlanes(Piece piece) const;

  /// Prefetches what `pieces` and the parameters of `row` need.
  void prefetch(TileBuilder &b, Value row, ArrayRef<Piece> pieces,
                bool isFar) const;

private:
  Values getIndices(TileBuilder &b, Value row, Value element) const;
  Value getFirstElement(TileBuilder &b, Value column) const;
};

/// Writes one row, packed or not.
class RowWriter {
public:
  /// `slices` are a matrix and, unless `isPacked`, a vector per parameter.
  RowWriter(TileBuilder &b, RowFormatAttr format, bool isPacked, Value row,
            ValueRange slices)
      : b(b), format(format), isPacked(isPacked), row(row), slices(slices) {}

  /// Writes all of the row, and returns the slices. `getCodes` gives codes that
  /// are in range, one per element.
  Values write(const Cut &cut, ValueRange params,
               function_ref<Value(Piece)> getCodes);

private:
  Value pack(Value codes);
  Value writeCodes(Value matrix, Piece piece, Value codes);

  TileBuilder &b;
  RowFormatAttr format;
  bool isPacked;
  Value row;
  Values slices;
  /// The codes so far of a last byte that is not full.
  Value lastByte;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_ROWS_H
