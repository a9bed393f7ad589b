//===- FragmentScores.cpp - Scores in shared memory -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Tensor cores apply a block's parameters after its products. That order makes
// NaN of some infinities, and may overflow where the score does not. A score
// that is not finite is therefore worked out again, slowly, from the table's
// values.

#include "FragmentScores.h"

#include "Metrics.h"

#include <limits>

using namespace mlir;
using namespace mlir::rowq;

FragmentScores::FragmentScores(const Product &product,
                               kernel::FragmentsAttr sizes, int64_t rows,
                               int64_t lanes)
    : product(product), b(product.b), sizes(sizes), numRows(rows),
      numLanes(lanes), hasNorms(product.metric == Metric::Cosine) {}

int64_t FragmentScores::getNumLines() const {
  return sizes.getQueries() + (hasNorms ? 2 : 0);
}

/// A line is a little longer than it must be, which spreads it over the banks.
static int64_t getLineBytes(int64_t rows) { return 4 * (rows + kQuad); }

int64_t FragmentScores::getBytes() const {
  return sizes.getSplits() * getNumLines() * getLineBytes(numRows);
}

void FragmentScores::start(Value shared, Value at, Value ownLane) {
  memory = shared;
  buffer = at;
  lane = ownLane;
}

Value FragmentScores::locate(Term split, Term line, Term place) const {
  Value lines = b.add(b.mul(b.index(split), getNumLines()), line);
  return b.add(b.add(buffer, b.mul(lines, getLineBytes(numRows))),
               b.mul(b.index(place), 4));
}

void FragmentScores::write(Value number, Value byte) const {
  b.write(b.reinterpret(number, b.getI8Type()), memory, byte);
}

Value FragmentScores::read(Term split, Term line, Value place,
                           int64_t width) const {
  return b.reinterpret(b.read(memory, locate(split, line, place), 4 * width),
                       b.getF32Type());
}

void FragmentScores::store(ValueRange tiles, ValueRange squares, Value split,
                           Value firstRow) const {
  int64_t numTiles = sizes.getQueries() / kMmaQueries;
  Value own = locate(split, b.mul(b.rem(lane, kQuad), 2), firstRow);
  for (int64_t tile : llvm::seq<int64_t>(llvm::range_size(tiles)))
    for (int64_t i : llvm::seq(4)) {
      int64_t line = tile % numTiles * kMmaQueries + i % 2;
      int64_t place = tile / numTiles * kMmaRows + i / 2 * kMmaRows / 2;
      write(b.element(tiles[tile], i),
            b.add(own, line * getLineBytes(numRows) + 4 * place));
    }
  if (!hasNorms)
    return;
  // Row g is query g of the products with itself, which lane 4g + g / 2 has.
  b.when(b.eq(b.rem(lane, kQuad), b.div(b.rem(lane, kMmaLanes), 2 * kQuad)),
         [&] {
           for (int64_t i : llvm::seq<int64_t>(llvm::range_size(squares)))
             for (int64_t line : llvm::seq(2))
               write(b.element(squares[i], line),
                     locate(split, sizes.getQueries() + line,
                            b.add(firstRow, i * kMmaRows / 2)));
         });
}

Value FragmentScores::sumSplits(Term line, Value place, int64_t width) const {
  Value total = read(0, line, place, width);
  for (int64_t split : llvm::seq<int64_t>(1, sizes.getSplits()))
    total = b.addTiles(total, read(split, line, place, width));
  return total;
}

/// Leaves each row's factor in the first split's line of squares.
///
/// The error of a sum of products grows with the row's offsets, and a cosine
/// divides it by the norm. If that is far smaller, or near to underflow, the
/// factor is NaN, so that the row is scored slowly.
void FragmentScores::invertNorms() const {
  constexpr double kLeastShare = 0x1p-16, kLeastSquares = 0x1p-100;
  int64_t line = sizes.getQueries();
  b.loop(lane, numRows, numLanes, {}, [&](Value place, ValueRange) {
    Value squares = sumSplits(line, place, 1);
    Value least =
        b.add(b.mul(sumSplits(line + 1, place, 1), kLeastShare), kLeastSquares);
    Value isFaint = b.bitAnd(b.gt(squares, 0), b.lt(squares, least));
    write(b.select(isFaint,
                   b.constant(b.getF32Type(),
                              std::numeric_limits<double>::quiet_NaN()),
                   getInverseNorm(b, squares)),
          locate(0, line, place));
    return Values();
  });
  kernel::BarrierOp::create(b);
}

/// `query` counts from the task's first.
Value FragmentScores::readScores(Span queries, Value query, Value place,
                                 int64_t width) const {
  Value sums = sumSplits(query, place, width);
  if (!hasNorms)
    return sums;
  return product.normalize(b.add(queries.begin, query), sums,
                           read(0, sizes.getQueries(), place, width));
}

/// One score, by one lane.
Value FragmentScores::scoreSlowly(Value row, Value query) const {
  // Eight codes of any width are whole bytes.
  constexpr int64_t kStep = 8;
  Cut alone{kQuad, kStep, std::min(product.table.getCut().unit, kQuad),
            /*overlap=*/false, /*lanes=*/1};
  Value zero = b.constant(b.getF32Type(), 0);
  Values sums = b.forEachPiece(
      b.index(product.table.getColumns()), alone, {zero, zero},
      [&](Piece piece, ValueRange before) -> Values {
        Value values = product.table.decode(row, piece)[0];
        auto add = [&](Value sum, Value other) {
          return b.add(sum, b.sumEach(product.addTerms(values, other, zero)));
        };
        return {add(before[0], product.queries.readValues(query, piece.column,
                                                          piece.width)),
                hasNorms ? add(before[1], values) : zero};
      });
  return product.finish(query, sums[0], sums[1]);
}

Value FragmentScores::getScore(Span queries, Span round, Value query,
                               Value place) const {
  Value score = readScores(queries, query, place, 1);
  return b.branch(
      b.isFinite(score), [&] { return Values{score}; },
      [&] {
        return Values{scoreSlowly(product.getRow(round, place),
                                  b.add(queries.begin, query))};
      })[0];
}

/// Neighbours take neighbouring rows, so that their stores coalesce.
Values FragmentScores::handOnByRow(Span queries, Span round, ValueRange state,
                                   Consumer consumer) const {
  int64_t together = std::min(numRows, numLanes), stride = numLanes / together;
  // One test serves a run of a lane's queries, whose loads then overlap.
  constexpr int64_t kRun = 8;
  Value numQueries = b.sub(queries.end, queries.begin);
  auto handOnRow = [&](Value place, ValueRange outer) {
    Round one = product.getRound(b.add(round.begin, place), round.end, 1);
    TakeScores take = consumer(one);
    auto takeEach = [&](Value first, Value end, ValueRange before) {
      return b.loop(
          first, end, stride, before, [&](Value query, ValueRange inner) {
            return take(b.add(queries.begin, query),
                        getScore(queries, round, query, place), inner);
          });
    };
    if (sizes.getQueries() % (2 * kRun * stride) != 0)
      return takeEach(b.div(lane, together), numQueries, outer);
    auto takeRun = [&](Value first, ValueRange before) {
      auto getQuery = [&](int64_t i) { return b.add(first, i * stride); };
      Values scores = llvm::map_to_vector(llvm::seq(kRun), [&](int64_t i) {
        return readScores(queries, getQuery(i), place, 1);
      });
      Value isUsual = b.bitAnd(b.lt(getQuery(kRun - 1), numQueries),
                               b.isFinite(b.sumEach(b.interleave(scores))));
      auto takeAll = [&] {
        Values after = before;
        for (int64_t i : llvm::seq(kRun))
          after = take(b.add(queries.begin, getQuery(i)), scores[i], after);
        return after;
      };
      return b.branch(isUsual, takeAll, [&] {
        return takeEach(first, b.min(getQuery(kRun), numQueries), before);
      });
    };
    return b.loop(b.div(lane, together), numQueries, kRun * stride, outer,
                  takeRun);
  };
  return b.loop(b.rem(lane, together), b.sub(round.end, round.begin), together,
                state, handOnRow);
}

/// Each query has one lane.
Values FragmentScores::handOnByQuery(Span queries, Span round, ValueRange state,
                                     Consumer consumer) const {
  int64_t width = std::min(numRows, kMmaLanes);
  Value count = b.sub(round.end, round.begin);
  auto handOnQuery = [&](Value query, ValueRange outer) {
    return b.loop(0, count, width, outer, [&](Value at, ValueRange inner) {
      Round some{b.add(round.begin, at), b.min(b.sub(count, at), width), {}};
      some.reread = [&](Value i) {
        return getScore(queries, round, query, b.add(at, i));
      };
      Value scores = b.map(readScores(queries, query, at, width), [&](Value x) {
        return b.fma(x, b.constant(x.getType(), 0), x);
      });
      return consumer(some)(b.add(queries.begin, query), scores, inner);
    });
  };
  return b.loop(lane, b.sub(queries.end, queries.begin), numLanes, state,
                handOnQuery);
}

Values FragmentScores::handOn(Span queries, Span round, ValueRange state,
                              Consumer consumer) const {
  kernel::BarrierOp::create(b);
  if (hasNorms)
    invertNorms();
  return product.ranks ? handOnByQuery(queries, round, state, consumer)
                       : handOnByRow(queries, round, state, consumer);
}
