//===- Windows.h - Rows on their way through shared memory ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_WINDOWS_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_WINDOWS_H

#include "Scorer.h"

namespace mlir::rowq {

/// The lanes that `rowq_kernel.mma` takes, and those of them that share a row.
inline constexpr int64_t kMmaLanes = 32, kQuad = 4;

/// What one lane fetches at once.
inline constexpr int64_t kChunk = 16;

/// Cuts the rows of a round into *windows* of columns, and copies one into
/// shared memory while the one before it is in use.
///
/// Rows start at any byte and their blocks have odd sizes, so loads of just the
/// codes that a lane needs would be narrow, and each would touch eight lines.
/// Copies are instead of aligned chunks of 16 bytes, and take no registers. A
/// window therefore starts in its buffer where its address does in a sector.
/// The copy starts with that sector, even before the table, where it cannot
/// fault. An exact copy moves the fewest bytes, but takes thirty instructions
/// for each row. One of whole chunks takes a few.
class Windows {
public:
  static bool suits(const Layout &layout);

  /// A window is whole `step`s of the `rows` of a round, in about `bytes`.
  Windows(const Product &product, int64_t rows, int64_t step, int64_t bytes);

  /// Of both buffers, and of one.
  int64_t getBytes() const { return 2 * getBufferBytes(); }
  int64_t getBufferBytes() const { return numRows * pitch; }
  int64_t getCount() const { return count; }
  int64_t getColumns() const { return columns; }

  /// Starts to copy the rows at the positions `all` to the start of `shared`.
  /// *Turns* count the windows of all their rounds. Unless `isExact`, copies
  /// away from the table's end are of whole chunks.
  void start(Value shared, Span all, bool isOneRound, bool isExact,
             Value ownLane, int64_t lanes);
  /// Starts to copy the window of `turn`, if there is one. No lane may still
  /// use the last but one.
  void fetch(Value turn) const;
  /// Reads that window of the row at `place` in its round. Past the round's end
  /// it gives any bytes.
  TableReader getReader(Value turn, Value place) const;

  /// The byte at which the buffer of `turn` starts.
  Value getBuffer(Value turn) const;

private:
  /// The first position in the round of `turn`.
  Value getFirst(Value turn) const;
  /// The byte of a row at which the window of `turn` starts.
  Value getStart(Value turn) const;
  /// Where that is in the table, and where its sector is in shared memory.
  Value getAddress(Value turn, Value place) const;
  Value locate(Value turn, Value place) const;
  Value isInside(Value turn) const;
  void forEachChunk(function_ref<void(int64_t)> body) const;
  void fetchWhole(Value turn) const;
  void fetchExactly(Value turn) const;

  const Product &product;
  TileBuilder &b;
  int64_t numRows;
  /// The lanes that copy, and those of them that share a row.
  int64_t numLanes = 0, perRow = 0;
  int64_t count, columns;
  /// The bytes of a row that windows cover, and those in one.
  int64_t beginByte = 0, endByte, windowBytes;
  int64_t numChunks, pitch;
  Span positions;
  /// If not, a turn is the number of its window, and rows never change.
  bool hasRounds = true;
  bool takesWhole = false;
  Value lane, memory;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_WINDOWS_H
