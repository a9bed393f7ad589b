//===- Output.h - A result while it is being fused --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TRANSFORMS_OUTPUT_H
#define ROWQ_LIB_DIALECT_TRANSFORMS_OUTPUT_H

#include "Rewriting.h"
#include "rowq/Dialect/IR/RowQOps.h"

namespace mlir::rowq::detail {

/// How a bag or a product turns an f32 value into an element of its result.
struct Output {
  template <typename Op>
  static Output get(Op op) {
    return {op.getType(),        op.getRoundResult().value_or(nullptr),
            op.getOutScale(),    op.getOutZeroPoint(),
            op.getOutCodeAttr(), op.getOutRangeAttr(),
            op.getOutFormula()};
  }

  RankedTensorType type;
  Type roundTo;
  Value scale, zeroPoint;
  CodeTypeAttr code;
  DenseI64ArrayAttr range;
  Formula formula = Formula::Reciprocal;
};

/// Makes `output`, which describes `op`, stand for the only user of `op`. This
/// changes no IR.
LogicalResult absorbUser(Output &output, Operation *op, Refuse refuse);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_OUTPUT_H
