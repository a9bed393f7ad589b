//===- Loops.h - How an op's tensors follow its loops -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TILING_LOOPS_H
#define ROWQ_LIB_DIALECT_TILING_LOOPS_H

#include "mlir/IR/Builders.h"

namespace mlir::rowq::tiling {

/// A dimension that has `times` elements for every `per` steps of `loop`. A
/// tile takes all of a dimension that follows no loop.
struct Axis {
  std::optional<unsigned> loop = std::nullopt;
  int64_t times = 1;
  int64_t per = 1;
};
/// For a tensor's leading dimensions; any others follow no loop.
using Axes = SmallVector<Axis, 4>;

/// The parallel loops of an op.
struct Loops {
  /// `op` is any rowq op.
  static Loops get(Operation *op);

  /// The result that has one dimension for each loop.
  OpResult domain;
  /// For each loop, the op can compute any whole number of this many steps.
  /// With `kWholeDim`, it can only compute them all.
  SmallVector<int64_t> granules;
  SmallVector<Axes> operands, results;
  /// Whether the first loop is over bags that offsets delimit.
  bool hasOffsets = false;
};

/// Makes `op`, a bag with offsets, pool only `count` bags from `first` on, of
/// the `total` that it has. Leaves its result's type as it was.
void selectBags(OpBuilder &b, Operation *op, OpFoldResult first,
                OpFoldResult count, OpFoldResult total);

} // namespace mlir::rowq::tiling

#endif // ROWQ_LIB_DIALECT_TILING_LOOPS_H
