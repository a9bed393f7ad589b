//===- Division.h - How bags are shared among tasks -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_DIVISION_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_DIVISION_H

#include "BagParts.h"

namespace mlir::rowq {

/// The bags of one op. A single table is one feature.
struct BagWork {
  Pooling mode;
  /// Of each feature.
  SmallVector<const Layout *> layouts;
  Value numBags;
  /// Of all features.
  Value numIndices;
  /// Whether features share a kernel, so that most of their runs may be empty.
  bool isBatch;
  /// Whether a mean must count the padding that it leaves out.
  bool countsPadding = false;
};

/// A first number, and the one after the last.
using Interval = std::pair<Value, Value>;

/// Cuts each feature's bags into runs, and has one task pool each run.
class Division {
public:
  virtual ~Division() = default;

  virtual int64_t getLanes() const = 0;
  virtual Value getNumRuns() const = 0;
  /// The matrix that the kernel fills, on its way to `result`.
  virtual Value getOutput(Value result) const { return result; }
  /// Starts a task whose feature has the output's columns from `column` on, and
  /// gives the bounds of its run.
  virtual Interval start(const Lookup &lookup, Value run, Value column) = 0;
  /// As `buildBags`.
  virtual Value pool(const Lookup &lookup, const TableReader &table,
                     const Epilogue &epilogue, Value begin, Value end,
                     Value slice) = 0;
};

/// Calls `build` with each kind of team that `work` may call for, in a branch
/// that is taken if it does.
Values withTeams(TileBuilder &b, const BagWork &work,
                 function_ref<Values(Division &)> build);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_BAG_DIVISION_H
