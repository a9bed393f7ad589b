//===- Parts.cpp - How one lane of a GPU pools rows -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Parts.h"

using namespace mlir;
using namespace mlir::rowq;

static Values join(ValueRange counters, ValueRange rest) {
  Values state = counters.take_front(NumCounters);
  llvm::append_range(state, rest);
  return state;
}

Parts::Parts(TileBuilder &b, const Lookup &lookup, const TableReader &table,
             Pooling mode, ArrayRef<Piece> pieces)
    : b(b), lookup(lookup), table(table), mode(mode), pieces(pieces),
      size(b.getTiling().getRows()),
      accumulator(Accumulator::create(b, mode, lookup.weights != nullptr, table,
                                      pieces)) {}

/// Between parts, the state is the counters and then a sum's totals, or else
/// the accumulator's own.
Values Parts::start(Value sawBad) {
  Values state = startCounters(b);
  state[SawBad] = b.convert(sawBad, b.getI32Type(), /*isUnsigned=*/true);
  if (!sums(mode))
    return join(state, accumulator->start());
  for (Piece piece : pieces)
    state.push_back(b.splat(b.constant(b.getF32Type(), 0), piece.width));
  return state;
}

Values Parts::finish(ValueRange state) {
  return sums(mode)
             ? Values(state)
             : join(state, accumulator->finish(state.drop_front(NumCounters)));
}

/// `add` puts the part's rows into the counters and the accumulator's state.
Values Parts::addPart(ValueRange state, function_ref<Values(ValueRange)> add) {
  if (!sums(mode))
    return add(state);
  Values part = add(join(state, accumulator->start()));
  Values tiles = accumulator->finish(ValueRange(part).drop_front(NumCounters));
  for (auto [tile, total] :
       llvm::zip_equal(tiles, state.drop_front(NumCounters)))
    tile = b.addTiles(total, tile);
  return join(part, tiles);
}

Values Parts::addRows(ValueRange pooled, ArrayRef<Visit> visits) {
  Values after = accumulator->add(pooled, visits);
  if (visits.size() > 1)
    kernel::LoadsFirstOp::create(b);
  return after;
}

/// Adds `count` rows from `first` on to the accumulator. Some other row stands
/// in for those that are not valid or are past `end`.
Values Parts::addGroup(ValueRange state, int64_t count, Value first,
                       Value end) {
  Values counters = state.take_front(NumCounters);
  Value left = b.convert(b.min(b.sub(end, first), count), b.getI32Type());
  SmallVector<Visit> visits;
  // With a constant standing in, ptxas 13 zeroes the row's address under a
  // predicate and uses it too soon, which faults an H100.
  Value standIn = b.read(lookup.indices, first);
  for (int64_t i : llvm::seq(count)) {
    Value position = b.add(first, i);
    Value isInBag = i == 0 ? b.truth(true) : b.gt(left, i);
    Value index =
        i == 0 ? standIn : b.readIf(isInBag, lookup.indices, position, standIn);
    Lookup::Entry entry = lookup.resolve(b, index, table.getNumRows(), isInBag);
    counters = countSkipped(b, counters, entry,
                            b.bitAnd(isInBag, b.bitNot(entry.isValid)));
    visits.push_back({clampRow(b, entry.row, table.getNumRows()),
                      lookup.weights ? b.toF32(b.readIf(isInBag, lookup.weights,
                                                        position, 0))
                                     : Value(),
                      entry.isValid});
  }
  return join(counters, addRows(state.drop_front(NumCounters), visits));
}

/// Adds the parts from `begin` up to `end`, each in groups of `count` rows.
Values Parts::addMasked(ValueRange state, int64_t count, Value begin,
                        Value end) {
  return b.loop(begin, end, size, state, [&](Value first, ValueRange before) {
    return addPart(before, [&](ValueRange empty) {
      if (count == size)
        return addGroup(empty, count, first, end);
      return b.loop(first, b.min(b.add(first, size), end), count, empty,
                    [&](Value at, ValueRange some) {
                      return addGroup(some, count, at, end);
                    });
    });
  });
}

/// Adds whole parts up to the first with a row that is bad or needs 64 bits.
/// One test then stands for the masks of all rows. Gives the state, and then
/// the position at which the parts stop.
Values Parts::addWhole(Values state, Value begin, Value end) {
  Value wholeEnd = b.sub(end, b.rem(b.sub(end, begin), size));
  Value limit = b.convert(b.min(table.getNumRows(), INT32_MAX),
                          getElementTypeOrSelf(lookup.indices));
  Values counters = ValueRange(state).take_front(NumCounters);
  state.erase(state.begin(), state.begin() + NumCounters);
  state.push_back(wholeEnd);
  state =
      b.loop(begin, wholeEnd, size, state, [&](Value first, ValueRange before) {
        Value isGood = b.lt(first, before.back());
        if (int64_t ahead = b.getTiling().getPrefetch())
          kernel::PrefetchOp::create(b, lookup.indices, b.add(first, ahead),
                                     /*far=*/false);
        SmallVector<Visit> visits;
        for (int64_t i : llvm::seq(size)) {
          Value position = b.add(first, i),
                index = b.read(lookup.indices, position);
          isGood = b.bitAnd(isGood, b.below(index, limit));
          visits.push_back(
              {b.toIndex(b.convert(index, b.getI32Type()), /*isUnsigned=*/true),
               lookup.weights ? b.toF32(b.read(lookup.weights, position))
                              : Value(),
               Value()});
        }
        auto add = [&] {
          Values after = addPart(
              join(counters, before.drop_back()), [&](ValueRange empty) {
                return join(empty,
                            addRows(empty.drop_front(NumCounters), visits));
              });
          after.push_back(before.back());
          return Values(ValueRange(after).drop_front(NumCounters));
        };
        return b.branch(isGood, add, [&] {
          Values after = before;
          after.back() = b.min(first, before.back());
          return after;
        });
      });
  return join(counters, state);
}

Values Parts::pool(Value begin, Value end) {
  // With no row to stand in, nothing is valid, and the report looks for why.
  Value isEmpty = b.eq(table.getNumRows(), 0);
  end = b.select(isEmpty, begin, end);
  Values state = start(isEmpty);
  int64_t half = llvm::divideCeilSigned(size, 2);
  if (size == 1)
    return finish(addMasked(state, size, begin, end));

  // The end of a bag takes half a part at a time, so that it does not pay for a
  // whole one.
  Value rest;
  if (lookup.maySkip()) {
    Value parts = b.div(b.add(b.sub(end, begin), size - half - 1), size);
    rest = b.min(b.add(begin, b.mul(parts, size)), end);
    state = addMasked(state, size, begin, rest);
  } else {
    state = addWhole(state, begin, end);
    rest = state.pop_back_val();
  }
  return finish(addMasked(state, half, rest, end));
}

Values Parts::poolOne(Value begin, Value end) {
  Value isInBag = b.lt(begin, end);
  Value position = b.min(begin, b.sub(b.size(lookup.indices, 0), 1));
  Lookup::Entry entry = lookup.resolve(b, b.read(lookup.indices, position),
                                       table.getNumRows(), isInBag);
  Visit visit{clampRow(b, entry.row, table.getNumRows()),
              lookup.weights ? b.toF32(b.read(lookup.weights, position))
                             : Value(),
              entry.isValid};
  return finish(addPart(start(b.truth(false)), [&](ValueRange empty) {
    return join(countSkipped(b, empty, entry,
                             b.bitAnd(isInBag, b.bitNot(entry.isValid))),
                accumulator->add(empty.drop_front(NumCounters), visit));
  }));
}
