//===- Scorer.h - Scores queries against the rows of a table ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_SCORER_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_SCORER_H

#include "../Table/TableReader.h"
#include "Queries.h"

namespace mlir::rowq {

/// From `begin` up to `end`.
struct Span {
  Value begin, end;
};

/// A few positions, whose scores come in one tile.
struct Round {
  Value getPosition(TileBuilder &b, Term i) const {
    return b.add(first, stride ? b.mul(stride, i) : b.index(i));
  }

  Value first;
  /// How many are real. The rest repeat the last row, and are to be dropped.
  Value count;
  Values rows;
  /// How far apart they are, or null if they follow each other.
  Value stride = {};
  /// If set, gives one score of the tile, by its number. Where that
  /// is not finite, the tile has NaN. Such a round has at most 32.
  std::function<Value(Value)> reread = {};
};

/// What is to be scored. A *position* counts the rows that are.
struct Product {
  template <typename Op>
  Product(TileBuilder &b, Op op, Metric metric, Value candidates = {})
      : b(b), tiling(getTiling(b)), table(b, op.describeTables().front()),
        queries(b, op), metric(metric), candidates(candidates),
        squares(metric == Metric::Cosine ? queries.sumSquares() : Value()),
        ranks(std::is_same_v<Op, ScaledTopKOp>) {}

  Value getNumPositions() const;
  /// The row at `position`, or at the last one before `end`. A bad candidate
  /// gives some other row.
  Value getRow(Value position, Value end) const;
  /// The same for the position `place` after the start of `round`, which has
  /// fewer than 2^32. This takes a GPU fewer instructions.
  Value getRow(Span round, Value place) const;
  Round getRound(Value first, Value end, int64_t size, Value stride = {}) const;
  /// A row to prefetch: `distance` positions after `row`, which is at
  /// `position`.
  Value getRowAhead(Value row, Value position, int64_t distance) const;

  /// `sums` with the terms of the metric for some values of a row and a query.
  Value addTerms(Value values, Value query, Value sums) const;
  /// The scores of `query`, from the sums of those terms and, for a cosine, of
  /// the rows' squares.
  Value finish(Value query, Value sums, Value rowSquares) const;
  /// The same for a cosine, from the inverse norms of the rows.
  Value normalize(Value query, Value sums, Value rowFactors) const;

  TileBuilder &b;
  kernel::ProductAttr tiling;
  TableReader table;
  Queries queries;
  Metric metric;
  /// The row for each position, or null if they are the same.
  Value candidates;
  Value squares;
  /// Whether the consumer keeps a state for each query, which one lane must
  /// own.
  bool ranks;

private:
  static kernel::ProductAttr getTiling(TileBuilder &b);
};

/// Takes the scores of a round for one query, and gives its new state.
using TakeScores = std::function<Values(Value query, Value, ValueRange)>;
/// What a traversal does with scores. It is called once for each round.
using Consumer = function_ref<TakeScores(const Round &)>;

/// One way to work out scores. It knows nothing of what becomes of them. Making
/// one builds a kernel that lays the queries out for it.
class Scorer {
public:
  virtual ~Scorer() = default;

  /// The GPU threads that share a task.
  virtual int64_t getLanes() const { return 1; }
  /// Whether the lanes take turns at owning a query. Else the first owns all.
  virtual bool dealsQueries() const { return false; }
  /// Gives `consumer` each score of `queries`. They start at a multiple of the
  /// most queries in a task, and are at most so many.
  virtual Values score(Span queries, Span positions, ValueRange state,
                       Consumer consumer) = 0;
};

std::unique_ptr<Scorer> createDots(const Product &product, int64_t rows,
                                   int64_t queries);
/// With a `fold` of 2, half as many queries fill a vector.
std::unique_ptr<Scorer> createPanels(const Product &product, int64_t fold);
bool canFoldPanels(const Product &product);
/// The positions in a panel.
int64_t getPanelSize(kernel::ProductAttr tiling);
/// The rows and the queries that one `rowq_kernel.mma` takes.
inline constexpr int64_t kMmaRows = 16, kMmaQueries = 8;
/// Those of the tiling's fragments that can work out `product`.
SmallVector<kernel::FragmentsAttr> getFragments(const Product &product);
std::unique_ptr<Scorer> createFragments(const Product &product,
                                        kernel::FragmentsAttr sizes);

/// Calls `build` with each scorer that the number of queries may call for, in a
/// branch that is taken if it does.
Values withScorer(const Product &product, function_ref<Values(Scorer &)> build);

/// A kernel's tasks: the queries cut one way, and the positions the other.
struct Grid {
  /// Tasks of about the tiling's grain. If `leastSize` is given, there are at
  /// most the tiling's `parts` of them, with about so many positions or more.
  explicit Grid(const Product &product, int64_t leastSize = 0);

  /// Builds the kernel. `output` has a row for each query, and `getColumns`
  /// says which of its columns belong to a part with some positions. `fill`
  /// writes that slice.
  Value build(int64_t lanes, Value output,
              function_ref<Span(Value, Span)> getColumns,
              function_ref<Value(Span, Span, Value)> fill) const;

  const Product &product;
  Value taskQueries, partSize, numParts;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_SCORER_H
