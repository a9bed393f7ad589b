//===- Prefetcher.cpp - Fetches the rows of later indices -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Prefetcher.h"

using namespace mlir;
using namespace mlir::rowq;

/// If so the first step prefetches whole rows, as the steps share lines.
bool Prefetcher::hasShortRows() const {
  return TableReader::getBytesPerRow(table.getLayout()) <=
             b.getTiling().getShortRow() &&
         !table.hasOpenWidth();
}

Value Prefetcher::isTableLarge() const {
  int64_t rowBytes = TableReader::getBytesPerRow(table.getLayout());
  return b.gt(table.getNumRows(), b.getTiling().getCached() / rowBytes);
}

Value Prefetcher::getDistance() const {
  int64_t near = b.getTiling().getPrefetch();
  int64_t far = std::max(near, b.getTiling().getFarPrefetch());
  return b.select(isTableLarge(), b.index(far), near);
}

void Prefetcher::prefetch(Value position, ArrayRef<Piece> pieces,
                          bool isFar) const {
  // A prefetch never faults, so the row needs no check.
  Value row =
      lookup.resolve(b, b.read(lookup.indices, position), table.getNumRows())
          .row;
  table.prefetch(b.toIndex(row, /*isUnsigned=*/true), pieces, isFar);
}

void Prefetcher::lookAhead(Value position, int64_t count,
                           ArrayRef<Piece> pieces, Value end) const {
  kernel::TilingAttr tiling = b.getTiling();
  if (tiling.getPrefetch() == 0)
    return;
  auto prefetchAt = [&](int64_t distance, bool isFar, Value isWanted) {
    // One comparison says both whether to prefetch and that there is a row to.
    if (end)
      isWanted = b.lt(position,
                      b.sub(b.select(isWanted, end, 0), distance + count - 1));
    b.when(isWanted, [&] {
      for (int64_t i : llvm::seq(count))
        prefetch(b.add(position, distance + i), pieces, isFar);
    });
  };
  if (int64_t far = tiling.getFarPrefetch())
    prefetchAt(far, /*isFar=*/true, isTableLarge());
  prefetchAt(tiling.getPrefetch(), /*isFar=*/false, b.truth(true));
}

void Prefetcher::lookAheadInPass(Value position, int64_t count,
                                 ArrayRef<Piece> pieces) const {
  Value end = b.size(lookup.indices, 0);
  if (!hasShortRows())
    return lookAhead(position, count, pieces, end);
  lookAhead(position, count, b.getPiece(0, table.getColumns()),
            b.select(b.eq(pieces.front().column, 0), end, 0));
}

void Prefetcher::warmUp(Value bag) const {
  int64_t far = b.getTiling().getFarPrefetch();
  if (b.getTiling().getPrefetch() == 0 && far == 0)
    return;
  int64_t columns = table.getColumns();
  if (!hasShortRows())
    columns = std::min(columns, table.getCut().step);
  Value begin = lookup.getSafeStart(b, bag);
  Value end = b.min(b.add(begin, getDistance()), b.size(lookup.indices, 0));
  b.loop(begin, end, 1, {}, [&](Value position, ValueRange) {
    prefetch(position, b.getPiece(0, columns), far > 0);
    return Values();
  });
}
