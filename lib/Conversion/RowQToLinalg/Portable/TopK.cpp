//===- TopK.cpp - The best rows, by merging -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A heap cannot be spelled as a generic, but a merge can: each entry of a
// merged run is found by a search of its two halves.
//
//   scf.for %query {
//     %entries = linalg.generic      // one for each row, as `Ranking` makes
//     them scf.for %round {
//       linalg.generic               // the k best of each run of 2 << %round
//
// Queries take turns, so that the temporaries are 16 bytes for each row however
// many there are.

#include "../Product/Metrics.h"
#include "ElementReader.h"
#include "Lowerings.h"
#include "QueryReader.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "rowq/Support/Fault.h"

using namespace mlir;
using namespace mlir::rowq;
using namespace mlir::rowq::portable;

/// Entry `at` of the run of `width` from `start` on, or past its end one that
/// is less than any other.
static Value readRun(GenericBuilder &b, Value entries, Value count, Value start,
                     Value width, Value at) {
  Value position = b.add(start, at);
  return b.readIf(b.bitAnd(b.below(at, width), b.below(position, count)),
                  entries, position, INT64_MIN);
}

/// Merges each pair of sorted runs of `width`, as far as the first `k` entries.
static Value mergeRuns(GenericBuilder &b, Value entries, Value count,
                       Value width, int64_t k) {
  Value merged =
      b.fill(b.createEmpty(count, b.getI64Type()), [&](ValueRange point) {
        Value rank = b.bitAnd(point[0], b.sub(b.add(width, width), 1));
        Value left = b.sub(point[0], rank), right = b.add(left, width);
        auto read = [&](Value run, Value at) {
          return readRun(b, entries, count, run, width, at);
        };
        auto search = [&] {
          // How many of the better entries the left run has.
          Value taken = b.findLast(rank, k - 1, [&](Value number) {
            Value last = read(left, b.sub(number, 1));
            return b.gt(last, read(right, b.sub(rank, number)));
          });
          Value first = read(left, taken);
          return Values{b.max(first, read(right, b.sub(rank, taken)))};
        };
        return b.choose(b.lt(rank, k), search,
                        b.constant(b.getI64Type(), INT64_MIN))[0];
      });
  // A loop bufferizes without allocations only if it yields the tensor it took.
  return linalg::CopyOp::create(b, merged, entries).getResult(0);
}

static Value score(GenericBuilder &b, Metric metric, const ElementReader &table,
                   const QueryReader &queries, ValueRange query, Value row) {
  // A cosine also needs the squares of the row and of the query.
  bool isCosine = metric == Metric::Cosine;
  Values zeros(isCosine ? 3 : 1, b.constant(b.getF32Type(), 0));
  Values sums = b.loop(
      0, table.getLayout().columns, 1, zeros,
      [&](Value column, ValueRange before) {
        Value x = queries.read(query, column);
        Value value = table.decode(row, column);
        Values next = {addTerm(b, metric, value, x, before[0])};
        if (isCosine)
          next.append({b.fma(value, value, before[1]), b.fma(x, x, before[2])});
        return next;
      });
  Value result = sums[0];
  for (Value squares : ValueRange(sums).drop_front())
    result = b.mul(result, getInverseNorm(b, squares));
  return result;
}

/// Fills the part of `outputs` that belongs to the indices `query`.
static Values rank(GenericBuilder &b, ScaledTopKOp op,
                   const QueryReader &queries, ValueRange query,
                   ValueRange outputs) {
  Ranking ranking{b, op.getMetric() == Metric::L2};
  int64_t k = op.getKAttr().getInt();
  ElementReader table(b, op.describeTables().front());
  Value count = b.size(op.getTable(), 0);
  Value entries =
      b.fill(b.createEmpty(count, b.getI64Type()), [&](ValueRange row) {
        return ranking.getEntry(
            score(b, op.getMetric(), table, queries, query, row[0]), row[0]);
      });

  Value rounds = b.bitWidth(b.sub(b.max(count, 1), 1));
  entries = b.loop(0, rounds, 1, entries, [&](Value round, ValueRange runs) {
    return Values{mergeRuns(b, runs[0], count, b.shl(b.index(1), round), k)};
  })[0];

  Values best =
      b.fillAll({b.createEmpty(b.index(k), b.getF32Type()),
                 b.createEmpty(b.index(k), b.getI64Type())},
                [&](ValueRange at) -> Values {
                  Value entry = b.readIf(b.below(at[0], count), entries, at[0],
                                         INT64_MIN);
                  return {ranking.getScore(entry), ranking.getRow(entry)};
                });
  for (auto [part, output] : llvm::zip_equal(best, outputs))
    part =
        query.empty() ? part : b.write(part, output, join(query, b.index(0)));
  return best;
}

Values portable::lower(GenericBuilder &b, ScaledTopKOp op, ValueRange outputs) {
  QueryReader queries(b, op);
  Value numRows = b.size(op.getTable(), 0);
  b.reportIf(b.lt(numRows, op.getKAttr().getInt()), Fault::TooFewRows, {});
  b.reportIf(b.gt(numRows, kMaxRankedRows), Fault::TooManyRows, {});
  if (llvm::is_contained(op.getQuery().getType().getShape(), 0))
    return outputs;
  Values sizes = b.sizes(op.getQuery());
  sizes.pop_back();
  if (sizes.empty())
    return rank(b, op, queries, {}, outputs);
  // IREE loses the sizes of a tensor that nested loops carry.
  return b.loop(0, b.product(sizes), 1, outputs,
                [&](Value number, ValueRange state) {
                  Values query(sizes.size());
                  for (size_t dim = sizes.size() - 1; dim > 0; --dim) {
                    query[dim] = b.rem(number, sizes[dim]);
                    number = b.div(number, sizes[dim]);
                  }
                  query[0] = number;
                  return rank(b, op, queries, query, state);
                });
}
