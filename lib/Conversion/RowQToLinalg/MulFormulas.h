//===- MulFormulas.h - The arithmetic of mul and mul_scalar -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CONVERSION_ROWQTOLINALG_MULFORMULAS_H
#define ROWQ_LIB_CONVERSION_ROWQTOLINALG_MULFORMULAS_H

#include "TileBuilder.h"
#include "rowq/Dialect/IR/RowQOps.h"

namespace mlir::rowq {

/// One code of the result of `op`. `v` has an element of each operand.
Value multiplyCodes(TileBuilder &b, MulOp op, ArrayRef<Value> v);
/// The same for a tile of each operand.
Value multiplyTiles(TileBuilder &b, MulOp op, ArrayRef<Value> tiles);

/// The arithmetic of `rowq.mul_scalar`, on scalars.
struct ScalarProduct {
  /// What the factor's sign does to a code or a zero point.
  Value reflect(Value value, Value factor);
  Value getCode(Value stored, Value factor, Value zeroPoint);
  Value getScale(Value scale, Value factor) const;

  TileBuilder &b;
  MulScalarOp op;
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CONVERSION_ROWQTOLINALG_MULFORMULAS_H
