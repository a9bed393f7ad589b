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

static Value getRowAt(const Product &product, Value position) {
  if (!product.candidates)
    return position;
  TileBuilder &b = product.b;
  return arith::MinUIOp::create(b,
                                b.toIndex(b.read(product.candidates, position)),
                                b.sub(product.table.getNumRows(), 1));
}

Value Product::getRow(Value position, Value end) const {
  return getRowAt(*this, b.min(position, b.sub(end, 1)));
}

Value Product::getRow(Span round, Value place) const {
  Value last =
      b.sub(b.convert(b.sub(round.end, round.begin), b.getI32Type()), 1);
  place = arith::MinUIOp::create(b, b.convert(place, b.getI32Type()), last);
  return getRowAt(*this,
                  b.add(round.begin, b.toIndex(place, /*isUnsigned=*/true)));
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
  return normalize(query, sums, b.map(rowSquares, [&](Value sum) {
    return getInverseNorm(b, sum);
  }));
}

Value Product::normalize(Value query, Value sums, Value rowFactors) const {
  return b.map(
      {sums, rowFactors,
       getInverseNorm(b, b.read(squares, {query, b.index(0)}))},
      [&](ArrayRef<Value> v) { return b.mul(b.mul(v[0], v[1]), v[2]); });
}

static Value hasRoom(const Product &product, kernel::FragmentsAttr sizes) {
  TileBuilder &b = product.b;
  Value groups = b.ceilDiv(product.queries.getCount(), sizes.getQueries());
  if (sizes.getMostRows() == 0)
    return b.lt(groups, 2);
  return b.lt(b.mul(groups, product.table.getNumRows()),
              sizes.getMostRows() + 1);
}

static Values withFragments(const Product &product,
                            ArrayRef<kernel::FragmentsAttr> list,
                            function_ref<Values(Scorer &)> build) {
  auto first = [&] { return build(*createFragments(product, list.front())); };
  auto others = [&] {
    return withFragments(product, list.drop_front(), build);
  };
  if (list.size() == 1)
    return first();
  Value fits = hasRoom(product, list.front());
  if (std::optional<int64_t> known = getConstantIntValue(fits))
    return *known ? first() : others();
  return product.b.branch(fits, first, others);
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
  if (auto fragments = getFragments(product); !fragments.empty())
    return withFragments(product, fragments, build);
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

/// The positions that make one task's grain.
static Value getGrain(const Product &product) {
  TileBuilder &b = product.b;
  // Reading a row costs about as much as this many queries do.
  constexpr int64_t kQueriesPerRead = 4;
  Value queries =
      b.clamp(product.queries.getCount(), kQueriesPerRead,
              std::max(product.tiling.getTaskQueries(), kQueriesPerRead));
  Value rowCost =
      b.mul(queries, TableReader::getBytesPerRow(product.table.getLayout()));
  return b.max(
      b.div(b.index(kQueriesPerRead * b.getTiling().getGrain()), rowCost), 1);
}

Grid::Grid(const Product &product, int64_t leastSize) : product(product) {
  TileBuilder &b = product.b;
  kernel::ProductAttr tiling = product.tiling;
  SmallVector<kernel::FragmentsAttr> fragments = getFragments(product);
  // What `get` says of the fragments that the call takes.
  auto pick = [&](function_ref<int64_t(kernel::FragmentsAttr)> get) {
    Value picked = b.index(get(fragments.back()));
    for (kernel::FragmentsAttr sizes :
         llvm::drop_begin(llvm::reverse(fragments)))
      picked = b.select(hasRoom(product, sizes), b.index(get(sizes)), picked);
    return picked;
  };
  taskQueries = fragments.empty()
                    ? b.index(tiling.getTaskQueries())
                    : pick([](auto sizes) { return sizes.getQueries(); });
  Value count = product.getNumPositions();
  partSize = getGrain(product);
  if (leastSize > 0) {
    // Where the queries alone make many tasks, few parts are needed.
    Value numGroups =
        b.max(b.ceilDiv(product.queries.getCount(), taskQueries), 1);
    Value mostParts =
        b.min(b.div(count, leastSize),
              b.div(b.index(b.getTiling().getParts()), numGroups));
    partSize = b.max(partSize, b.ceilDiv(count, b.max(mostParts, 1)));
  }

  // No scorer wastes work on a multiple of this.
  Value granule;
  if (fragments.empty()) {
    int64_t rows = std::max(tiling.getSingleRows(), tiling.getRows());
    granule =
        b.index(tiling.getPanelFrom() > 0 ? std::lcm(rows, getPanelSize(tiling))
                                          : rows);
  } else {
    granule =
        pick([](auto sizes) { return sizes.getRows() * sizes.getWarps(); });
  }
  partSize = b.mul(b.ceilDiv(partSize, granule), granule);
  numParts = b.ceilDiv(count, partSize);
}

Value Grid::build(int64_t lanes, Value output,
                  function_ref<Span(Value, Span)> getColumns,
                  function_ref<Value(Span, Span, Value)> fill) const {
  TileBuilder &b = product.b;
  Value numQueries = product.queries.getCount();
  Value numGroups = b.ceilDiv(numQueries, taskQueries);
  auto cut = [&](Value part, Term size, Value count) -> Span {
    Value begin = b.mul(part, size);
    return {begin, b.min(b.add(begin, size), count)};
  };
  Span queries, positions;
  auto locate = [&](Value task) -> SmallVector<Slice> {
    // Tasks that read the same rows are neighbours, and so meet in a cache.
    Value part = b.div(task, b.max(numGroups, 1));
    queries = cut(b.sub(task, b.mul(part, numGroups)), taskQueries, numQueries);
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
