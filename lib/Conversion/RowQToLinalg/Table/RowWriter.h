//===- RowWriter.h - Writes rows of codes -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_TABLE_ROWWRITER_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_TABLE_ROWWRITER_H

#include "../TileBuilder.h"
#include "rowq/Dialect/IR/RowQAttrs.h"

namespace mlir::rowq {

/// The codes in a byte of a plain format.
inline int64_t getCodesPerByte(RowFormatAttr format) {
  return std::max<int64_t>(1, 8 / format.getLayout().codes.getBits());
}

/// Writes one row, packed or not.
class RowWriter {
public:
  /// `slices` are a matrix and, unless `isPacked`, a vector per parameter.
  RowWriter(TileBuilder &b, RowFormatAttr format, bool isPacked, Value row,
            ValueRange slices)
      : b(b), format(format), layout(format.getLayout()), isPacked(isPacked),
        row(row), slices(slices) {}

  /// Writes all of a plain row, and returns the slices. `getCodes` gives codes
  /// that are in range, one per element.
  Values write(const Cut &cut, ValueRange params,
               function_ref<Value(Piece)> getCodes);

  /// The stored parameters of one block, and its codes as tiles of i32.
  struct Block {
    Values params, codes;
  };
  /// Writes all of a row of blocks, where each step of `cut` is one.
  Values writeBlocks(const Cut &cut,
                     function_ref<Block(ArrayRef<Piece>)> getBlock);

private:
  BitOffset locateCode(int64_t column, size_t plane = 0) const;
  Value pack(Value codes);
  Value writeCodes(Value matrix, Piece piece, Value codes);
  Value writeParams(Value matrix, Value start, ValueRange params);
  Value writePlane(Value matrix, Value start, ValueRange codes, size_t plane);
  Values writePadding(const Cut &cut, Value matrix);

  TileBuilder &b;
  RowFormatAttr format;
  const Layout &layout;
  bool isPacked;
  Value row;
  Values slices;
  /// The codes so far of a last byte that is not full.
  Value lastByte;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_TABLE_ROWWRITER_H
