//===- TopK.cpp - Lowering of scaled_topk ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The rows are cut into a bounded number of parts. Each task keeps, for each of
// its queries, a heap of the k best so far with the worst of them on top, so
// nearly every score costs one comparison. Further kernels merge the heaps.
//
// On a GPU, each step down a heap would wait for memory. A short one is there a
// sorted list that is updated in registers. In place of the merges, many lanes
// look at the best that each list has left, for one result after the other.
//
// No two entries of a `Ranking` are equal, so the result does not depend on how
// rows were shared out.

#include "../Lowerings.h"
#include "Metrics.h"
#include "Scorer.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "rowq/Support/Fault.h"

using namespace mlir;
using namespace mlir::rowq;

namespace {
/// `size` entries at the start of a row of a matrix, the least first.
struct Heap {
  Value read(Value matrix, Term at) const {
    return b.read(matrix, {row, b.index(at)});
  }
  Value clear(Value matrix) const;
  Value replaceLeast(Value matrix, Value entry) const;
  /// Keeps `entry` if it is greater than the least.
  Value offer(Value matrix, Value entry) const {
    return b.branch(
        b.gt(entry, read(matrix, 0)),
        [&] { return Values{replaceLeast(matrix, entry)}; },
        [&] { return Values{matrix}; })[0];
  }

  TileBuilder &b;
  Value row;
  int64_t size;
};
} // namespace

Value Heap::clear(Value matrix) const {
  return b.loop(0, size, 1, matrix, [&](Value at, ValueRange current) {
    return Values{
        b.write(b.constant(b.getI64Type(), INT64_MIN), current[0], {row, at})};
  })[0];
}

/// Takes a step for each level, wherever the entry comes to rest, since a
/// branch on that could not be predicted.
Value Heap::replaceLeast(Value matrix, Value entry) const {
  auto sink = [&](Value, ValueRange state) -> Values {
    Value at = state[1], left = b.add(b.mul(at, 2), 1);
    Value right = b.min(b.add(left, 1), size - 1);
    Value leftEntry = read(state[0], b.min(left, size - 1));
    Value rightEntry = read(state[0], right);
    Value child = b.select(b.lt(rightEntry, leftEntry), right, left);
    Value least = b.min(leftEntry, rightEntry);
    Value sinks = b.bitAnd(b.lt(left, size), b.lt(least, entry));
    return {b.write(b.select(sinks, least, entry), state[0], {row, at}),
            b.select(sinks, child, at)};
  };
  return b.loop(0, llvm::bit_width<uint64_t>(size), 1, {matrix, b.index(0)},
                sink)[0];
}

/// Runs its function on some entries, and on the state that they change.
using EntryLoop =
    function_ref<Values(ValueRange, function_ref<Values(Value, ValueRange)>)>;

/// Offers entries to a `heap` that is sorted, and so keeps it.
static Value offerSorted(const Heap &heap, Value matrix,
                         EntryLoop forEachEntry) {
  TileBuilder &b = heap.b;
  Values list = llvm::map_to_vector(
      llvm::seq(heap.size), [&](int64_t at) { return heap.read(matrix, at); });
  list = forEachEntry(list, [&](Value entry, ValueRange before) {
    auto insert = [&] {
      // Those below the entry move down a place, and it takes the one left.
      Values after;
      Value kept = entry;
      for (Value above : before.drop_front()) {
        Value isBelow = b.lt(above, entry);
        after.push_back(b.select(isBelow, above, kept));
        kept = b.select(isBelow, entry, above);
      }
      after.push_back(kept);
      return after;
    };
    return b.branch(b.gt(entry, before[0]), insert,
                    [&] { return Values(before); });
  });
  for (auto [at, entry] : llvm::enumerate(list))
    matrix =
        b.write(entry, matrix, {heap.row, b.index(static_cast<int64_t>(at))});
  return matrix;
}

/// Offers the `scores` of `round` that may be good enough.
static Value offerRound(const Ranking &ranking, const Heap &heap, Value matrix,
                        bool isSorted, const Round &round, Value scores) {
  TileBuilder &b = heap.b;
  Value bar = ranking.getScore(heap.read(matrix, 0));
  Value hopes = b.map(scores, [&](Value x) { return ranking.mayBeat(x, bar); });
  Value count, mask;
  if (round.reread) {
    // Lanes with queries of their own wait for the one with the most to do, so
    // each goes through just the bits of its mask.
    mask = b.constant(b.getI32Type(), 0);
    for (int64_t i : llvm::seq(getWidth(hopes)))
      mask =
          b.select(b.element(hopes, i), b.bitOr(mask, int64_t{1} << i), mask);
    Value real =
        b.convert(b.sub(b.shl(b.index(1), round.count), 1), b.getI32Type());
    mask = b.bitAnd(mask, real);
    count = b.toIndex(math::CtPopOp::create(b, mask));
  } else {
    Value isWorthIt = b.reduce(hopes, b.truth(false),
                               [&](Value x, Value y) { return b.bitOr(x, y); });
    count = b.select(isWorthIt, round.count, 0);
  }
  auto forEachEntry = [&](ValueRange state,
                          function_ref<Values(Value, ValueRange)> body) {
    if (!mask)
      return b.loop(0, count, 1, state, [&](Value i, ValueRange before) {
        return body(
            ranking.getEntry(b.element(scores, i), round.getPosition(b, i)),
            before);
      });
    Values all = state;
    all.push_back(mask);
    all = b.loop(0, count, 1, all, [&](Value, ValueRange before) {
      Value left = before.back(),
            lowest = b.bitAnd(left, b.add(b.bitNot(left), 1));
      Value i =
          b.toIndex(b.bitXor(math::CountLeadingZerosOp::create(b, lowest), 31),
                    /*isUnsigned=*/true);
      Values after =
          body(ranking.getEntry(round.reread(i), round.getPosition(b, i)),
               before.drop_back());
      after.push_back(b.bitXor(left, lowest));
      return after;
    });
    all.pop_back();
    return all;
  };
  if (!isSorted)
    return forEachEntry(matrix, [&](Value entry, ValueRange before) {
      return Values{heap.offer(before[0], entry)};
    })[0];
  return b.branch(
      b.gt(count, 0),
      [&] { return Values{offerSorted(heap, matrix, forEachEntry)}; },
      [&] { return Values{matrix}; })[0];
}

/// Fills `slice` with a heap of the best of `positions` for each of `queries`.
static Value selectBest(const Ranking &ranking, Scorer &scorer, int64_t k,
                        bool isSorted, Span queries, Span positions,
                        Value slice) {
  TileBuilder &b = ranking.b;
  auto clear = [&](int64_t lanes) {
    return b.loopAcrossLanes(0, b.sub(queries.end, queries.begin), 1, lanes,
                             slice, [&](Value at, ValueRange heaps) {
                               return Values{Heap{b, at, k}.clear(heaps[0])};
                             });
  };
  slice = scorer.dealsQueries() ? clear(scorer.getLanes())[0]
                                : b.inFirstLane(scorer.getLanes(), slice,
                                                [&] { return clear(1); })[0];
  auto keep = [&](const Round &round) -> TakeScores {
    return [&](Value query, Value scores, ValueRange heaps) {
      Heap heap{b, b.sub(query, queries.begin), k};
      return Values{
          offerRound(ranking, heap, heaps[0], isSorted, round, scores)};
    };
  };
  return scorer.score(queries, positions, slice, keep)[0];
}

/// Makes `heap` the best of some `entries` of a row of `lists`.
static Value merge(const Heap &heap, Value matrix, Value lists, Value query,
                   Span entries) {
  TileBuilder &b = heap.b;
  return b.loop(entries.begin, entries.end, 1, heap.clear(matrix),
                [&](Value at, ValueRange current) {
                  return Values{
                      heap.offer(current[0], b.read(lists, {query, at}))};
                })[0];
}

/// Builds a kernel that merges each `fanIn` lists of `k` entries into one.
static Value mergeGroups(TileBuilder &b, Value lists, int64_t k,
                         int64_t fanIn) {
  Value numQueries = b.size(lists, 0), numEntries = b.size(lists, 1);
  Value numGroups = b.ceilDiv(numEntries, fanIn * k);
  Value query, group;
  return b.createKernel(
      b.mul(numQueries, numGroups), /*lanes=*/1,
      b.createMatrix(numQueries, b.mul(numGroups, k), b.getI64Type()),
      [&](Value task) -> SmallVector<Slice> {
        query = b.div(task, b.max(numGroups, 1));
        group = b.sub(task, b.mul(query, numGroups));
        return {
            {{query, b.mul(group, k)}, {b.getIndexAttr(1), b.getIndexAttr(k)}}};
      },
      [&](ValueRange slice) -> Values {
        Value begin = b.mul(group, fanIn * k);
        return {merge({b, b.index(0), k}, slice[0], lists, query,
                      {begin, b.min(b.add(begin, fanIn * k), numEntries)})};
      })[0];
}

/// Builds a kernel that merges all of `lists` and takes the entries apart.
static Values sortBest(const Ranking &ranking, Value lists, int64_t k,
                       Value scores, Value rows) {
  TileBuilder &b = ranking.b;
  Value numEntries = b.size(lists, 1);
  auto sort = [&](Value query, Value at, ValueRange slices) {
    Heap heap{b, at, k};
    Value merged =
        merge(heap, slices[2], lists, query, {b.index(0), numEntries});
    return b.loop(
        0, k, 1, {slices[0], slices[1], merged},
        [&](Value i, ValueRange state) -> Values {
          Value entry = heap.read(state[2], 0),
                place = b.sub(b.index(k - 1), i);
          return {b.write(ranking.getScore(entry), state[0], {at, place}),
                  b.write(ranking.getRow(entry), state[1], {at, place}),
                  heap.replaceLeast(state[2],
                                    b.constant(b.getI64Type(), INT64_MAX))};
        });
  };
  Value heaps = b.createMatrix(b.size(lists, 0), k, b.getI64Type());
  Values results = b.forEachRow({scores, rows, heaps}, b.mul(numEntries, 8),
                                /*lanes=*/1, sort);
  results.pop_back();
  return results;
}

/// Builds a kernel that takes the best entry out of `lists`, `k` times over.
/// The best that each list has left, its *head*, is kept in shared memory.
static Values pickBest(const Ranking &ranking, const Grid &grid, Value lists,
                       int64_t k, bool isSorted, Value scores, Value rows) {
  TileBuilder &b = ranking.b;
  int64_t lanes = grid.product.tiling.getScanLanes();
  Value none = b.constant(b.getI64Type(), INT64_MIN);
  Value all = b.constant(b.getI64Type(), INT64_MAX);
  auto findHead = [&](Value query, Value list, Value limit, int64_t among) {
    auto consider = [&](Term at, Value best) {
      Value entry = b.read(lists, {query, b.add(b.mul(list, k), at)});
      return b.max(best, b.select(b.lt(entry, limit), entry, none));
    };
    if (!isSorted)
      return b.loopAcrossLanes(0, k, 1, among, none,
                               [&](Value at, ValueRange best) {
                                 return Values{consider(at, best[0])};
                               })[0];
    Value best = none;
    for (int64_t at : llvm::seq(limit == all ? k - 1 : 0, k))
      best = consider(at, best);
    return best;
  };
  auto pick = [&](ValueRange slices, Value query) {
    Value heads = b.createShared(b.getTiling().getParts(), b.getI64Type());
    b.loopAcrossLanes(
        0, grid.numParts, 1, lanes, {}, [&](Value list, ValueRange) {
          b.write(findHead(query, list, all, /*among=*/1), heads, list);
          return Values();
        });
    // An empty table has no list.
    Value count = b.select(b.gt(grid.numParts, 0), b.index(k), 0);
    return b.loop(0, count, 1, slices,
                  [&](Value place, ValueRange before) -> Values {
                    kernel::BarrierOp::create(b);
                    Value entry = b.loopAcrossLanes(
                        0, grid.numParts, 1, lanes, none,
                        [&](Value list, ValueRange best) {
                          return Values{b.max(best[0], b.read(heads, list))};
                        })[0];
                    Value row = ranking.getRow(entry);
                    Value list = b.min(b.div(b.toIndex(row), grid.partSize),
                                       b.sub(grid.numParts, 1));
                    Value head = findHead(query, list, entry, lanes);
                    // No lane may still be looking at the heads.
                    kernel::BarrierOp::create(b);
                    return b.inFirstLane(lanes, before, [&]() -> Values {
                      b.write(head, heads, list);
                      return {b.write(ranking.getScore(entry), before[0],
                                      {b.index(0), place}),
                              b.write(row, before[1], {b.index(0), place})};
                    });
                  });
  };
  Value query;
  return b.createKernel(
      b.size(lists, 0), lanes, {scores, rows},
      [&](Value task) {
        query = task;
        return SmallVector<Slice>(2, {{query, b.getIndexAttr(0)},
                                      {b.getIndexAttr(1), b.getIndexAttr(k)}});
      },
      [&](ValueRange slices) { return pick(slices, query); });
}

Values rowq::lower(TileBuilder &b, ScaledTopKOp op, ValueRange outputs) {
  Product product(b, op, op.getMetric());
  Ranking ranking{b, op.getMetric() == Metric::L2};
  int64_t k = op.getKAttr().getInt();
  Value numRows = product.table.getNumRows();
  b.reportIf(b.lt(numRows, k), Fault::TooFewRows, {b.index(k), numRows});
  b.reportIf(b.gt(numRows, kMaxRankedRows), Fault::TooManyRows, numRows);

  // A part that is not many times k would do little but fill its heap.
  Grid grid(product, product.tiling.getRowsPerEntry() * k);
  bool isSorted = k <= product.tiling.getSortedUpTo();
  Value lists = b.createMatrix(product.queries.getCount(),
                               b.mul(grid.numParts, k), b.getI64Type());
  lists = withScorer(product, [&](Scorer &scorer) -> Values {
    return {grid.build(
        scorer.getLanes(), lists,
        [&](Value part, Span) {
          return Span{b.mul(part, k), b.add(b.mul(part, k), k)};
        },
        [&](Span queries, Span positions, Value slice) {
          return selectBest(ranking, scorer, k, isSorted, queries, positions,
                            slice);
        })};
  })[0];

  Value scores = b.asMatrix(outputs[0]), rows = b.asMatrix(outputs[1]);
  if (k <= product.tiling.getScanUpTo())
    return pickBest(ranking, grid, lists, k, isSorted, scores, rows);
  for (int64_t parts = b.getTiling().getParts(),
               fanIn = product.tiling.getFanIn();
       parts > fanIn; parts = llvm::divideCeilSigned(parts, fanIn))
    lists = mergeGroups(b, lists, k, fanIn);
  return sortBest(ranking, lists, k, scores, rows);
}
