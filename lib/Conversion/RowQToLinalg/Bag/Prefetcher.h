//===- Prefetcher.h - Fetches the rows of later indices ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_PREFETCHER_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_PREFETCHER_H

#include "BagParts.h"

namespace mlir::rowq {

/// Prefetches rows for one thread. It looks ahead in the indices, not in the
/// bag, and so crosses the ends of bags.
class Prefetcher {
public:
  Prefetcher(TileBuilder &b, const Lookup &lookup, const TableReader &table)
      : b(b), lookup(lookup), table(table) {}

  /// Prefetches the rows that the first bag from `bag` on is too late for.
  void warmUp(Value bag) const;
  /// Prefetches `pieces` on behalf of `count` rows from `position` on, as far
  /// as the indices before `end` go. If that is null, they go far enough.
  void lookAhead(Value position, int64_t count, ArrayRef<Piece> pieces,
                 Value end) const;
  /// The same in one of the passes that a long bag takes, one for each step.
  void lookAheadInPass(Value position, int64_t count,
                       ArrayRef<Piece> pieces) const;
  /// How many indices ahead the farthest prefetch is.
  Value getDistance() const;

private:
  bool hasShortRows() const;
  Value isTableLarge() const;
  void prefetch(Value position, ArrayRef<Piece> pieces, bool isFar) const;

  TileBuilder &b;
  const Lookup &lookup;
  const TableReader &table;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_PREFETCHER_H
