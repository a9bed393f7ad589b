//===- Scorer.cpp - What every way of scoring shares ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Scorer.h"

#include "Metrics.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::rowq;

kernel::ProductAttr Product::getTiling(TileBuilder &b) {
  if (kernel::ProductAttr own = b.getTiling().getProduct())
    return own;
  return cast<kernel::ProductAttr>(
      parseAttribute("#rowq_kernel.product<>", b.getContext()));
}

Value Product::getNumPositions() const {
  Value numRows = table.getNumRows();
  if (!candidates)
    return numRows;
  // An empty table has no other row to read in place of a bad one.
  return b.select(b.eq(numRows, 0), numRows, b.size(candidates, 0));
}

Value Product::getRow(Value position, Value end) const {
  position = b.min(position, b.sub(end, 1));
  if (!candidates)
    return position;
  return arith::MinUIOp::create(b, b.toIndex(b.read(candidates, position)),
                                b.sub(table.getNumRows(), 1));
}

Round Product::getRound(Value first, Value end, int64_t size,
                        Value stride) const {
  Round round{first, b.min(b.sub(end, first), size), {}, stride};
  if (stride)
    round.count = b.index(0);
  for (int64_t i : llvm::seq(size)) {
    Value position = round.getPosition(b, i);
    round.rows.push_back(getRow(position, end));
    if (stride)
      round.count = b.add(round.count, b.toIndex(b.lt(position, end), true));
  }
  return round;
}

Value Product::getRowAhead(Value row, Value position, int64_t distance) const {
  return candidates ? getRow(b.add(position, distance), getNumPositions())
                    : b.add(row, distance);
}

Value Product::addTerms(Value values, Value query, Value sums) const {
  return b.map({values, query, sums}, [&](ArrayRef<Value> v) {
    return addTerm(b, metric, v[0], v[1], v[2]);
  });
}

Value Product::finish(Value query, Value sums, Value rowSquares) const {
  if (metric != Metric::Cosine)
    return sums;
  auto getFactor = [&](Value sum) { return getInverseNorm(b, sum); };
  return b.map(
      {sums, b.map(rowSquares, getFactor),
       getFactor(b.read(squares, {query, b.index(0)}))},
      [&](ArrayRef<Value> v) { return b.mul(b.mul(v[0], v[1]), v[2]); });
}

Values rowq::withScorer(const Product &product,
                        function_ref<Values(Scorer &)> build) {
  TileBuilder &b = product.b;
  kernel::ProductAttr tiling = product.tiling;
  Value count = product.queries.getCount();
  auto ifFewerThan = [&](int64_t limit, function_ref<Values()> then,
                         function_ref<Values()> otherwise) {
    if (std::optional<int64_t> known = getConstantIntValue(count))
      return *known < limit ? then() : otherwise();
    return b.branch(b.lt(count, limit), then, otherwise);
  };
  auto single = [&] {
    return build(*createDots(product, tiling.getSingleRows(), 1));
  };
  auto several = [&] {
    int64_t queries = std::clamp<int64_t>(
        getConstantIntValue(count).value_or(INT64_MAX), 1, tiling.getQueries());
    return build(*createDots(product, tiling.getRows(), queries));
  };
  auto dots = [&] {
    return tiling.getQueries() == 1 ? single()
                                    : ifFewerThan(2, single, several);
  };
  if (tiling.getPanelFrom() == 0)
    return dots();
  auto panels = [&](int64_t fold) {
    return [&, fold] { return build(*createPanels(product, fold)); };
  };
  auto few = [&] {
    if (tiling.getFoldFrom() == 0 || !canFoldPanels(product))
      return dots();
    return ifFewerThan(tiling.getFoldFrom(), dots, panels(2));
  };
  return ifFewerThan(tiling.getPanelFrom(), few, panels(1));
}

Grid::Grid(const Product &product, Value mostParts) : product(product) {
  TileBuilder &b = product.b;
  // Reading a row costs about as much as this many queries do.
  constexpr int64_t kQueriesPerRead = 4;
  Value queries =
      b.clamp(product.queries.getCount(), kQueriesPerRead,
              std::max(product.tiling.getTaskQueries(), kQueriesPerRead));
  Value rowCost =
      b.mul(queries, TableReader::getBytesPerRow(product.table.getLayout()));
  Value count = product.getNumPositions();
  partSize = b.max(
      b.div(b.index(kQueriesPerRead * b.getTiling().getGrain()), rowCost), 1);
  if (mostParts)
    partSize = b.max(partSize, b.ceilDiv(count, mostParts));
  // No scorer wastes work on a multiple of this.
  int64_t granule =
      std::max(product.tiling.getSingleRows(), product.tiling.getRows());
  if (product.tiling.getPanelFrom() > 0)
    granule = std::lcm(granule, getPanelSize(product.tiling));
  partSize = b.mul(b.ceilDiv(partSize, granule), granule);
  numParts = b.ceilDiv(count, partSize);
}

Value Grid::build(int64_t lanes, Value output,
                  function_ref<Span(Value, Span)> getColumns,
                  function_ref<Value(Span, Span, Value)> fill) const {
  TileBuilder &b = product.b;
  int64_t perTask = product.tiling.getTaskQueries();
  Value numQueries = product.queries.getCount();
  Value numGroups = b.ceilDiv(numQueries, perTask);
  auto cut = [&](Value part, Term size, Value count) -> Span {
    Value begin = b.mul(part, size);
    return {begin, b.min(b.add(begin, size), count)};
  };
  Span queries, positions;
  auto locate = [&](Value task) -> SmallVector<Slice> {
    // Tasks that read the same rows are neighbours, and so meet in a cache.
    Value part = b.div(task, b.max(numGroups, 1));
    queries = cut(b.sub(task, b.mul(part, numGroups)), perTask, numQueries);
    positions = cut(part, partSize, product.getNumPositions());
    Span columns = getColumns(part, positions);
    return {{{queries.begin, columns.begin},
             {b.sub(queries.end, queries.begin),
              b.sub(columns.end, columns.begin)}}};
  };
  return b.createKernel(b.mul(numGroups, numParts), lanes, output, locate,
                        [&](ValueRange slice) -> Values {
                          return {fill(queries, positions, slice[0])};
                        })[0];
}
