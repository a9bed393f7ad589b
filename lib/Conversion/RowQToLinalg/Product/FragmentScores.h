//===- FragmentScores.h - Scores in shared memory ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_FRAGMENTSCORES_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_FRAGMENTSCORES_H

#include "Windows.h"

namespace mlir::rowq {

/// Takes a round's sums from the lanes that `rowq_kernel.mma` leaves them in to
/// those that need them, through shared memory.
///
/// Each split has a *line* there for each query, with a sum for each row. For a
/// cosine, two further lines have the sums of the rows' squared values, and of
/// their squared offsets.
class FragmentScores {
public:
  /// A round has `rows`, and a task `lanes`.
  FragmentScores(const Product &product, kernel::FragmentsAttr sizes,
                 int64_t rows, int64_t lanes);

  int64_t getBytes() const;

  /// The lines are in `shared` from the byte `at` on.
  void start(Value shared, Value at, Value ownLane);
  /// Takes a tile for each 16 rows and 8 queries, with queries varying fastest,
  /// and then any squares, as a tile of both sums for each of the lane's rows.
  void store(ValueRange tiles, ValueRange squares, Value split,
             Value firstRow) const;
  /// Waits until all lanes have stored their sums, and gives the scores to
  /// `consumer`.
  Values handOn(Span queries, Span round, ValueRange state,
                Consumer consumer) const;

private:
  int64_t getNumLines() const;
  Value locate(Term split, Term line, Term place) const;
  void write(Value number, Value byte) const;
  Value read(Term split, Term line, Value place, int64_t width) const;
  Value sumSplits(Term line, Value place, int64_t width) const;
  void invertNorms() const;
  Value readScores(Span queries, Value query, Value place, int64_t width) const;
  Value scoreSlowly(Value row, Value query) const;
  Value getScore(Span queries, Span round, Value query, Value place) const;
  Values handOnByRow(Span queries, Span round, ValueRange state,
                     Consumer consumer) const;
  Values handOnByQuery(Span queries, Span round, ValueRange state,
                       Consumer consumer) const;

  const Product &product;
  TileBuilder &b;
  kernel::FragmentsAttr sizes;
  int64_t numRows, numLanes;
  bool hasNorms;
  Value memory, buffer, lane;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_FRAGMENTSCORES_H
