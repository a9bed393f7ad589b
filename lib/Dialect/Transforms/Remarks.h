//===- Remarks.h - What fused, and why the rest did not ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TRANSFORMS_REMARKS_H
#define ROWQ_LIB_DIALECT_TRANSFORMS_REMARKS_H

#include "Rewriting.h"
#include "rowq/Dialect/IR/RowQOps.h"

namespace mlir::rowq::detail {

/// Emits the remarks for `op` once fusion is over. `isNew` says that fusion
/// made it.
void emitRemarks(Operation *op, bool isNew);

/// Emits only those that say why a table of floats is built from codes.
void emitRemarksOnCopies(Operation *op);

// Each of these passes `refuse` the reason why `op` did not fuse, if it ends a
// chain of the kind at all.

void explainMul(QuantizeOp op, Refuse refuse);
void explainDynamicQuantize(QuantizeOp op, Refuse refuse);
void explainContraction(Operation *op, Refuse refuse);
void explainPooling(Operation *op, Refuse refuse);
void explainGatheredCodes(DequantizeOp op, Refuse refuse);
void explainScores(ScaledMatmulOp op, Refuse refuse);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_REMARKS_H
