//===- BagLoops.cpp - The loops of a bag kernel ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

//   for bag { for column step { start; for index { add }; finish; write } }
//
// The column step is outside the loop over indices, so that what accumulates is
// small enough for registers.

#include "BagParts.h"

using namespace mlir;
using namespace mlir::rowq;

namespace {
class BagLoops {
public:
  BagLoops(TileBuilder &b, const Lookup &lookup, const Table &table,
           Pooling mode)
      : b(b), lookup(lookup), table(table), mode(mode) {}

  /// Prefetches the rows that the first bag from `bag` on is too late for.
  void warmUp(Value bag, const Cut &cut);
  /// Pools the positions from `begin` up to `end`: one f32 tile for each piece.
  Values pool(Value begin, Value end, ArrayRef<Piece> pieces);

private:
  /// The loop over indices carries these, and then the accumulator's state.
  enum : uint8_t { FirstBad, NumPadding, NumCounters };

  void prefetch(Value position, ArrayRef<Piece> pieces);
  Value readWeight(Value position);
  Values countSkipped(ValueRange counters, const Lookup::Entry &entry,
                      Value position, Value isSkipped);
  Values addOne(Accumulator &accumulator, Value position, ValueRange state);
  Values addMany(Accumulator &accumulator, Value first, Value end,
                 ValueRange state);

  TileBuilder &b;
  const Lookup &lookup;
  const Table &table;
  Pooling mode;
};
} // namespace

void BagLoops::prefetch(Value position, ArrayRef<Piece> pieces) {
  // A prefetch never faults, so the row needs no check.
  table.prefetch(b, lookup.resolve(b, position, table.numRows).row, pieces);
}

void BagLoops::warmUp(Value bag, const Cut &cut) {
  int64_t distance = b.getTiling().getPrefetch();
  if (distance == 0)
    return;
  Value begin = lookup.getSafeStart(b, bag);
  Value end = b.min(b.add(begin, distance), b.size(lookup.indices, 0));
  b.loop(begin, end, 1, {}, [&](Value position, ValueRange) {
    prefetch(position, Piece{b.index(0), std::min(cut.step, table.columns)});
    return Values();
  });
}

Value BagLoops::readWeight(Value position) {
  return lookup.weights ? b.toF32(b.read(lookup.weights, position)) : Value();
}

Values BagLoops::countSkipped(ValueRange counters, const Lookup::Entry &entry,
                              Value position, Value isSkipped) {
  Value firstBad = counters[FirstBad], numPadding = counters[NumPadding];
  return {b.select(b.bitAnd(isSkipped, entry.isBad), b.min(firstBad, position),
                   firstBad),
          b.select(b.bitAnd(isSkipped, entry.isPadding), b.add(numPadding, 1),
                   numPadding)};
}

/// Branches around a row that is not valid, which costs a CPU nothing.
Values BagLoops::addOne(Accumulator &accumulator, Value position,
                        ValueRange state) {
  Lookup::Entry entry = lookup.resolve(b, position, table.numRows);
  ValueRange pooled = state.drop_front(NumCounters);
  return b.branch(
      entry.isValid,
      [&] {
        Values next = state.take_front(NumCounters);
        next.append(
            accumulator.add(pooled, entry.row, readWeight(position), Value()));
        return next;
      },
      [&] {
        Values next =
            countSkipped(state, entry, position, b.constant(b.getI1Type(), 1));
        llvm::append_range(next, pooled);
        return next;
      });
}

/// Loads several rows with no branch between them, so that a GPU has them all
/// in flight. Row 0 stands in for those that are not valid or are past `end`.
Values BagLoops::addMany(Accumulator &accumulator, Value first, Value end,
                         ValueRange state) {
  Values counters = state.take_front(NumCounters);
  SmallVector<std::tuple<Value, Value, Value>> loads;
  for (int64_t i : llvm::seq(b.getTiling().getRows())) {
    Value position = b.add(first, i);
    Value isInBag = i == 0 ? b.constant(b.getI1Type(), 1) : b.lt(position, end);
    position = b.select(isInBag, position, first);
    Lookup::Entry entry = lookup.resolve(b, position, table.numRows);
    counters = countSkipped(counters, entry, position,
                            b.bitAnd(isInBag, b.bitNot(entry.isValid)));
    loads.emplace_back(b.select(entry.isValid, entry.row, 0),
                       readWeight(position), b.bitAnd(isInBag, entry.isValid));
  }
  Values pooled = state.drop_front(NumCounters);
  counters.append(b.branch(
      b.gt(table.numRows, 0),
      [&] {
        Values next = pooled;
        for (auto [row, weight, isValid] : loads)
          next = accumulator.add(next, row, weight, isValid);
        return next;
      },
      [&] { return pooled; }));
  return counters;
}

Values BagLoops::pool(Value begin, Value end, ArrayRef<Piece> pieces) {
  kernel::TilingAttr tiling = b.getTiling();
  auto accumulator = Accumulator::create(b, mode, table, pieces);
  Values state = {end, b.index(0)};
  state.append(accumulator->start());
  Value last = b.sub(b.size(lookup.indices, 0), 1);
  state =
      b.loop(begin, end, tiling.getRows(), state, [&](Value at, ValueRange in) {
        // Looking ahead in the indices, not in the bag, crosses bag boundaries.
        for (int64_t i : llvm::seq(tiling.getPrefetch() ? tiling.getRows() : 0))
          prefetch(b.min(b.add(at, tiling.getPrefetch() + i), last), pieces);
        return tiling.getRows() == 1 ? addOne(*accumulator, at, in)
                                     : addMany(*accumulator, at, end, in);
      });

  if (lookup.bounds == Bounds::Error)
    b.branch(
        b.lt(state[FirstBad], end),
        [&] {
          lookup.report(b, state[FirstBad], table.numRows);
          return Values();
        },
        [] { return Values(); });

  Values tiles = accumulator->finish(ValueRange(state).drop_front(NumCounters));
  if (mode != Pooling::Mean)
    return tiles;
  Value count = b.max(b.sub(b.sub(end, begin), state[NumPadding]), 1);
  Value divisor = b.toF32(b.convert(count, b.getI64Type()));
  for (Value &tile : tiles)
    tile = b.map(tile, [&](Value x) { return b.div(x, divisor); });
  return tiles;
}

Value rowq::buildBags(TileBuilder &b, const Lookup &lookup, const Table &table,
                      Pooling mode, const OutputStage &output, Value begin,
                      Value end, Value slice) {
  Value factor, zeroPoint;
  if (output.quantizer)
    factor = output.quantizer->getFactor(b, b.read(output.scale, {}));
  if (output.zeroPoint)
    zeroPoint = b.read(output.zeroPoint, {});
  auto applyOutputStage = [&](Value tile) {
    for (Type type : {output.roundTo, factor ? Type() : output.element})
      if (type && !type.isF32())
        tile = b.map(tile, [&](Value x) { return b.convert(x, type); });
    if (factor)
      return output.quantizer->quantize(b, tile, factor, zeroPoint);
    if (output.roundTo && output.element.isF32())
      return b.map(tile, [&](Value x) { return b.toF32(x); });
    return tile;
  };

  BagLoops loops(b, lookup, table, mode);
  Cut cut = table.getCut(b.getTiling());
  loops.warmUp(begin, cut);
  auto poolBag = [&](Value at, ValueRange rows) {
    std::pair<Value, Value> range = lookup.getRange(b, b.add(begin, at));
    auto poolStep = [&](ArrayRef<Piece> pieces, ValueRange before) {
      Value written = before[0];
      Values tiles = loops.pool(range.first, range.second, pieces);
      for (auto [piece, tile] : llvm::zip_equal(pieces, tiles))
        written = b.write(applyOutputStage(tile), written, {at, piece.column});
      return Values{written};
    };
    return b.forEachStep(b.index(table.columns), cut, rows, poolStep);
  };
  return b.loop(0, b.sub(end, begin), 1, slice, poolBag)[0];
}
