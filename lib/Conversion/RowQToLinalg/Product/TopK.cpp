//===- TopK.cpp - Lowering of scaled_topk ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The rows are cut into a bounded number of parts. Each task keeps, for each of
// its queries, a heap of the k best so far with the worst of them on top, so
// nearly every score costs one comparison. Further kernels merge the heaps.
//
// No two entries of a `Ranking` are equal, so the result does not depend on how
// rows were shared out.

#include "../Lowerings.h"
#include "Metrics.h"
#include "Scorer.h"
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

/// Fills `slice` with a heap of the best of `positions` for each of `queries`.
static Value selectBest(const Ranking &ranking, Scorer &scorer, int64_t k,
                        Span queries, Span positions, Value slice) {
  TileBuilder &b = ranking.b;
  slice = b.inFirstLane(scorer.getLanes(), slice, [&] {
    return b.loop(0, b.sub(queries.end, queries.begin), 1, slice,
                  [&](Value at, ValueRange heaps) {
                    return Values{Heap{b, at, k}.clear(heaps[0])};
                  });
  })[0];
  auto keep = [&](const Round &round) -> TakeScores {
    return [&](Value query, Value scores, ValueRange heaps) {
      Heap heap{b, b.sub(query, queries.begin), k};
      Value bar = ranking.getScore(heap.read(heaps[0], 0));
      Value isWorthIt = b.reduce(
          b.map(scores, [&](Value x) { return ranking.mayBeat(x, bar); }),
          b.constant(b.getI1Type(), 0),
          [&](Value x, Value y) { return b.bitOr(x, y); });
      Value count = b.select(isWorthIt, round.count, 0);
      return b.loop(0, count, 1, heaps, [&](Value i, ValueRange current) {
        return Values{
            heap.offer(current[0], ranking.getEntry(b.element(scores, i),
                                                    round.getPosition(b, i)))};
      });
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

Values rowq::lower(TileBuilder &b, ScaledTopKOp op, ValueRange outputs) {
  Product product(b, op, op.getMetric());
  Ranking ranking{b, op.getMetric() == Metric::L2};
  int64_t k = op.getKAttr().getInt();
  Value numRows = product.table.getNumRows();
  b.reportIf(b.lt(numRows, k), Fault::TooFewRows, {b.index(k), numRows});
  b.reportIf(b.gt(numRows, kMaxRankedRows), Fault::TooManyRows, numRows);

  // A part that is not many times k would do little but fill its heap. Where
  // the queries alone make many tasks, few parts are needed.
  constexpr int64_t kLeastRowsPerEntry = 16;
  int64_t parts = b.getTiling().getParts();
  Value numQueries = product.queries.getCount();
  Value numGroups =
      b.max(b.ceilDiv(numQueries, product.tiling.getTaskQueries()), 1);
  Value mostParts = b.max(b.min(b.div(numRows, kLeastRowsPerEntry * k),
                                b.div(b.index(parts), numGroups)),
                          1);
  Grid grid(product, mostParts);
  Value lists =
      b.createMatrix(numQueries, b.mul(grid.numParts, k), b.getI64Type());
  lists = withScorer(product, [&](Scorer &scorer) -> Values {
    return {grid.build(
        scorer.getLanes(), lists,
        [&](Value part, Span) {
          return Span{b.mul(part, k), b.add(b.mul(part, k), k)};
        },
        [&](Span queries, Span positions, Value slice) {
          return selectBest(ranking, scorer, k, queries, positions, slice);
        })};
  })[0];

  for (int64_t fanIn = product.tiling.getFanIn(); parts > fanIn;
       parts = llvm::divideCeilSigned(parts, fanIn))
    lists = mergeGroups(b, lists, k, fanIn);
  return sortBest(ranking, lists, k, b.asMatrix(outputs[0]),
                  b.asMatrix(outputs[1]));
}
