//===- Rewriting.h - What all fusion patterns share -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROWQ_LIB_DIALECT_TRANSFORMS_REWRITING_H
#define ROWQ_LIB_DIALECT_TRANSFORMS_REWRITING_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::rowq::detail {

/// Takes the reason why something does not fuse, and returns failure. Patterns
/// and remarks share their checks through it.
using Refuse = function_ref<LogicalResult(const Twine &)>;

/// Replaces `op`, and erases the ops that only it, or a query for their sizes,
/// kept alive. Those in `checked` go in spite of their assertions, which the
/// replacement repeats. A null replacement is for a result that has no use.
void replaceWithProducers(RewriterBase &rewriter, Operation *op,
                          ValueRange replacements,
                          ArrayRef<Operation *> checked = {});

/// Adds a pattern that calls `rewrite` on each elementwise op, whatever its
/// name.
void addElementwisePattern(RewritePatternSet &patterns, StringRef name,
                           LogicalResult (*rewrite)(Operation *,
                                                    PatternRewriter &, Refuse));

/// The `Refuse` of a caller that has no use for reasons.
inline LogicalResult quietly(const Twine &) { return failure(); }

/// Whether `type` is f32, f16 or bf16.
inline bool isPlainFloat(Type type) {
  return isa<Float32Type, Float16Type, BFloat16Type>(type);
}

/// Records that values pass through `type`. Tables and results round once.
LogicalResult addRounding(Type &roundTo, Type type, Refuse refuse);

/// Null for null.
inline TypeAttr toAttr(Type type) {
  return type ? TypeAttr::get(type) : nullptr;
}

/// `tensor` with the static sizes of `shape`, which must not contradict its
/// own.
Value castToShape(OpBuilder &builder, Location loc, Value tensor,
                  ArrayRef<int64_t> shape);

/// The elements of `tensor`, whose rank is at least 1, as a vector.
Value flatten(OpBuilder &builder, Location loc, Value tensor);

/// A constant tensor of rank 0.
Value createScalarConstant(OpBuilder &builder, Location loc, Attribute value);

} // namespace mlir::rowq::detail

#endif // ROWQ_LIB_DIALECT_TRANSFORMS_REWRITING_H
