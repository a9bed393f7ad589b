//===- Reduction.h - A sum or a maximum in a linalg op ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TRANSFORMS_REDUCTION_H
#define ROWQ_LIB_DIALECT_TRANSFORMS_REDUCTION_H

#include "Element.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace mlir::rowq::detail {

/// A result of a linalg op that combines one value for each point of its loops.
struct Reduction {
  /// `result` must have a dimension for each parallel loop, and start from a
  /// constant.
  static std::optional<Reduction> match(Value result);

  /// From the loops to the indices of the result.
  AffineMap getResultMap() const;
  bool isReduced(unsigned loop) const;

  mutable linalg::LinalgOp op;
  OpResult result;
  /// The op that takes the result so far and `input`.
  Operation *combiner;
  /// Its root is the loops.
  Element input;
  TypedAttr start;
};

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_REDUCTION_H
