//===- Conversions.h - Small integers that become floats --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CODEGEN_GPU_CONVERSIONS_H
#define ROWQ_LIB_CODEGEN_GPU_CONVERSIONS_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::rowq {

/// f32(`source`) - `excess`, which is how a code becomes a number. Several ways
/// to convert can subtract a constant for nothing.
struct Conversion {
  Value source;
  bool isSigned;
  int64_t excess = 0;

  /// The conversion that ends with `op`, if one does.
  static std::optional<Conversion> match(Operation *op) {
    int64_t excess = getExcess(op);
    Operation *cast = excess ? op->getOperand(0).getDefiningOp() : op;
    if (!isa<arith::UIToFPOp, arith::SIToFPOp>(cast) ||
        !getElementTypeOrSelf(cast->getResult(0)).isF32() ||
        (!excess && op->hasOneUse() && getExcess(*op->user_begin())))
      return std::nullopt;
    return Conversion{cast->getOperand(0), isa<arith::SIToFPOp>(cast), excess};
  }

private:
  /// The small whole number that `op` takes from a converted one, or else 0.
  static int64_t getExcess(Operation *op) {
    APFloat amount(0.0F);
    if (!isa<arith::SubFOp>(op) ||
        !op->getOperand(0).getDefiningOp<arith::UIToFPOp>() ||
        !matchPattern(op->getOperand(1), m_ConstantFloat(&amount)) ||
        !getElementTypeOrSelf(op->getResult(0)).isF32() || !amount.isInteger())
      return 0;
    float number = amount.convertToFloat();
    return number > 0 && number <= 128 ? static_cast<int64_t>(number) : 0;
  }
};

} // namespace mlir::rowq

#endif // ROWQ_LIB_CODEGEN_GPU_CONVERSIONS_H
