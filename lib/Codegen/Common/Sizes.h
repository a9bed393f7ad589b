//===- Sizes.h - Sizes that may overflow ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CODEGEN_COMMON_SIZES_H
#define ROWQ_LIB_CODEGEN_COMMON_SIZES_H

#include "mlir/IR/BuiltinTypes.h"

namespace mlir::rowq {

class ScalarBuilder;

/// The bytes that one element of `type` takes in a buffer.
int64_t getElementBytes(ShapedType type);

/// Multiplies `bytes` by `size`, and gives whether `size` is negative or the
/// product needs more than 63 bits. Like NumPy, this passes over a size of 0,
/// so that every stride fits too.
Value multiplyOverflows(ScalarBuilder &b, Value &bytes, Value size);

/// If `op` makes a tensor of the sizes that it is given, reports those that are
/// negative or too large.
void insertNewTensorChecks(Operation *op);

/// Replaces each tensor that a loop carries at one size by an empty one, so
/// that nothing that computes it is needed.
void forgetContentsOfLoops(Operation *root);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CODEGEN_COMMON_SIZES_H
