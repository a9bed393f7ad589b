//===- Weights.h - The weights that a module holds --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_INCLUDE_ROWQ_LIMITS_WEIGHTS_H
#define ROWQ_INCLUDE_ROWQ_LIMITS_WEIGHTS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::rowq {

/// Turns each resource, and each load of an `ml_program` global, into a dense
/// constant. It reports a weight whose bytes are missing or may change. The
/// `arith` and `tensor` dialects must be loaded.
LogicalResult resolveWeights(ModuleOp module);

} // namespace mlir::rowq

#endif // ROWQ_INCLUDE_ROWQ_LIMITS_WEIGHTS_H
