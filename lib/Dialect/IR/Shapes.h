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

/// One dimension of a result: (size(source, dim) - excess) / factor, or without
/// a source, `constant`.
struct ResultDim {
  static ResultDim fixed(int64_t size) { return {nullptr, 0, 1, 0, size}; }

  Value source;
  int64_t dim;
  int64_t factor = 1;
  int64_t excess = 0;
  int64_t constant = 0;
};
using ResultShape = SmallVector<ResultDim, 4>;
using ResultShapes = SmallVector<ResultShape, 3>;

/// The dimensions of `source`, without the last `dropped`.
ResultShape getShapeOf(Value source, int64_t dropped = 0);

/// Requires each dimension of `lhs` to equal the same one of `rhs`.
void relateLeadingDims(SmallVectorImpl<DimRelation> &relations, Value lhs,
                       Value rhs);

/// The last step of every verifier. Checks the limits on all tensors, that the
/// static sizes fit the op's relations, and that its results have `shapes`.
LogicalResult verifyShapes(Operation *op, ArrayRef<ResultShape> shapes);

LogicalResult reifyShapes(OpBuilder &builder, Operation *op,
                          ArrayRef<ResultShape> shapes,
                          ReifiedRankedShapedTypeDims &reified);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_IR_SHAPES_H
