//===- Dots.h - The arithmetic of scoring along rows ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_DOTS_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_DOTS_H

#include "Scorer.h"

namespace mlir::rowq {

/// Multiplies one step of a few rows by the same columns of a few queries.
///
/// Its sums are a tile for each query and row, and the rows vary fastest. For a
/// cosine, the rows' squares follow as if they were one more query.
class DotStep {
public:
  virtual ~DotStep() = default;

  /// A power of two.
  virtual int64_t getColumns() const = 0;
  /// Builds a kernel that puts the first `columns` of every query, which are
  /// whole steps, into the order in which codes unpack.
  virtual void arrange(int64_t columns, int64_t lanes) = 0;
  /// Comes before the first step of `rows`.
  virtual void startRows(ValueRange rows) = 0;
  virtual Values add(Value start, ValueRange rows, ValueRange queries,
                     ValueRange sums) = 0;
  /// Takes a tile of each row's total to its part of the metric's sum.
  virtual Value finish(Value query, Value totals) { return totals; }
};

std::unique_ptr<DotStep> createFloatStep(const Product &product);
/// Null unless the product suits integers.
std::unique_ptr<DotStep> createIntegerStep(const Product &product,
                                           int64_t numQueries);

/// Adds to `sums` the terms of some `values` of each row and of each query.
void addFloatTerms(const Product &product, ArrayRef<Value> values,
                   ArrayRef<Value> queries, MutableArrayRef<Value> sums);

/// The columns of a step from `start` on, in `order` and in tiles of
/// `tileWidth`. `read` gives them a block at a time.
Values readInOrder(TileBuilder &b, Value start, ArrayRef<int64_t> order,
                   int64_t tileWidth, function_ref<Value(Value, int64_t)> read);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_PRODUCT_DOTS_H
