//===- Dots.cpp - Scores a few queries, with vectors along the rows -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// With few queries the time goes into reading the table, so each code is used
// as soon as it is unpacked, and nothing is stored:
//
//   for each round of rows
//     for each few queries
//       for each step of columns        (on a GPU, dealt out to the lanes)
//         sums[query][row] += codes[row] * arranged[query]
//       add up each tile of sums, and then the columns that make no whole step

#include "Dots.h"

using namespace mlir;
using namespace mlir::rowq;

void rowq::addFloatTerms(const Product &product, ArrayRef<Value> values,
                         ArrayRef<Value> queries, MutableArrayRef<Value> sums) {
  Value *sum = sums.begin();
  auto addEach = [&](function_ref<Value(Value)> getOther) {
    for (Value value : values) {
      *sum = product.addTerms(value, getOther(value), *sum);
      ++sum;
    }
  };
  for (Value query : queries)
    addEach([&](Value) { return query; });
  if (product.metric == Metric::Cosine)
    addEach([](Value value) { return value; });
}

Values rowq::readInOrder(TileBuilder &b, Value start, ArrayRef<int64_t> order,
                         int64_t tileWidth,
                         function_ref<Value(Value, int64_t)> read) {
  int64_t columns = llvm::range_size(order);
  int64_t block = std::min(columns, kQueryBlock);
  Values tiles;
  for (int64_t at = 0; at < columns; at += block)
    tiles.push_back(read(b.add(start, at), block));
  if (llvm::is_sorted(order))
    return b.regroup(tiles, tileWidth);
  Value whole = b.regroup(tiles, columns).front();
  tiles.clear();
  for (int64_t at = 0; at < columns; at += tileWidth)
    tiles.push_back(b.shuffle(whole, Value(), order.slice(at, tileWidth)));
  return tiles;
}

namespace {
class Dots : public Scorer {
public:
  Dots(const Product &product, int64_t numRows, int64_t numQueries);

  int64_t getLanes() const override { return lanes; }
  Values score(Span queries, Span positions, ValueRange state,
               Consumer consumer) override;

private:
  Values startSums(int64_t width) const;
  Values addUp(ArrayRef<Value> sums) const;
  Values sumSteps(const Round &round, ValueRange queries);
  Values sumTail(ValueRange rows, ValueRange queries) const;
  Values sumRows(const Round &round, ValueRange queries);

  const Product &product;
  TileBuilder &b;
  int64_t numRows, numQueries;
  std::unique_ptr<DotStep> step;
  /// The columns that whole steps cover.
  int64_t looped;
  int64_t lanes;
};
} // namespace

Dots::Dots(const Product &product, int64_t numRows, int64_t numQueries)
    : product(product), b(product.b), numRows(numRows), numQueries(numQueries),
      step(createIntegerStep(product, numQueries)),
      lanes(b.getTiling().getLanes()) {
  if (!step)
    step = createFloatStep(product);
  int64_t columns = product.table.getColumns();
  looped = columns - columns % step->getColumns();
  if (looped > 0)
    step->arrange(looped, lanes);
}

Values Dots::startSums(int64_t width) const {
  int64_t count = numQueries + (product.metric == Metric::Cosine ? 1 : 0);
  return Values(count * numRows, b.splat(b.constant(b.getF32Type(), 0), width));
}

/// For each query, a tile with an element for each row.
Values Dots::addUp(ArrayRef<Value> sums) const {
  Values totals;
  while (!sums.empty()) {
    // The more tiles are summed at once, the fewer shuffles each takes.
    int64_t count =
        std::max(numRows, floorToPowerOf2(std::min<int64_t>(
                              llvm::range_size(sums), getWidth(sums.front()))));
    totals.append(b.regroup(b.sumEach(sums.take_front(count)), numRows));
    sums = sums.drop_front(count);
  }
  return totals;
}

Values Dots::sumSteps(const Round &round, ValueRange queries) {
  kernel::TilingAttr tiling = b.getTiling();
  int64_t width = step->getColumns();
  int64_t lines = round.stride ? tiling.getFarPrefetch() : tiling.getPrefetch();
  int64_t distance =
      llvm::alignTo(llvm::divideCeil(lines * tiling.getLine(),
                                     product.table.getLayout().getRowBytes()),
                    round.stride ? 1 : numRows);
  bool isFar = round.stride != nullptr;
  Values ahead;
  for (int64_t i : llvm::seq(distance > 0 ? numRows : 0))
    ahead.push_back(
        product.getRowAhead(round.rows[i], round.getPosition(b, i), distance));
  // One line that was not asked for would stall the whole round.
  for (Value row : ahead)
    product.table.getCodes().stream(row, b.getPiece(looped, 1), /*toEnd=*/true,
                                    isFar);

  step->startRows(round.rows);
  Values totals = addUp(b.loopAcrossLanes(
      0, looped, width, lanes, startSums(product.tiling.getSums()),
      [&](Value start, ValueRange sums) {
        for (Value row : ahead)
          product.table.getCodes().stream(
              row, b.getPiece(start, width, 0, width), /*toEnd=*/false, isFar);
        return step->add(start, round.rows, queries, sums);
      }));
  for (auto [query, total] : llvm::zip(queries, totals))
    total = step->finish(query, total);
  return totals;
}

/// Works in floats and in the columns' own order, whatever the steps did.
Values Dots::sumTail(ValueRange rows, ValueRange queries) const {
  Cut cut = product.table.getCut();
  cut.piece = std::min({cut.piece / (cut.lanesTakeSteps ? 1 : cut.lanes),
                        kQueryBlock, step->getColumns()});
  cut.step = step->getColumns();
  cut.overlap = false;
  SmallVector<Piece> pieces =
      b.cutTail(cut, looped, product.table.getColumns());
  auto decoded = llvm::map_to_vector(
      rows, [&](Value row) { return product.table.decode(row, pieces); });

  int64_t width = std::min(product.tiling.getSums(), pieces.front().width);
  Values sums = startSums(width);
  for (auto [i, piece] : llvm::enumerate(pieces)) {
    SmallVector<Values> ofRows, ofQueries;
    for (const Values &tiles : decoded)
      ofRows.push_back(b.fit(tiles[i], width));
    for (Value query : queries)
      ofQueries.push_back(b.fit(
          product.queries.readValues(query, piece.column, piece.width), width));
    for (size_t part : llvm::seq(ofRows.front().size())) {
      auto take = [&](const Values &parts) { return parts[part]; };
      addFloatTerms(product, llvm::map_to_vector(ofRows, take),
                    llvm::map_to_vector(ofQueries, take), sums);
    }
  }
  return addUp(sums);
}

Values Dots::sumRows(const Round &round, ValueRange queries) {
  if (looped == 0)
    return sumTail(round.rows, queries);
  Values totals = sumSteps(round, queries);
  if (looped == product.table.getColumns())
    return totals;
  for (auto [total, tail] :
       llvm::zip_equal(totals, sumTail(round.rows, queries)))
    total = b.addTiles(total, tail);
  return totals;
}

Values Dots::score(Span queries, Span positions, ValueRange state,
                   Consumer consumer) {
  auto scoreSome = [&](const Round &round, const TakeScores &take, Value first,
                       ValueRange before) {
    Values some = llvm::map_to_vector(llvm::seq(numQueries), [&](int64_t i) {
      return i == 0 ? first : b.min(b.add(first, i), b.sub(queries.end, 1));
    });
    Values totals = sumRows(round, some);
    // A loop, so that the consumer's code stands once.
    auto give = [&](Value i, ValueRange current) {
      Value query = b.add(first, i);
      Value sums = b.map(
          ArrayRef(totals).take_front(numQueries), [&](ArrayRef<Value> v) {
            Value picked = v[0];
            for (int64_t other : llvm::seq<int64_t>(1, numQueries))
              picked = b.select(b.eq(i, other), v[other], picked);
            return picked;
          });
      return take(query, product.finish(query, sums, totals.back()), current);
    };
    return b.inFirstLane(lanes, before, [&] {
      return b.loop(0, b.min(b.sub(queries.end, first), numQueries), 1, before,
                    give);
    });
  };
  // A CPU follows a few runs of memory that lie in different pages, but not
  // reads that go back and forth in one. So each row of a round has a run.
  Value stride;
  if (b.getTiling().getFarPrefetch() > 0 && !product.candidates && numRows > 1)
    stride = b.ceilDiv(b.sub(positions.end, positions.begin), numRows);
  return b.loop(
      positions.begin, stride ? b.add(positions.begin, stride) : positions.end,
      stride ? 1 : numRows, state, [&](Value first, ValueRange outer) {
        Round round = product.getRound(first, positions.end, numRows, stride);
        TakeScores take = consumer(round);
        return b.loop(queries.begin, queries.end, numQueries, outer,
                      [&](Value query, ValueRange inner) {
                        return scoreSome(round, take, query, inner);
                      });
      });
}

std::unique_ptr<Scorer> rowq::createDots(const Product &product, int64_t rows,
                                         int64_t queries) {
  return std::make_unique<Dots>(product, rows, queries);
}
