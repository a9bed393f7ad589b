//===- KnownSizes.h - Sizes that keep no tensor alive -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_CODEGEN_CPU_LINALG_KNOWNSIZES_H
#define ROWQ_LIB_CODEGEN_CPU_LINALG_KNOWNSIZES_H

#include "rowq/Kernel/ScalarBuilder.h"

namespace mlir::rowq {

/// Gives the sizes of the results of linalg ops, kernels, reshapes and
/// concatenations in terms of their operands', so that such an op can be moved
/// or fused away. It goes in program order, and so takes linear time.
class KnownSizes {
public:
  /// Also replaces each `tensor.dim` of such a result.
  explicit KnownSizes(Operation *root);

  /// An attribute just where the type of `tensor` has the size.
  OpFoldResult get(Value tensor, int64_t dim);
  SmallVector<OpFoldResult> get(Value tensor);

private:
  Value derive(OpResult result, int64_t dim);

  DenseMap<std::pair<Value, int64_t>, Value> sizes;
};

/// An attribute if all `sizes` are attributes. The product saturates, so that a
/// tensor that is too large still gets no memory.
OpFoldResult multiplySizes(ScalarBuilder &b, ArrayRef<OpFoldResult> sizes);

/// What `tensor` is a reshape of, if each step has no other use.
Value stripReshapes(Value tensor);

} // namespace mlir::rowq

#endif // ROWQ_LIB_CODEGEN_CPU_LINALG_KNOWNSIZES_H
