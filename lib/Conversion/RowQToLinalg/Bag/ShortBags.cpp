//===- ShortBags.cpp - Bags without a loop over their rows ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// For a bag of very few rows, a loop and its tests cost more than the rows do.
// So each such length has straight code, which tests every row once:
//
//   if length == 0
//     for column step { start; finish; write }
//   else if length <= 3 and row 0 is valid
//     if length == 1
//       for column step { start with row 0; finish; write }
//     else if row 1 is valid
//       if length == 2
//         for column step { start with row 0; add row 1; finish; write }
//       ...
//
// Whatever is skipped or bad is left to the loops, which also report it.

#include "ShortBags.h"

using namespace mlir;
using namespace mlir::rowq;

/// Writes a bag of `count` rows from `begin` on, whose steps `poolStep` gives.
/// They follow each other at once, so a row of few lines is prefetched whole.
Value ShortBags::writeFew(const ResultRow &out, Value begin, int64_t count,
                          Value end, PoolStep poolStep) const {
  constexpr int64_t kFewLines = 16;
  bool isWhole = TableReader::getBytesPerRow(table.getLayout()) <=
                     kFewLines * b.getTiling().getLine() &&
                 !table.hasOpenWidth();
  if (isWhole)
    prefetcher.lookAhead(begin, count, b.getPiece(0, table.getColumns()), end);
  return writeSteps(out, [&](ArrayRef<Piece> pieces) {
    if (!isWhole)
      prefetcher.lookAhead(begin, count, pieces, end);
    return poolStep(pieces);
  });
}

/// Writes the bag of valid `entries`, which are those from `begin` on.
Value ShortBags::writeStraight(const ResultRow &out, Value begin,
                               ArrayRef<Lookup::Entry> entries,
                               Value end) const {
  SmallVector<Visit> rows;
  for (auto [i, entry] : llvm::enumerate(entries)) {
    rows.push_back(visit(b.add(begin, static_cast<int64_t>(i)), entry));
    if (table.isRowwise())
      rows.back().params = table.readParams(rows.back().row, b.getPiece(0, 1));
  }
  int64_t count = llvm::range_size(rows);
  bool isInOrder = count == 1 && b.getTiling().getSingleInOrder();
  TableReader reader = isInOrder ? table.inColumnOrder() : table;
  return writeFew(out, begin, count, end, [&](ArrayRef<Piece> pieces) {
    std::unique_ptr<Accumulator> accumulator =
        createAccumulator(reader, pieces);
    Values pooled = accumulator->startWith(rows.front());
    for (const Visit &row : llvm::drop_begin(rows))
      pooled = accumulator->add(pooled, row);
    Values state = startCounters(b);
    state.append(accumulator->finish(pooled));
    return concludeBag(b, lookup, table.getNumRows(), mode, state, begin,
                       b.add(begin, count));
  });
}

/// Pools no row, for the bag from `begin` up to `end` that has these
/// `counters`.
Values ShortBags::poolNothing(Value begin, Value end, Values counters,
                              ArrayRef<Piece> pieces) const {
  std::unique_ptr<Accumulator> accumulator = createAccumulator(table, pieces);
  counters.append(accumulator->finish(accumulator->start()));
  return concludeBag(b, lookup, table.getNumRows(), mode, counters, begin, end);
}

Value ShortBags::writeOne(Value position, const ResultRow &out) const {
  Lookup::Entry entry = resolve(position);
  Value end = b.size(lookup.indices, 0);
  auto skip = [&](ArrayRef<Piece> pieces) {
    Values counters = countSkipped(b, startCounters(b), entry, b.truth(true));
    return poolNothing(position, b.add(position, 1), counters, pieces);
  };
  return b.branch(
      entry.isValid,
      [&] { return Values{writeStraight(out, position, entry, end)}; },
      [&] { return Values{writeFew(out, position, 1, end, skip)}; })[0];
}

/// Goes on from the valid `entries` that a short bag starts with. Gives the
/// slice, and whether the bag is written.
Values ShortBags::tryRest(const ResultRow &out, Value begin, Value length,
                          SmallVector<Lookup::Entry> entries) const {
  int64_t count = llvm::range_size(entries) + 1;
  entries.push_back(resolve(b.add(begin, count - 1)));
  auto write = [&] {
    return Values{writeStraight(out, begin, entries, /*end=*/{}),
                  b.truth(true)};
  };
  auto goOn = [&] {
    if (count == b.getTiling().getStraightRows())
      return write();
    return b.branch(b.eq(length, count), write,
                    [&] { return tryRest(out, begin, length, entries); });
  };
  return b.branch(entries.back().isValid, goOn,
                  [&] { return Values{out.slice, b.truth(false)}; });
}

Values ShortBags::tryWrite(Value bag, const ResultRow &out) const {
  int64_t most = b.getTiling().getStraightRows();
  Value begin = lookup.getOffset(b, bag);
  Value length = lookup.offsets
                     ? b.sub(lookup.getOffset(b, b.add(bag, 1)), begin)
                     : lookup.bagLength;
  // A short bag that starts this far from the end has good offsets, and all the
  // indices that it prefetches for.
  Value reach = b.add(prefetcher.getDistance(), most - 1);
  Value limit = b.max(b.sub(b.size(lookup.indices, 0), reach), 0);
  auto writeEmpty = [&] {
    auto poolStep = [&](ArrayRef<Piece> pieces) {
      return poolNothing(begin, begin, startCounters(b), pieces);
    };
    return Values{writeSteps(out, poolStep), b.truth(true)};
  };
  auto tryShort = [&] {
    return b.branch(b.eq(length, 0), writeEmpty,
                    [&] { return tryRest(out, begin, length, {}); });
  };
  return b.branch(b.bitAnd(b.below(length, most + 1), b.below(begin, limit)),
                  tryShort, [&] { return Values{out.slice, b.truth(false)}; });
}
