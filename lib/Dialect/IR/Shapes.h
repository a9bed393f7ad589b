//===- Shapes.h - Result shapes and size relations --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_IR_SHAPES_H
#define ROWQ_LIB_DIALECT_IR_SHAPES_H

#include "rowq/Dialect/IR/RowQOps.h"

namespace mlir::rowq::detail {

inline RankedTensorType getTensorType(Value value) {
  return cast<RankedTensorType>(value.getType());
}

inline int64_t getRank(Value value) { return getTensorType(value).getRank(); }

/// The dimensions of `source`, without the last `dropped`.
ResultShape getShapeOf(Value source, int64_t dropped = 0);

/// Requires each dimension of `lhs` to equal the same one of `rhs`.
void relateLeadingDims(SmallVectorImpl<DimRelation> &relations, Value lhs,
                       Value rhs);

/// The static shapes of the results of `op`. Fails if its static sizes do not
/// fit its relations, and then says why if there is an `emitError`.
FailureOr<SmallVector<SmallVector<int64_t>, 3>>
inferShapes(Operation *op, function_ref<InFlightDiagnostic()> emitError);

/// The last step of every verifier. Checks the limits on all tensors, that the
/// static sizes fit the op's relations, and that its results follow from them.
LogicalResult verifyShapes(Operation *op);

LogicalResult reifyShapes(OpBuilder &builder, Operation *op,
                          ReifiedRankedShapedTypeDims &reified);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_IR_SHAPES_H
