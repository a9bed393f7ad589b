//===- FieldReader.h - Loads the entries of one field -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_TABLE_FIELDREADER_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_TABLE_FIELDREADER_H

#include "../TileBuilder.h"
#include "rowq/Dialect/IR/Layout.h"

namespace mlir::rowq {

/// The tensor that holds a field.
struct Storage {
  /// A row of it for each row of the field, as far as its rank has room.
  Value data = {};
  /// If not null, `data` is a buffer in which the rows start at this byte.
  Value base = {};
  /// If not null, they lie this many bytes apart, whatever the layout says.
  Value stride = {};
  /// Whether entries that share bytes come as one strand, each shifted out of
  /// its word.
  bool isReadInOrder = false;
};

/// Loads the entries of one field, in whichever way their positions allow.
class FieldReader {
public:
  FieldReader(TileBuilder &b, const Layout &layout, const Field &field,
              Storage storage)
      : b(b), layout(layout), field(field), storage(storage) {}

  /// The entries for the columns of `piece`, as *strands*: of n tiles, tile k
  /// holds the entries k, k + n and so on. There are several where entries
  /// share bytes, so that no shuffle is needed. Integers narrower than a byte
  /// come in at least 8 bits, and in `bits` where that is cheaper.
  Values readStrands(Value row, Piece piece, unsigned bits) const;
  int64_t getNumStrands(Piece piece) const;
  /// The same for every `piece` in a `step` of columns, or 0 if they differ.
  int64_t getNumStrands(int64_t step, int64_t piece) const;
  /// The same entries in one tile.
  Value read(Value row, Piece piece) const;
  /// The same again, but as a tensor with one code in each element holds them.
  Value readUnpacked(Value row, Piece piece) const;

  /// The f32 that an element of those tiles stands for.
  Value toNumber(Value stored) const;
  /// For an integer, that is the element, read with this sign, less the excess.
  bool isUnsigned() const;
  int64_t getExcess() const;

  /// Prefetches the entries for `columns` columns from `first` on.
  void prefetch(Value row, Value first, int64_t columns, bool isFar) const;
  /// Prefetches a byte in every line's worth of `piece`, or with `toEnd` of the
  /// rest of the row from there. The last line is left to whatever follows.
  void stream(Value row, Piece piece, bool toEnd, bool isFar) const;
  /// Prefetches the share of the rows from `row` on that `count` of their
  /// columns take, after `done` of them, counted row after row.
  void streamRows(Value row, Value done, int64_t count) const;
  /// Prefetches the first `bytes` of a row of the field's tensor.
  void prefetchRow(Value row, int64_t bytes, bool isFar) const;

private:
  /// Where some entries lie in one plane.
  struct Run;

  Run locate(const Plane &plane, Piece piece) const;
  Values getIndices(Value row, Value element) const;
  Value load(Value row, const Run &run, int64_t byte, int64_t bytes) const;
  Value readWide(Value row, const Run &run) const;
  Values readShifted(Value row, const Run &run, Type type, bool inWords) const;
  Value readWindows(Value row, const Run &run) const;
  Values readBits(Value row, Piece piece, unsigned bits) const;
  void touch(Value row, Value first, int64_t elements, bool isFar) const;

  TileBuilder &b;
  const Layout &layout;
  const Field &field;
  Storage storage;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_TABLE_FIELDREADER_H
