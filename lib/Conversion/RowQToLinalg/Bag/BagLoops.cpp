//===- BagLoops.cpp - The loops of a bag for one thread -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

//   for bag { for column step { start; for index { add }; finish; write } }
//
// The column step is outside the loop over indices, so that what accumulates is
// small enough for registers. ShortBags.cpp spares very short bags the inner
// loop, and Teams.cpp has the loops for a GPU.

#include "ShortBags.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "rowq/Kernel/RowLoop.h"

using namespace mlir;
using namespace mlir::rowq;

namespace {
class BagLoops : public BagWriter {
public:
  using BagWriter::BagWriter;

  void warmUp(Value bag) const { prefetcher.warmUp(bag); }
  /// Pools `bag`, and gives the slice with its result in it.
  Value write(Value bag, ResultRow out);

private:
  /// A sum of `kLongBag` rows or more is made of parts of `kPartRows`.
  static constexpr int64_t kLongBag = 2048, kPartRows = 256;

  Values addOne(Accumulator &accumulator, Value position, ValueRange state);
  Values addSingly(Accumulator &accumulator, Value begin, Value end,
                   ArrayRef<Piece> pieces, ValueRange state);
  Values addPairs(Accumulator &accumulator, Value begin, Value end,
                  ArrayRef<Piece> pieces, Values pooled);
  Values addInPairs(Accumulator &accumulator, Value begin, Value end,
                    ArrayRef<Piece> pieces, Values state);
  static Values finish(Accumulator &accumulator, ValueRange state);
  Values poolAtOnce(Accumulator &accumulator, Value begin, Value end,
                    ArrayRef<Piece> pieces, Values state);
  Values sumInParts(Accumulator &accumulator, Value begin, Value end,
                    ArrayRef<Piece> pieces, Values state);
  Values pool(Value begin, Value end, ArrayRef<Piece> pieces);
};
} // namespace

/// Branches around a row that is not valid, which costs a CPU nothing.
Values BagLoops::addOne(Accumulator &accumulator, Value position,
                        ValueRange state) {
  Lookup::Entry entry = resolve(position);
  ValueRange pooled = state.drop_front(NumCounters);
  return b.branch(
      entry.isValid,
      [&] {
        Values next = state.take_front(NumCounters);
        next.append(accumulator.add(pooled, visit(position, entry)));
        return next;
      },
      [&] {
        Values next = countSkipped(b, state, entry, b.truth(true));
        llvm::append_range(next, pooled);
        return next;
      });
}

Values BagLoops::addSingly(Accumulator &accumulator, Value begin, Value end,
                           ArrayRef<Piece> pieces, ValueRange state) {
  return b.loop(begin, end, 1, state, [&](Value at, ValueRange in) {
    prefetcher.lookAheadInPass(at, /*count=*/1, pieces);
    return addOne(accumulator, at, in);
  });
}

/// Takes rows two at a time up to the first that is not valid. Gives the state
/// of the accumulator, and then the position at which the pairs stop.
Values BagLoops::addPairs(Accumulator &accumulator, Value begin, Value end,
                          ArrayRef<Piece> pieces, Values pooled) {
  Value pairsEnd = b.sub(end, b.rem(b.sub(end, begin), 2));
  pooled.push_back(pairsEnd);
  return b.loop(begin, pairsEnd, 2, pooled, [&](Value first, ValueRange in) {
    Value positions[] = {first, b.add(first, 1)};
    Value isPair = b.lt(first, in.back());
    auto entries = llvm::map_to_vector(positions, [&](Value at) {
      Lookup::Entry entry = resolve(at);
      isPair = b.bitAnd(isPair, entry.isValid);
      return entry;
    });
    return b.branch(
        isPair,
        [&] {
          prefetcher.lookAheadInPass(first, /*count=*/2, pieces);
          Values next = accumulator.add(in.drop_back(),
                                        {visit(positions[0], entries[0]),
                                         visit(positions[1], entries[1])});
          next.push_back(in.back());
          return next;
        },
        [&] {
          Values next = in;
          next.back() = b.min(first, in.back());
          return next;
        });
  });
}

/// Takes pairs as far as they go, and then single rows.
Values BagLoops::addInPairs(Accumulator &accumulator, Value begin, Value end,
                            ArrayRef<Piece> pieces, Values state) {
  // In a shorter bag, the rounding of a pair's offsets would show, and a second
  // loop would cost more than it saves.
  constexpr int64_t kLeastRows = 8;
  Values start = ValueRange(state).drop_front(NumCounters);
  Values pooled = b.branch(
      b.lt(b.sub(end, begin), kLeastRows),
      [&] {
        Values same = start;
        same.push_back(begin);
        return same;
      },
      [&] { return addPairs(accumulator, begin, end, pieces, start); });
  Value rest = pooled.pop_back_val();
  state.truncate(NumCounters);
  state.append(pooled);
  return addSingly(accumulator, rest, end, pieces, state);
}

/// Keeps the counters, and turns the accumulator's state into its tiles.
Values BagLoops::finish(Accumulator &accumulator, ValueRange state) {
  Values result = state.take_front(NumCounters);
  result.append(accumulator.finish(state.drop_front(NumCounters)));
  return result;
}

/// Takes the counters, and gives them with an f32 tile for each piece.
Values BagLoops::poolAtOnce(Accumulator &accumulator, Value begin, Value end,
                            ArrayRef<Piece> pieces, Values state) {
  state.append(accumulator.start());
  if (b.getTiling().getPairs() && accumulator.gainsFromPairs())
    state = addInPairs(accumulator, begin, end, pieces, state);
  else
    state = addSingly(accumulator, begin, end, pieces, state);
  return finish(accumulator, state);
}

/// Like `poolAtOnce`. Rows of like values round a large sum the same way each
/// time, so a long bag is summed in parts.
Values BagLoops::sumInParts(Accumulator &accumulator, Value begin, Value end,
                            ArrayRef<Piece> pieces, Values state) {
  for (Piece piece : pieces)
    state.push_back(b.splat(b.constant(b.getF32Type(), 0), piece.width));
  return b.loop(begin, end, kPartRows, state, [&](Value first, ValueRange in) {
    Value last = b.min(b.add(first, kPartRows), end);
    Values part = in.take_front(NumCounters);
    part.append(accumulator.start());
    part = addSingly(accumulator, first, last, pieces, part);
    Values next = ValueRange(part).take_front(NumCounters);
    Values tiles = accumulator.finish(ValueRange(part).drop_front(NumCounters));
    for (auto [total, tile] : llvm::zip(in.drop_front(NumCounters), tiles))
      next.push_back(b.map(
          {total, tile}, [&](ArrayRef<Value> v) { return b.add(v[0], v[1]); }));
    return next;
  });
}

/// Pools the positions from `begin` up to `end`: one f32 tile for each piece.
Values BagLoops::pool(Value begin, Value end, ArrayRef<Piece> pieces) {
  std::unique_ptr<Accumulator> accumulator = createAccumulator(table, pieces);
  Values state = startCounters(b);
  auto atOnce = [&] {
    return poolAtOnce(*accumulator, begin, end, pieces, state);
  };
  auto inParts = [&] {
    return sumInParts(*accumulator, begin, end, pieces, state);
  };
  state = sums(mode)
              ? b.branch(b.lt(b.sub(end, begin), kLongBag), atOnce, inParts)
              : atOnce();
  return concludeBag(b, lookup, table.getNumRows(), mode, state, begin, end);
}

Value BagLoops::write(Value bag, ResultRow out) {
  auto writeInLoops = [&] {
    std::pair<Value, Value> range = lookup.getRange(b, bag);
    return Values{writeSteps(out, [&](ArrayRef<Piece> pieces) {
      return pool(range.first, range.second, pieces);
    })};
  };
  if (b.getTiling().getStraightRows() == 0)
    return writeInLoops()[0];
  Values tried = ShortBags(*this).tryWrite(bag, out);
  out.slice = tried[0];
  return b.branch(tried[1], [&] { return Values{out.slice}; }, writeInLoops)[0];
}

/// A CPU's own prefetcher does not follow long strides, but does follow a row.
static void prefetchResult(TileBuilder &b, Value slice, Value at,
                           int64_t columns) {
  kernel::TilingAttr tiling = b.getTiling();
  int64_t size = getElementBytes(slice);
  int64_t end = std::min(columns, tiling.getResultBytes() / size);
  for (int64_t i = 0; i < end; i += tiling.getLine() / size)
    kernel::PrefetchOp::create(
        b, slice, ValueRange{b.add(at, tiling.getResultPrefetch()), b.index(i)},
        /*far=*/true);
}

Value rowq::buildBags(TileBuilder &b, const Lookup &lookup,
                      const TableReader &table, Pooling mode,
                      const Epilogue &epilogue, Value begin, Value end,
                      Value slice, bool isStrided) {
  BagLoops loops(b, lookup, table, mode, epilogue);
  loops.warmUp(begin);
  // With `first`, bag `begin` + i is the one row at `first` + i.
  auto poolBags = [&](Value first) {
    auto poolBag = [&](Value at, ValueRange rows) {
      if (isStrided)
        prefetchResult(b, rows[0], at, table.getColumns());
      ResultRow out{rows[0], at};
      return Values{first ? ShortBags(loops).writeOne(b.add(first, at), out)
                          : loops.write(b.add(begin, at), out)};
    };
    Values pooled = b.loop(0, b.sub(end, begin), 1, slice, poolBag);
    // All loops of a kernel are marked, or none.
    if (!b.getTiling().getWidthClasses())
      pooled[0].getDefiningOp()->setDiscardableAttr(
          kernel::kRowLoopAttr, b.getIndexAttr(table.getColumns()));
    return pooled;
  };
  auto poolAny = [&] { return poolBags(Value()); };
  auto poolOnes = [&] { return poolBags(lookup.getOffset(b, begin)); };
  if (!b.getTiling().getOneHot())
    return poolAny()[0];
  if (lookup.offsets)
    return b.branch(lookup.isOneHot(b, begin, end), poolOnes, poolAny)[0];
  if (std::optional<int64_t> length = getConstantIntValue(lookup.bagLength))
    return length == 1 ? poolOnes()[0] : poolAny()[0];
  return b.branch(b.eq(lookup.bagLength, 1), poolOnes, poolAny)[0];
}
